"""IGCI and DR. Each returns a number that is positive if x causes y, and zero for no answer."""

import numpy as np

CANDIDATES = 10  # values of f(x) that DR tries: the commonest values of y at that x
PASSES = 10
MAX_STEPS = 1024  # a wider range of integers is rescaled to this many
ACCEPTED = 1.645  # the normal score of a p-value of 0.05


def igci(x: np.ndarray, y: np.ndarray) -> float:
    """Information-geometric inference (Janzing et al., 2012), by entropies, with a uniform reference."""

    def entropy(values: np.ndarray) -> float:
        gaps = np.diff(np.sort(values)) / np.ptp(values)
        return np.log(gaps[gaps > 0]).sum() / len(gaps)

    return entropy(x) - entropy(y)


def dr(x: np.ndarray, y: np.ndarray) -> float:
    """Discrete regression (Peters et al., 2011), forced to choose the more independent residuals."""
    return _dependence(y, x) - _dependence(x, y)


def _dependence(x: np.ndarray, y: np.ndarray) -> float:
    """The least dependence of y - f(x) on x that changing one value of f at a time reaches."""
    x, y = (np.round((v - v.min()) * min(1, (MAX_STEPS - 1) / (np.ptp(v) or 1))).astype(int) for v in (x, y))
    width = y.max() + 1
    counts = np.bincount(x * width + y, minlength=(x.max() + 1) * width).reshape(-1, width)
    counts = counts[counts.any(axis=1)]
    choices = np.argsort(-counts, axis=1, kind="stable")[:, :CANDIDATES]

    # Pearson's statistic needs two sums for each residual. shares[i, f] is what row i adds to them.
    terms = np.stack([counts, counts**2 / counts.sum(axis=1, keepdims=True)], axis=1)
    padded = np.pad(terms, ((0, 0), (0, 0), (width - 1, width - 1)))
    shares = np.lib.stride_tricks.sliding_window_view(padded, 2 * width - 1, axis=2).swapaxes(1, 2)
    f = choices[:, 0].copy()
    sums = shares[np.arange(len(f)), f].sum(axis=0)

    def normal_score(sums: np.ndarray) -> np.ndarray:
        """The p-value on the normal scale (Wilson and Hilferty), where it cannot underflow."""
        totals, squares = sums[..., 0, :], sums[..., 1, :]
        statistic = len(x) * ((squares / totals.clip(1)).sum(axis=-1) - 1).clip(0)
        freedom = ((len(f) - 1) * ((totals > 0).sum(axis=-1) - 1)).clip(1)
        return (np.cbrt(statistic / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)

    for _ in range(PASSES):
        before = f.copy()
        for row in range(len(f)):
            trials = sums - shares[row, f[row]] + shares[row, choices[row]]
            best = normal_score(trials).argmin()
            f[row], sums = choices[row, best], trials[best]
        if normal_score(sums) < ACCEPTED or (f == before).all():
            break
    return float(normal_score(sums))
