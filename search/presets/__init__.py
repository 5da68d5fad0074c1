"""The searches that `discover` can run."""

from tscm.search.presets.base import Fast, Search
from tscm.search.presets.default import Default
from tscm.search.presets.paper import Paper

PRESETS: dict[str, type[Search]] = {"default": Default, "fast": Fast, "paper": Paper}
