"""Checks on a written mechanism's leaves, as far as they can be read without running them."""

from typing import Any

import jax
import numpy as np

from tscm._util.errors import InputError
from tscm.model.parts.leaves import Constant, Linear, Link
from tscm.model.parts.nodes import show, traced
from tscm.model.parts.partitions import Partition, regions

STEPS = 16  # with fewer representable numbers to a standard deviation, samples are visibly on a grid


def known_outputs(leaf: Any, stacked: int = 0) -> list[tuple[Any, tuple[int, ...] | None, np.ndarray | None]]:
    """Each form of innermost leaf, with its output's shape and values where they can be read off."""
    if isinstance(leaf, Partition):
        return [found for group in leaf.leaves.groups for found in known_outputs(group, stacked + 1)]
    if isinstance(leaf, Link):
        return [(leaf, shape, None) for _, shape, _ in known_outputs(leaf.inner, stacked)]
    if isinstance(leaf, Constant):
        return [(leaf, leaf.value.shape[stacked:], None if traced(leaf) else np.asarray(leaf.value))]
    return [(leaf, leaf.intercept.shape[stacked:] if isinstance(leaf, Linear) else None, None)]


def check_probabilities(probabilities: Any, count: int) -> None:
    for leaf, outputs, value in known_outputs(probabilities):
        if outputs is not None:
            require_count(outputs, count)
        if isinstance(leaf, Linear) or (isinstance(leaf, Link) and leaf.role != "probabilities"):
            raise InputError(f"{type(leaf).__name__} does not give probabilities. Wrap it in Softmax.")
        if value is not None:
            require_probabilities(value)


def require_probabilities(values: np.ndarray) -> None:
    rows = values.reshape(-1, values.shape[-1])
    if (wrong := (rows < 0).any(1) | ~(np.abs(rows.sum(1) - 1) < 1e-4)).any():
        found = rows[wrong.argmax()]
        raise InputError(
            f"The probabilities {show(found)} sum to {found.sum():.6g}. They must be shares that sum to 1."
        )


def require_count(outputs: tuple[int, ...], count: int) -> None:
    if outputs != (count,):
        raise InputError(f"There must be {count} probabilities, not {outputs[0] if outputs else 1}.")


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
