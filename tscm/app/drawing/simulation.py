"""The rules of a model that comes without a table. Its own samples stand in for one."""

from collections.abc import Iterable

import pandas as pd

from tscm._util.parallel import one_blas_thread, side_by_side
from tscm.app.drawing.predictions import Predictions, predictions
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.summaries import Summary, summary
from tscm.data.columns import Column, Name
from tscm.inference.diagnostics.predictive import require_model, table_for
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.series.inputs import Inputs
from tscm.model.tscm import TSCM


def simulated_rules(model: TSCM | DynamicTSCM, names: Iterable[Name]) -> list[tuple[Predictions, Summary]]:
    """The predictions and the rules of each of some variables."""
    if isinstance(model, DynamicTSCM):
        step, clock = model.step, Inputs.of(model.step).clock
        rows = _windows(model, step.column(clock.name))
    else:
        require_model(model)
        step, clock = model, None
        rows = model.sample(SETTINGS.simulated_rows, latent=True)
    table = table_for(step, rows)

    def rules(name: Name) -> tuple[Predictions, Summary]:
        effect = predictions(step, name, table, table, clock=clock)
        brief = summary(effect) if effect else None
        assert effect and brief  # since every row is whole
        return effect, brief

    with one_blas_thread():
        return side_by_side(rules, list(names))


def _windows(model: DynamicTSCM, clock: Column) -> pd.DataFrame:
    """Steps with their past. A fitted model's paths end where its table did, and so does any trend."""
    first, last = clock.observed
    span = SETTINGS.simulated_rows if first is None or last is None else round(last - first) + 1
    steps = min(span, SETTINGS.simulated_rows)
    paths = min(SETTINGS.simulated_rows // steps, SETTINGS.simulated_paths)
    return pd.concat([model.windows(model.sample(steps + model.lags, seed)) for seed in range(paths)])
