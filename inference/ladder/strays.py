"""Stray values: the few at the ends of a column that lie far beyond the rest, as a slip or a code does."""

import numpy as np

STRAY_GAP = 3.0  # widths of the values inside it, from which a gap sets those beyond it apart


def range_without_strays(distinct: np.ndarray) -> tuple[int, int]:
    """The positions, among some increasing values, of the first and the last that is no stray.

    Only the outermost hundredth can be strays, or the outermost three if that is more.
    """
    outer = min(max(len(distinct) // 100, 3), len(distinct) // 4)

    def strays(rising: np.ndarray) -> int:
        """How many there are at the top."""
        top = rising[len(rising) - 1 - outer :]
        is_far = np.diff(top) > STRAY_GAP * (top[:-1] - rising[outer])
        return outer - int(is_far.argmax()) if is_far.any() else 0

    return strays(-distinct[::-1]), len(distinct) - 1 - strays(distinct)
