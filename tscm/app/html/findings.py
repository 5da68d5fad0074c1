"""All that the report says of a result, worked out once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.app.drawing.predictions import Predictions, filled_in, predictions, sampled
from tscm.app.drawing.responses import Response, response
from tscm.app.drawing.sizes import Size, size
from tscm.app.drawing.summaries import Summary, summary
from tscm.data.columns import Name
from tscm.inference.diagnostics.checking import check_model
from tscm.model.graph import BIDIRECTED, Edge, label_of
from tscm.search.result import Discovery
from tscm.search.series.result import SeriesDiscovery


class Arrow(NamedTuple):
    """An edge and its figures.

    Attributes:
        cause: Its start.
        effect: Its end.
        data: Its attributes in the graph.
        held: The effect's other causes, which `size` holds fixed.
        response: The effect along the cause, if enough rows hold both.
        size: The size of the effect. A confounded pair has none.
    """

    cause: Name
    effect: Name
    data: Mapping[str, Any]
    held: list[Name]
    response: Response | None
    size: Size | None

    @property
    def is_confounded(self) -> bool:
        return label_of(self.data).marks == BIDIRECTED


class Findings:
    """A result's predictions, rules and arrows, and the check of its model. Arrows go strongest first.

    Attributes:
        found: The result. That of a series is for one step, whose `inputs` are the past and the clock.
    """

    def __init__(self, found: Discovery) -> None:
        self.clock = found.clock if isinstance(found, SeriesDiscovery) else None
        self.found = found = found.one_step if isinstance(found, SeriesDiscovery) else found
        self.seed = found.settings["seed"]
        self.inputs = {name: own for name, own in found.table.context.items() if own.role in ("lag", "clock")}
        self.check = check_model(found.model, found.table, seed=self.seed, tests_only=True)
        # The model takes its inputs as given, so it is no fault of its own that they depend on one another.
        self.problems = [own for own in self.check.problems if not self.inputs.keys() >= {*own.names}]

        self.table = sampled(found.table, self.seed)
        self.predictions: dict[Name, Predictions] = {}
        self.summaries: dict[Name, Summary | None] = {}
        self._arrows: dict[Edge, Arrow] = {}
        with one_blas_thread():
            self._filled = filled_in(found.model, self.table, self.seed)
            side_by_side(self._add, [name for name in self.table.names if found.graph.pred[name]])
        strongest = sorted(found.graph.edges(data="strength"), key=lambda edge: -edge[2])
        self.arrows = [self._arrows[cause, effect] for cause, effect, _ in strongest]

    def causes(self, name: Name) -> list[Arrow]:
        return [arrow for arrow in self.arrows if arrow.effect == name and not arrow.is_confounded]

    def effects(self, name: Name) -> list[Arrow]:
        return [arrow for arrow in self.arrows if arrow.cause == name and not arrow.is_confounded]

    def confounded(self, name: Name) -> list[Arrow]:
        return [arrow for arrow in self.arrows if name in arrow[:2] and arrow.is_confounded]

    def _add(self, name: Name) -> None:
        own = predictions(self.found.model, name, self.table, self._filled, self.seed, self.clock)
        if own is not None:
            self.predictions[name], self.summaries[name] = own, summary(own)
        parents = self.found.graph.pred[name]
        # A confounded partner is not held fixed, since that could open a path through the hidden cause.
        causes = [cause for cause, data in parents.items() if label_of(data).marks != BIDIRECTED]
        for cause, data in parents.items():
            held = [other for other in causes if other != cause]
            along = response(own, cause) if own else None
            amount = size(own, cause, held) if own and cause in causes else None
            self._arrows[cause, name] = Arrow(cause, name, data, held, along, amount)
