"""What every mechanism provides."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpyro.distributions as dist

from tscm.data.columns import Kind, Name

Values = Mapping[Name, Any]


@runtime_checkable
class Mechanism(Protocol):
    """A variable's law given its parents. Decorate a class of your own with `tscm.node`.

    A categorical one also has `levels`. For counterfactuals it needs `abduct(key, value, parents)`, a draw
    of the noise given the value, and `predict(noise, parents)`, the value given the noise.
    """

    @property
    def kind(self) -> Kind: ...

    @property
    def parents(self) -> tuple[Name, ...]: ...

    def distribution(self, parents: Any) -> dist.Distribution: ...
