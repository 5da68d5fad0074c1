"""A check that a written mechanism's noise is not lost in the rounding of a large mean."""

from typing import Any

import jax
import numpy as np

from tscm._util.errors import InputError
from tscm.model.parts.leaves import Constant, Linear
from tscm.model.parts.nodes import traced
from tscm.model.parts.partitions import regions

STEPS = 16  # with fewer representable numbers to a standard deviation, samples are visibly on a grid


def place_and_width(noise: Any) -> tuple[Any, Any]:
    """A noise's rough location and width, read from its parameters. The width is infinite if unknown."""
    if hasattr(noise, "loc") and hasattr(noise, "scale"):
        return noise.loc, noise.scale
    if hasattr(noise, "low") and hasattr(noise, "high"):
        return noise.low, noise.high - noise.low
    if hasattr(noise, "points"):
        return noise.points.mean(), noise.points.std() + noise.bandwidth
    return 0.0, 1 / noise.rate if hasattr(noise, "rate") and not noise.is_discrete else np.inf


def require_digits(mean: Any, scale: Any, width: Any, place: Any = 0.0) -> None:
    """Refuse `mean + scale * noise` where floats near the mean lie too far apart to show the noise.

    `place` and `width` are those of the noise. A slope counts as spread, as if its parent's were 1.
    """
    if traced(mean, scale, width, place) or not (scale is None or isinstance(scale, Constant)):
        return
    factor, floats = 1.0 if scale is None else scale.value, jax.dtypes.canonicalize_dtype(float)
    for _, leaf in regions(mean):
        if not isinstance(leaf, Constant | Linear):
            continue
        level, slopes = (leaf.value, ()) if isinstance(leaf, Constant) else (leaf.intercept, leaf.slopes)
        level = abs(level + factor * np.asarray(place))
        spread = max([factor * np.asarray(width), *(np.abs(slope).max(initial=0) for slope in slopes)])
        if (gap := np.spacing(floats.type(level))) * STEPS > spread:
            raise InputError(
                f"Near {level:.6g}, {8 * floats.itemsize}-bit numbers are {gap:.3g} apart, too coarse "
                f"for a spread of {spread:.3g}. Write it about 0 and pass `columns=[tscm.Column(name, kind, "
                f"offset={level:.10g})]` to the model, or set JAX_ENABLE_X64=1."
            )
