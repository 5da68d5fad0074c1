"""A model beside the data: its noise, its samples, and the two readings of a pair."""

import math
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tscm._util.errors import InputError
from tscm._util.parallel import side_by_side
from tscm.app.drawing.style import GREY, PALE, SERIES, label
from tscm.app.plots.diagrams import finished
from tscm.app.plots.regions import draw_regions, observed
from tscm.app.plots.sides import Side, bulk, in_units
from tscm.data.columns import Name
from tscm.data.preparing import Types, prepare
from tscm.data.table import Table
from tscm.inference.diagnostics.predictive import table_for
from tscm.inference.fitting import fit
from tscm.model.distributions.tails import log_density
from tscm.model.mechanisms.additive import Continuous, Discrete
from tscm.model.mechanisms.limited import Bounded
from tscm.model.mechanisms.protocol import exact_values, layers, noise_law
from tscm.model.mechanisms.reshaped import Reshaped
from tscm.model.mechanisms.warped import Warped
from tscm.model.runtime.blocks import Block, LocalModel
from tscm.model.runtime.compiling import small_program
from tscm.model.tscm import TSCM
from tscm.search.pairs.direction import Method, direction

SAMPLES, BINS, CURVE = 8192, 30, 300
_log_density = small_program(log_density)


def plot_noise(model: TSCM, table: Any, names: Sequence[Name] | None = None) -> Figure:
    """Draw each number's noise density over the noise that the rows imply, `(value - mean) / scale`.

    Args:
        model: A fitted or written model.
        table: Rows of its variables.
        names: The variables to draw. By default, all that have an additive noise.

    Returns:
        A Matplotlib figure with a panel for each.

    Examples:
        >>> model = tscm.TSCM({"x": tscm.Continuous()})
        >>> len(tscm.plot_noise(model, model.sample(100)).axes)
        1
    """
    typed = table_for(model, table)
    untruncated = [
        name
        for name in model.names
        if not any(isinstance(x, Bounded | Reshaped) for x in layers(model[name]))
    ]
    cores = {name: layers(model[name])[-1] for name in untruncated}
    additive = {name: own for name, own in cores.items() if isinstance(own, Continuous | Discrete)}
    chosen = _chosen(model, list(additive) if names is None else names)
    if lacking := [name for name in chosen if name not in additive]:
        raise InputError(f"{lacking[0]!r} has no additive noise to draw. See plot_regions or plot_samples.")
    panels = _panels(len(chosen))
    noises = side_by_side(partial(_noise, model, typed), chosen)
    for axes, name, noise in zip(panels, chosen, noises, strict=True):
        own = additive[name]
        low, high = bulk(noise)
        edges = np.linspace(low, high, BINS + 1)
        if own.noise.is_discrete:
            points = np.unique(np.linspace(low, high, 200).round())
            edges = np.arange(points[0] - 0.5, points[-1] + 1, math.ceil((high - low + 1) / BINS))
        else:
            points = np.linspace(1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low, CURVE)
        warped = any(isinstance(layer, Warped) for layer in layers(model[name]))
        unit = 1.0 if warped else model.column(name).unit
        heights = np.histogram(noise, edges)[0] / np.diff(edges) / len(noise)
        axes.stairs(heights / unit, edges * unit, fill=True, color=PALE, label="data")
        density = np.exp(_log_density(own.noise, np.resize(points, CURVE)))[: len(points)] / unit
        axes.plot(points * unit, density, ".-" if own.noise.is_discrete else "-", c=SERIES[0], label="model")
        axes.set(xlabel=f"noise of {label(name)}{', warped' * warped}", yticks=[])
    return _with_legend(panels)


def _noise(model: TSCM, table: Table, name: Name) -> np.ndarray:
    """The noise of the rows that are not atoms. A rounded value gets a draw from its range."""
    local, values = LocalModel(model, name), observed(model, name, table)
    other = ~np.isin(values[name], exact_values(model[name]))
    values = {key: x[other] for key, x in values.items()}

    def run(at: int) -> jax.Array:
        return _abduct(local.block(values, at), local.own(values, at))

    return local.by_blocks(run, other.sum(), float) if other.any() else np.zeros(1)


@small_program
def _abduct(block: Block, value: jax.Array) -> jax.Array:
    """The innermost noise, through the outermost layer that has no noise of its own beside it."""
    own = next(layer for layer in layers(block.mechanism) if isinstance(noise_law(layer), dist.Distribution))
    return own.abduct(jax.random.key(0), value, block.parents)


