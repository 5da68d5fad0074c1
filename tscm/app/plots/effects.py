"""An estimated effect: its intervals or its dose-response curve, and how it varies over the rows."""

import textwrap
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tscm._util.errors import InputError
from tscm.app.drawing.style import GREY, INK, PALE, SERIES, label
from tscm.app.plots.diagrams import finished
from tscm.data.columns import Name
from tscm.inference.effects.result import Estimate

Line = tuple[str, float, float, float]
"""A label, an estimate, and the ends of its interval."""


def plot_effect(result: Estimate, by: Name | list[Name] | None = None) -> Figure:
    """Draw an effect's 95% intervals beside the rows' own effects, and a dose's curve.

    Args:
        result: From `tscm.estimate`.
        by: A column, or a list of them, whose groups each get an interval.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import numpy as np
        >>> dose, noise = np.random.default_rng(0).normal(size=(2, 300))
        >>> result = tscm.estimate({"dose": dose, "pain": dose**2 + noise}, "dose", "pain", adjust=[])
        >>> tscm.plot_effect(result).axes[0].get_xlabel()
        'dose'
    """
    if not isinstance(result, Estimate):
        raise InputError(f"Expected the result of tscm.estimate, not a {type(result).__name__}.")
    if not result.identified:
        raise InputError("There is nothing to draw. " + " ".join(repr(result).split("\n")))
    lines = _lines(result, [] if by is None else by if isinstance(by, list) else [by])
    is_dose = result.on_treated is None
    size = 9 + 3.5 * is_dose, max(3.4, 1.4 + 0.3 * len(lines))
    figure, panels = plt.subplots(1, 2 + is_dose, figsize=size, layout="constrained")
    if is_dose:
        _draw_curve(panels[0], result)
    _draw_intervals(panels[-2], lines)
    _draw_rows(panels[-1], result)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(textwrap.fill(label(result.estimand, 200), 100), fontsize="medium")
    return finished(panels[0])


def _lines(result: Estimate, by: Sequence[Name]) -> list[Line]:
    def rows(table: pd.DataFrame, prefix: str) -> list[Line]:
        return [
            (f"{prefix}{label(name, 40)}", row["estimate"], row["low"], row["high"])
            for name, row in table.iterrows()
        ]

    lines: list[Line] = [("average", result.estimate, *result.interval)]
    if result.on_treated is not None and result.contrast is not None:
        lines.append(("on the treated", result.on_treated.estimate, *result.on_treated.interval))
        others = result.curve.loc[[value not in result.contrast for value in result.curve.index]]
        lines += rows(others.rename(columns={"effect": "estimate"}), f"{label(result.treatment)} = ")
    lines += rows(result.by_level, f"on {label(result.outcome)} = ")
    for name in by:
        lines += rows(result.by(name), f"{label(name)}: ")
    return lines + rows(result.alternatives, "")


def _draw_intervals(axes: Axes, lines: list[Line]) -> None:
    names, estimates, lows, highs = zip(*lines, strict=True)
    places, colours = np.arange(len(lines)), [SERIES[0]] + [INK] * (len(lines) - 1)
    axes.axvline(0, color=PALE, linewidth=1)
    axes.hlines(places, lows, highs, colors=colours)
    axes.scatter(estimates, places, c=colours, zorder=3)
    axes.set_yticks(places, names)
    axes.set(ylim=(len(lines) - 0.5, -0.5), xlabel="effect, with its 95% interval")


def _draw_curve(axes: Axes, result: Estimate) -> None:
    curve = result.curve
    axes.fill_between(
        curve.index, curve["mean_low"], curve["mean_high"], color=SERIES[0], alpha=0.2, linewidth=0
    )
    axes.plot(curve.index, curve["mean"], ".-", color=SERIES[0])
    outcome = label(result.outcome)
    mean = f"mean {outcome}" if result.level is None else f"P({outcome} = {label(result.level)})"
    axes.set(xlabel=label(result.treatment), ylabel=f"{mean} if every row got the dose")


def _draw_rows(axes: Axes, result: Estimate) -> None:
    effects = result.by_row.dropna()
    # The axis is at least as wide as the interval, so that a near-constant effect looks it.
    low, high = min(effects.min(), result.interval[0]), max(effects.max(), result.interval[1])
    margin = 1e-3 * max(abs(low), abs(high)) or 1.0
    axes.hist(
        effects, bins=30, range=(low - margin, high + margin), color=PALE, edgecolor=GREY, linewidth=0.3
    )
    axes.axvline(result.estimate, color=SERIES[0])
    axes.set(xlabel="each row's expected effect", ylabel="rows")
