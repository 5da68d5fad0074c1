"""The density of residuals: a binned leave-one-out KDE on an arcsinh scale, or a Gaussian."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tscm.inference.ladder.kernels.compiling import Array
from tscm.inference.settings import COSTS, FITTING

BINS = 256
REACH = 5.0  # the bins cover this much of the arcsinh scale on each side of zero
STEP = 2 * REACH / BINS
CENTRES = (np.arange(BINS) + 0.5) * STEP - REACH
BANDWIDTHS = np.array([0.2, 0.38, 0.7, 1.1])  # times rows ** -0.2


class Noise(NamedTuple):
    rows: Annotated[Array, "rows"]  # the log of the mean density over each row's interval
    gaussian: Array  # whether the Gaussian won
    sd: Array
    stretch: Array
    bandwidth: Array
    counts: Annotated[Array, "BINS"]


def fit_noise(
    residual: Annotated[Array, "rows"],
    excess: Annotated[Array, "rows"],
    interval: Annotated[Array, "2 rows"],
    weight: Annotated[Array, "rows"],
    min_bandwidth: float,
) -> Noise:
    """Score `residual + excess`, where `excess` is what clipping took from outliers.

    A row stands for the `interval` below and above it, since a density on tied values has no bound.
    """
    rows, value = weight.sum().clip(1), residual + excess
    width = 2 * interval[1]
    stretch = 1.5 * weight @ (jnp.abs(residual) + width / 8) / rows + FITTING.least_noise
    narrowest = jnp.maximum(min_bandwidth, FITTING.least_noise / 2) / stretch
    bandwidths = jnp.maximum(BANDWIDTHS * rows**-0.2, narrowest).clip(STEP, 0.6)

    # Each row is shared between its two nearest bins, and the kernel is applied by a Fourier transform.
    centre, low, high = jnp.arcsinh(jnp.stack([value, value - interval[0], value + interval[1]]) / stretch)
    inside = weight * (jnp.abs(centre) < REACH - 1)
    left, fraction = _locate(centre - STEP / 2)
    shares = jnp.stack([1 - fraction, fraction], axis=1) * inside[:, None]
    pairs = jax.ops.segment_sum(shares, left, BINS)
    counts = pairs[:, 0] + jnp.roll(pairs[:, 1], 1)

    # An interval narrower than a bin takes the density of one bin's width around it.
    narrow = high - low < STEP
    ends = jnp.where(narrow, centre + np.array([[-STEP / 2], [STEP / 2]]), jnp.stack([low, high]))
    per_unit = jnp.where(narrow, 1 / (STEP * jnp.hypot(value, stretch)), 1 / jnp.maximum(width, 1e-12))
    blur = jnp.exp(-0.5 * (bandwidths[:, None] * 2 * np.pi * np.fft.rfftfreq(BINS, STEP)) ** 2)
    masses = jnp.fft.irfft(jnp.fft.rfft(counts) * blur).T
    below = np.tri(BINS, k=-1, dtype=np.float32) @ masses
    cell, part = _locate(ends)
    cumulative = below[cell] + part[..., None] * masses[cell]

    # Leaving a row out takes its own kernel away again.
    own = jax.lax.erf((ends - centre)[..., None] / jnp.sqrt(2 * bandwidths**2 + STEP**2 / 2)) / 2
    others = jnp.maximum(cumulative[1] - cumulative[0] - inside[:, None] * (own[1] - own[0]), 0)
    cauchy = stretch / (np.pi * (stretch**2 + value**2))
    cauchy = jnp.minimum(cauchy, 1 / jnp.maximum(width, 1e-12))
    density = others * per_unit[:, None] + FITTING.cauchy_rows * cauchy[:, None]
    kde = jnp.log(density / (inside.sum() - weight + FITTING.cauchy_rows).clip(1)[:, None])
    totals = weight @ kde
    best = totals.argmax()

    variance = weight @ value**2 / rows + FITTING.least_noise**2
    others_squares = (variance * rows - weight * value**2).clip(FITTING.least_noise**2)
    others_variance = others_squares / jnp.maximum(rows - weight, 1)
    normal = -0.5 * (value**2 / others_variance + jnp.log(2 * np.pi * others_variance))
    gaussian = (weight @ normal > totals[best] - COSTS.kde) & (weight @ width**2 / rows < variance)
    scores = jnp.where(gaussian, normal, kde[:, best] - COSTS.kde / rows)
    return Noise(scores, gaussian, jnp.sqrt(variance), stretch, bandwidths[best], counts)


def _locate(position: Array) -> tuple[Array, Array]:
    """The bin that holds each position, and how far through it the position lies."""
    scaled = ((position + REACH) / STEP).clip(0, BINS - 1)
    return scaled.astype(jnp.int32), scaled % 1