def plot_samples(model: TSCM, table: Any, names: Sequence[Name] | None = None, seed: int = 0) -> Figure:
    """Draw each variable's distribution in a table, and in rows sampled from the model.

    Args:
        model: A fitted or written model.
        table: Rows of its variables.
        names: The variables to draw, by default all.
        seed: For the sample.

    Returns:
        A Matplotlib figure with a panel for each.

    Examples:
        >>> model = tscm.TSCM({"x": tscm.Continuous()})
        >>> len(tscm.plot_samples(model, model.sample(100)).axes)
        1
    """
    real = table_for(model, table)
    chosen = _chosen(model, model.names if names is None else names)
    sampled = table_for(model, model.sample(SAMPLES, seed))
    panels = _panels(len(chosen))
    for axes, name in zip(panels, chosen, strict=True):
        column, drawn = model.column(name), sampled.values[model.names.index(name)]
        seen = real.values[model.names.index(name)]
        seen = seen[~np.isnan(seen)]
        side = Side(column, np.concatenate([seen, drawn[: max(len(seen), 100)]]))
        edges = side.cells(BINS)[1]
        places = [side.place(x, 0) if column.is_categorical else in_units(column, x) for x in (seen, drawn)]
        data, ours = (np.histogram(x, edges)[0] / max(len(x), 1) / np.diff(edges) for x in places)
        if column.is_categorical:
            axes.bar(edges[1:] - 0.5, data, color=PALE, label="data")
            axes.hlines(ours, edges[:-1] + 0.1, edges[1:] - 0.1, color=SERIES[0], label="model")
        else:
            axes.stairs(data, edges, fill=True, color=PALE, label="data")
            axes.stairs(ours, edges, color=SERIES[0], lw=1.5, label="model")
        side.mark(axes, "x")
        axes.set_yticks([])
    return _with_legend(panels)


def plot_pair(pair: Any, types: Types | None = None, method: Method = "auto", *, seed: int = 0) -> Figure:
    """Draw a pair fitted in each direction, with the answer and the margins that `tscm.direction` gives.

    Args:
        pair: A table of two columns.
        types: Any column types that should not be inferred.
        method: As in `tscm.direction`.
        seed: For the direction and the fits.

    Returns:
        A Matplotlib figure with a panel for each direction, and one for the margins.

    Examples:
        >>> len(tscm.plot_pair(tscm.random_model(2, 1, seed=1).sample(200)).axes) >= 3
        True
    """
    answer, table = direction(pair, types, method, seed=seed), prepare(pair, types)
    if table.set_aside:
        raise InputError(answer.reason)
    figure = plt.figure(figsize=(11, 4), layout="constrained")
    *fits, bars = figure.subplots(1, 3, width_ratios=[3, 3, 1.7])
    edges = [(answer.lean, answer.other), (answer.other, answer.lean)]
    arrows = [f"{label(cause, 20)} → {label(effect, 20)}" for cause, effect in edges]
    for axes, (cause, effect), arrow in zip(fits, edges, arrows, strict=True):
        draw_regions(axes, fit(table, [(cause, effect)], seed=seed), effect, table, [cause])
        axes.set_title(f"If {arrow}", loc="left", size=10)

    margins = {key: x for key, x in answer.evidence.items() if key.endswith("margin")}
    names = [key.removesuffix("margin").strip("_") or "main" for key in margins]
    colours, backing = [SERIES[x < 0] for x in margins.values()], {"fc": "white", "lw": 0, "pad": 1}
    bars.barh(range(len(margins)), list(margins.values()), 0.35, color=colours)
    for row, (name, value) in enumerate(zip(names, margins.values(), strict=True)):
        bars.text(0, row - 0.25, f"{name}: {value:+.2g}", ha="center", size=9, bbox=backing)
    reach = 1.15 * max(map(abs, margins.values()), default=0) or 1
    bars.locator_params("x", nbins=3)
    bars.axvline(0, c=GREY, lw=0.8, zorder=0)
    bars.set(xlim=(-reach, reach), ylim=(max(len(margins), 3) - 0.5, -0.7), yticks=[])
    bars.set_xlabel(f"positive favours\n{arrows[0]}", size=9)
    bars.set_title("Margins", loc="left", size=10)
    figure.suptitle(textwrap.fill(label(answer, 400), 130), size=10, x=0.01, ha="left")
    return finished(bars)


def _chosen(model: TSCM, names: Any) -> list[Name]:
    names = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not names:
        raise InputError("There is no variable to draw. Only numbers have a noise density.")
    return [model.column(name).name for name in names]


def _panels(count: int) -> list[Axes]:
    across = min(count, max(4, math.isqrt(count)))
    down = -(-count // across)
    figure = plt.figure(figsize=(2.6 * across + 0.4, 1.9 * down + 0.5), layout="constrained")
    panels = [figure.add_subplot(down, across, index + 1) for index in range(count)]
    for axes in panels:
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return panels


def _with_legend(panels: Sequence[Axes]) -> Figure:
    keys = panels[0].get_legend_handles_labels()
    panels[0].figure.legend(*keys, loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return finished(panels[0])
