"""The rules of a fitted model that comes without its table. Its own samples stand in for that."""

import pandas as pd

from tscm._util.parallel import one_blas_thread
from tscm.app.drawing.predictions import Predictions, predictions
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.summaries import Summary, summary
from tscm.data.columns import Column, Name
from tscm.inference.diagnostics.predictive import table_for
from tscm.model.series.dynamic import DynamicTSCM
from tscm.model.series.inputs import Inputs
from tscm.model.tscm import TSCM


def simulated_rules(model: TSCM | DynamicTSCM, name: Name) -> tuple[Predictions, Summary]:
    """A variable's predictions and its rules."""
    if isinstance(model, DynamicTSCM):
        step, clock = model.step, Inputs.of(model.step).clock
        rows = _windows(model, step.column(clock.name))
    else:
        step, clock = model, None
        rows = model.sample(SETTINGS.simulated_rows, latent=True)
    table = table_for(step, rows)
    with one_blas_thread():
        effect = predictions(step, name, table, table, clock=clock)
        brief = summary(effect) if effect else None
    assert effect and brief  # since every row is whole
    return effect, brief


def _windows(model: DynamicTSCM, clock: Column) -> pd.DataFrame:
    """Steps with their past. A fitted model's paths end where its table did, and so does any trend."""
    first, last = clock.observed
    span = SETTINGS.simulated_rows if first is None or last is None else round(last - first) + 1
    steps = min(span, SETTINGS.simulated_rows)
    paths = min(SETTINGS.simulated_rows // steps, SETTINGS.simulated_paths)
    return pd.concat([model.windows(model.sample(steps + model.lags, seed)) for seed in range(paths)])
