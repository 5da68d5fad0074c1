"""How often the product points an edge the right way on real data, and whether it knows when it does not.

An answer is a row with `right`, `supported` and a `weight`.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from papers.pair_sets import Pair

import tscm
from comparison.problems import stored, stored_tiers

ANSWER = ["right", "supported", "weight"]


def pair_answers(pairs: list[Pair]) -> pd.DataFrame:
    """Each pair is asked in both orders of its columns, and has the weight that its set gives it."""
    rows = []
    for pair in pairs:
        for order in (["x", "y"], ["y", "x"]):
            found = tscm.direction(pair.frame[order], pair.types)
            rows.append((found.lean == pair.cause, found.supported, pair.weight))
    return pd.DataFrame(rows, columns=ANSWER)


def tier_answers(folder: Path) -> pd.DataFrame:
    """The search is not told the tiers. Each edge that it finds between two of them is right or wrong."""
    case, tier = stored(folder), stored_tiers(folder)
    rows = []
    for cause, effect, direction in tscm.discover(case.frame, case.types).graph.edges(data="direction"):
        if cause in tier and effect in tier and tier[cause] != tier[effect]:
            rows.append((tier[cause] < tier[effect], direction == "supported", 1.0))
    return pd.DataFrame(rows, columns=ANSWER)


def shares(answers: pd.DataFrame) -> dict[str, float]:
    """Weighted shares: right when forced, called supported, and right among the supported."""

    def share(rows: pd.DataFrame, column: str) -> float:
        return float(np.average(rows[column], weights=rows["weight"])) if len(rows) else math.nan

    return {
        "answers": len(answers),
        "right": share(answers, "right"),
        "supported": share(answers, "supported"),
        "right if supported": share(answers[answers["supported"].astype(bool)], "right"),
    }
