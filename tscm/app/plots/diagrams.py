"""Diagrams: a graph in layers, and a mechanism as a tree. Each plot returns a matplotlib figure."""

import itertools
import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend_handler import HandlerBase
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from tscm.app.drawing import sentences, style
from tscm.app.drawing.layout import HEIGHT, MARGIN, Box
from tscm.app.drawing.predictions import Predictions
from tscm.app.drawing.rules import exact_rules, rescaled
from tscm.app.drawing.simulation import simulated_rules
from tscm.app.drawing.style import GREY, INK, Look, Stroke, label, text_width
from tscm.app.drawing.summaries import Rule
from tscm.app.drawing.wording import percent
from tscm.data.columns import Name
from tscm.inference.diagnostics.predictive import require_model
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.tscm import TSCM

POINT = 0.72  # points to a pixel, at 100 pixels an inch
DASHES = (0, (3.5, 2.5))
KEY_WIDTH, KEY_HEIGHT, KEY_LENGTH = 120.0, 22.0, 28.0  # of an entry in the legend, and of its arrow
LINE = 17.0  # the height of a line of text
MOST_LEAVES, MOST_LINES = 32, 6  # of one part of a mechanism, and of one leaf

Paths = list[list[Any]]
"""The texts from a tree's root to each of its leaves. The last is a list: the leaf's lines."""


