"""From a model file to the kind of model that wrote it."""

from os import PathLike

from tscm.model import saving
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.series.inputs import Ticks
from tscm.model.tscm import TSCM


def load(path: str | PathLike[str]) -> TSCM | DynamicTSCM:
    """Read a model that `save` wrote.

    Args:
        path: The file.

    Returns:
        A `TSCM`, or a `DynamicTSCM` if the model has time.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "model.tscm")
        ...     tscm.TSCM({"x": tscm.Continuous()}).save(path)
        ...     tscm.load(path).names
        ('x',)
    """
    model = saving.read(path, TSCM)
    has_time = any(isinstance(mechanism, Ticks) for mechanism in model.mechanisms.values())
    return DynamicTSCM.of(model) if has_time else model
