"""What holds within a region, for printed rules and plots."""

from dataclasses import dataclass

from tscm.data.columns import Name
from tscm.model.parts.nodes import Numbers, show
from tscm.model.parts.routing import Levels


@dataclass(frozen=True)
class Between:
    """`low < parent <= high`, in encoded units. None is no limit."""

    parent: Name
    low: Numbers | None
    high: Numbers | None
    softness: Numbers | None = None

    def __str__(self) -> str:
        soft = "" if self.softness is None else f" (softness {show(self.softness)})"
        if self.high is None:
            return f"{self.parent} > {show(self.low)}{soft}"
        lower = "" if self.low is None else f"{show(self.low)} < "
        return f"{lower}{self.parent} <= {show(self.high)}{soft}"


@dataclass(frozen=True)
class Among:
    """The parent is one of `levels`, or none of them."""

    parent: Name
    levels: Levels
    inside: bool = True

    def __str__(self) -> str:
        if len(self.levels) == 1:
            return f"{self.parent} is {'' if self.inside else 'not '}{self.levels[0]!r}"
        return f"{self.parent} {'' if self.inside else 'not '}in {{{', '.join(map(repr, self.levels))}}}"


Condition = Between | Among | str