def plot_graph(subject: Any) -> Figure:
    """Draw a directed graph, or that of a result or a model, with causes above their effects.

    A node's colour and corners show its type. A stronger edge is thicker, an uncertain arrow is dashed, and
    a confounded pair has two heads. In a series, a lagged cause is a node such as `x[t-1]`.

    Args:
        subject: A `networkx.DiGraph`, a result of `discover` or `stability`, or a model.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import networkx as nx
        >>> figure = tscm.plot_graph(nx.DiGraph([("dose", "pain")]))
        >>> [text.get_text() for text in figure.axes[0].texts]
        ['dose', 'pain']
    """
    graph, layout = style.drawn(subject)
    types, directions = style.legend(graph)
    keys: list[Any] = [Patch(fc=style.NODES[x].fill, ec=style.NODES[x].line) for x in types]
    keys += [style.stroke({"direction": x}, style.legend_route(KEY_LENGTH)) for x in directions]
    width = max(layout.width, KEY_WIDTH * min(len(keys), 3))
    across = max(int(width // KEY_WIDTH), 1)
    height = layout.height + KEY_HEIGHT * math.ceil(len(keys) / across) + 6
    axes = _canvas(width, height, (layout.width - width) / 2)

    for edge, route in layout.routes.items():
        for artist in _arrow(style.stroke(graph.edges[edge], route)):
            axes.add_artist(artist)
    for name, box in layout.boxes.items():
        _box(axes, box, HEIGHT, style.look(graph.nodes[name]))
        _text(axes, box.x, box.y, label(name), GREY if graph.nodes[name].get("type") == "set aside" else INK)
    if keys:
        axes.legend(
            keys,
            types + directions,
            handler_map={Stroke: _ArrowKey()},
            loc="lower center",
            ncols=across,
            frameon=False,
            fontsize=8.5,
            borderaxespad=0.2,
        )
    return finished(axes)


def plot_tree(model: TSCM | DynamicTSCM, name: Name) -> Figure:
    """Draw a variable's rules as a tree, from their conditions to what the model expects there.

    A written variable shows its exact mechanism, with up to 32 regions of each part. A fitted one shows up
    to eight rules in plain words, as in the report. They are found on the model's own samples.

    Args:
        model: A written or a fitted model.
        name: One of its variables.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> pain = tscm.Continuous(tscm.Split("dose", 0.5, 5.0, 1.0))
        >>> figure = tscm.plot_tree(tscm.TSCM({"dose": tscm.Continuous(), "pain": pain}), "pain")
        >>> "dose <= 0.5" in [text.get_text() for text in figure.axes[0].texts]
        True
    """
    step = model.step if isinstance(model, DynamicTSCM) else model
    require_model(step)
    column = step.column(name)
    is_fitted = column.source is not None and name in model.names  # which leaves out a series' past
    paths, notes = _fitted_paths(model, name) if is_fitted else _written_paths(step, name)
    tree, look = _Tree(paths), style.NODES[column.kind]
    width = max([tree.right, *(text_width(note) + MARGIN for note in notes)])
    axes = _canvas(width + MARGIN, tree.bottom + LINE * len(notes) + MARGIN)
    for start, end in tree.links:
        x, turn = start.x + start.width / 2, end.x - end.width / 2 - 12
        axes.plot([x, turn, turn, turn + 12], [start.y, start.y, end.y, end.y], c=GREY, lw=0.8, zorder=0)
    for box, lines, coloured in tree.nodes:
        filled = look._replace(radius=5) if coloured else Look("white", style.PALE, 5)
        _box(axes, box, 9 + LINE * len(lines), filled)
        _text(axes, box.x - box.width / 2 + 9, box.y, "\n".join(lines), INK, "left")
    _text(axes, MARGIN, tree.bottom + LINE * len(notes) / 2, "\n".join(notes), GREY, "left")
    return finished(axes)


def _written_paths(model: TSCM, name: Name) -> tuple[Paths, list[str]]:
    """The paths through each part of a mechanism, and the notes that go under them."""
    paths: Paths = []
    for title, rules in exact_rules(model, name, MOST_LEAVES).items():
        paths += [[str(name), title, *map(str, conditions), _lines(outcome)] for conditions, outcome in rules]
    return paths, [label(note, 120) for note in rescaled(model, name)]


def _fitted_paths(model: TSCM | DynamicTSCM, name: Name) -> tuple[Paths, list[str]]:
    """The same for a fitted mechanism, whose own parts are splines and forests that nobody can read."""
    effect, summary = simulated_rules(model, name)
    title = sentences.measure(effect) if len(effect.levels) <= 1 else str(name)
    paths = [[title, *rule.conditions, _leaf(effect, rule)] for rule in summary.rules]
    note = sentences.faithfulness(summary)
    return paths, [note] if note else []


def _leaf(effect: Predictions, rule: Rule) -> list[str]:
    """What the model expects under a rule, and in what share of the rows."""
    notes = [f"in {percent(rule.rows / effect.rows)} of rows"] if rule.conditions else []
    if rule.line:
        expected = sentences.formula(effect, rule.line)
    elif len(effect.levels) > 1:
        expected = ", ".join(f"{level} {share}" for level, _, share in sentences.likeliest(effect, rule))
    else:
        expected = sentences.value(effect, rule.expected[0])
        expected += "".join(f" ({text})" for text in sentences.usual_range(effect, rule))
    return [*_lines(expected), *notes]


def _lines(leaf: str) -> list[str]:
    return textwrap.wrap(label(leaf, 2000), 64, max_lines=MOST_LINES, placeholder=" ...")


def _arrow(stroke: Stroke) -> list[Artist]:
    """An edge's line and its heads."""
    path = Path(stroke.route, [Path.MOVETO] + [Path.CURVE4] * (len(stroke.route) - 1))
    dashes, fill = (DASHES, "white") if stroke.dashed else ("-", stroke.colour)
    line = PathPatch(path, fc="none", ec=stroke.colour, lw=stroke.width * POINT, ls=dashes)
    return [line, *(Polygon(head, fc=fill, ec=stroke.colour, lw=POINT) for head in stroke.heads)]


class _ArrowKey(HandlerBase):
    """Draws a stroke in the legend as it is in the graph, but from left to right."""

    def legend_artist(self, legend: Any, orig_handle: Any, fontsize: float, handlebox: Any) -> Any:
        place = Affine2D().rotate_deg(90).scale(handlebox.width / KEY_LENGTH)
        place = place.scale(-1, 1).translate(handlebox.width, handlebox.height / 2)
        artists = _arrow(orig_handle)
        for artist in artists:
            artist.set_transform(place + handlebox.get_transform())
            handlebox.add_artist(artist)
        return artists[0]


class _Tree:
    """Paths that start alike share their nodes. A path ends with the lines of its leaf, which gets a row."""

    def __init__(self, paths: Paths) -> None:
        self.nodes: list[tuple[Box, list[str], bool]] = []
        self.links: list[tuple[Box, Box]] = []
        self.right = self.bottom = MARGIN
        texts = (own if isinstance(own, list) else _wrapped(own) for path in paths for own in path)
        self.row = 15 + LINE * max(map(len, texts))
        self._branches(paths, MARGIN)

    def _branches(self, paths: Paths, left: float) -> list[Box]:
        groups = [list(group) for _, group in itertools.groupby(paths, key=lambda path: path[0])]
        texts = [head if isinstance(head := group[0][0], list) else _wrapped(head) for group in groups]
        widths = [max(map(text_width, lines), default=0) + 18 for lines in texts]
        widest = max((w for w, group in zip(widths, groups, strict=True) if len(group[0]) > 1), default=0)
        boxes = []
        for group, lines, width in zip(groups, texts, widths, strict=True):
            if len(group[0]) == 1:
                box = Box(left + width / 2, self.bottom + self.row / 2, width)
                self.bottom += self.row
            else:
                children = self._branches([path[1:] for path in group], left + widest + 24)
                box = Box(left + width / 2, (children[0].y + children[-1].y) / 2, width)
                self.links += [(box, child) for child in children]
            self.nodes.append((box, lines, len(group[0]) == 1 or left == MARGIN))
            self.right = max(self.right, left + width)
            boxes.append(box)
        return boxes


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(label(text, 140), 48)


def finished(axes: Axes) -> Figure:
    """The figure, with its text kept as text: a `$` in a name does not start a formula."""
    figure = axes.figure.figure
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure


def _canvas(width: float, height: float, left: float = 0.0) -> Axes:
    """Axes that fill a figure and count in pixels from its top."""
    axes = plt.figure(figsize=(width / 100, height / 100), layout="none").add_axes((0, 0, 1, 1))
    axes.set(xlim=(left, left + width), ylim=(height, 0))
    axes.set_axis_off()
    return axes


def _box(axes: Axes, box: Box, height: float, look: Look) -> None:
    corner, shape = (box.x - box.width / 2, box.y - height / 2), f"round,pad=0,rounding_size={look.radius}"
    axes.add_artist(FancyBboxPatch(corner, box.width, height, shape, fc=look.fill, ec=look.line, lw=POINT))


def _text(axes: Axes, x: float, y: float, text: str, colour: str, side: str = "center") -> None:
    upright = "center" if "\n" in text else "center_baseline"
    axes.text(x, y, text, c=colour, size=style.FONT * POINT, ha=side, va=upright)
