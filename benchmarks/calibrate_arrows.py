"""Refit the weights of search/arrows/rule.py, and report how the rule does on tables left out of the fit.

    python benchmarks/calibration_tables.py FOLDER
    python benchmarks/calibrate_arrows.py FOLDER --cache SEARCHES

FOLDER holds the public data, as for compare.py. Each real table is left out in turn, and a tenth of the
generated ones at a time. An arrow of a real table counts as right if it runs from an earlier tier to a later.
"""

import argparse
import math
import pickle
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
from calibration_tables import Case, generated, public
from scipy.special import expit

import tscm
from tscm.data.table import Table
from tscm.search.arrows import support
from tscm.search.arrows.features import ForArrow, ForHidden
from tscm.search.arrows.rule import Evidence, Weights, chances
from tscm.search.arrows.turning import turnable
from tscm.search.presets import Default
from tscm.search.structure.dag import Edge

REAL = ("tiers", "further", "tuebingen")
# What an edge of each source weighs, if not 1. Generated coarse tables follow their mechanisms far more
# closely than real ones do, so at full weight they would teach the rule to trust the likelihood on both.
SOURCE_WEIGHTS = {"tiers": 2.5, "further": 2.5, "tuebingen": 5.0, "rounded": 0.2, "rounded and hidden": 0.2}
SOURCE_WEIGHTS |= {"non-normal": 2.0, "non-normal and hidden": 2.0, "non-normal pairs": 2.0}  # they are few
SOURCE_WEIGHTS |= {"hidden": 1.3}  # a false claim costs more than a missed one
RIDGE = 1.0  # the precision of each weight's normal prior


class Searched(NamedTuple):
    case: Case
    table: Table
    truth: nx.DiGraph
    evidence: dict[Edge, Evidence]

    def relation(self, edge: Edge) -> float:
        """1 if the arrow is a cause, -1 if its reverse is, 0 if neither, and NaN within a tier."""
        a, b = (self.table.names[end] for end in edge)
        if a not in self.truth or b not in self.truth:
            return math.nan
        sign = nx.has_path(self.truth, a, b) - nx.has_path(self.truth, b, a)
        return math.nan if self.case.source in REAL and not sign else sign


def search(case: Case) -> Searched:
    """Run `discover`, and keep what it measured of each edge."""
    frame, types, truth = case.problem()
    measure, kept = support.measure, []

    def keep(scores: Any, *others: Any) -> dict[Edge, Evidence]:
        kept.append((scores.table.head(100), measure(scores, *others)))
        return kept[-1][1]

    # The rule is fitted to the edges of the search, and not to those that its own turns call for.
    with mock.patch.object(support, "measure", keep), mock.patch.object(Default, "cover", return_value={}):
        # `direction` takes a pair's rows to be independent, even if they are a series.
        tscm.discover(frame, types, lags=0 if frame.shape[1] == 2 else None)
    table, evidence = kept[-1]  # a table with skip logic is searched twice
    return Searched(case._replace(problem=None), table, truth, evidence)


def cached(case: Case, folder: Path) -> Searched:
    path = folder / f"{case.source} {case.name}.pickle"
    if not path.exists():
        folder.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(tuple(search(case))))
    return Searched(*pickle.loads(path.read_bytes()))


def labelled(searches: list[Searched]) -> pd.DataFrame:
    """One row for each edge whose truth is known. A real table weighs as the root of its number of those."""
    rows = []
    for index, found in enumerate(searches):
        case, relations = found.case, {edge: found.relation(edge) for edge in found.evidence}
        known = [edge for edge, relation in relations.items() if not math.isnan(relation)]
        for edge in known:
            weight = case.weight * SOURCE_WEIGHTS.get(case.source, 1.0)
            if case.source in ("tiers", "further"):
                weight *= math.sqrt(10 / len(known))
            own = found.evidence[edge]
            features = np.array(own.arrow, float), np.array(own.hidden, float)
            rows.append((fold_of(case, index), weight, relations[edge], *features))
    return pd.DataFrame(rows, columns=["fold", "weight", "relation", "arrow", "hidden"])


def fold_of(case: Case, index: int) -> str:
    return case.group or f"tenth {index % 10}"


def logistic(features: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ridge logistic regression, by Newton's method."""
    slopes = np.zeros(features.shape[1])
    for _ in range(10):
        fitted = expit(features @ slopes)
        curvature = features.T * (weights * fitted * (1 - fitted)) @ features + RIDGE * np.eye(len(slopes))
        slopes += np.linalg.solve(curvature, features.T @ (weights * (outcome - fitted)) - RIDGE * slopes)
    return slopes


def nonnegative(features: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The same, without the features that would count against what they stand for."""
    kept, slopes = np.ones(features.shape[1], bool), np.zeros(features.shape[1])
    while True:
        slopes[kept] = logistic(features[:, kept], outcome, weights)
        if slopes.min() >= 0:
            return slopes
        worst = slopes.argmin()
        kept[worst], slopes[worst] = False, 0.0


def fitted(edges: pd.DataFrame) -> Weights:
    """The arrow's regression has no intercept, so that it treats an arrow and its reverse alike."""
    weight, relation = edges.weight.to_numpy(), edges.relation.to_numpy()
    arrow, hidden = np.array(edges.arrow.tolist()), np.array(edges.hidden.tolist())
    coarseness = hidden[:, [ForHidden._fields.index("coarseness")]]
    blended = np.hstack([(1 - coarseness) * arrow, coarseness * arrow])
    fine, coarse = np.split(nonnegative(blended, relation > 0, weight * (relation != 0)), 2)
    return Weights(ForArrow(*fine), ForArrow(*coarse), ForHidden(*logistic(hidden, relation == 0, weight)))


def answers(found: Searched, weights: Weights) -> list[dict[str, Any]]:
    """The searched edges, turned and labelled by these weights."""
    verdicts = support.judged({edge: (own, chances(own, weights)) for edge, own in found.evidence.items()})
    turned = turnable(found.evidence, verdicts, found.table, len(found.table.columns))
    rows = []
    for before in found.evidence:
        edge = before[::-1] if before in turned else before
        rows.append(
            {
                "source": found.case.source,
                "weight": found.case.weight,
                "was right": found.relation(before) > 0,
                "relation": found.relation(edge),
                **verdicts[edge]._asdict(),
            }
        )
    return rows


def figures(edges: pd.DataFrame) -> pd.Series:
    """The last two are the mean confidence less the share right, in the upper and the lower half."""
    right, label = edges.relation > 0, edges.direction
    upper = edges.confidence > edges.confidence.median()

    def mean(values: pd.Series, among: Any = slice(None)) -> float:
        return np.average(values[among], weights=edges.weight[among]) if len(values[among]) else math.nan

    return pd.Series(
        {
            "edges": len(edges),
            "unturned": mean(edges["was right"]),
            "right": mean(right),
            "supported": mean(label == "supported"),
            "right if so": mean(right, label == "supported"),
            "confounded": mean(label == "confounded"),
            "neither if so": mean(edges.relation == 0, label == "confounded"),
            "upper excess": mean(edges.confidence - right, upper),
            "lower excess": mean(edges.confidence - right, ~upper),
        }
    )


def held_out(searches: list[Searched], edges: pd.DataFrame) -> pd.DataFrame:
    folds = [fold_of(found.case, index) for index, found in enumerate(searches)]
    without = {fold: fitted(edges[edges.fold != fold]) for fold in set(folds)}
    rows = [row for found, fold in zip(searches, folds, strict=True) for row in answers(found, without[fold])]
    return pd.DataFrame(rows).dropna(subset="relation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the public data")
    parser.add_argument(
        "--cache", type=Path, help="a folder of your own that keeps the searches between runs"
    )
    options = parser.parse_args()
    cases = *public(options.folder), *generated()
    searches = [cached(case, options.cache) if options.cache else search(case) for case in cases]

    edges = labelled(searches)
    found = held_out(searches, edges)
    pooled = found.assign(source=np.where(found.source.isin(REAL), "all real", "all generated"))
    print(pd.concat([found, pooled]).groupby("source").apply(figures).round(3).to_string())
    print("\nWEIGHTS = Weights(")
    for name, weights in fitted(edges)._asdict().items():
        listed = "".join(f"        {field}={value:.2f},\n" for field, value in weights._asdict().items())
        print(f"    {name}={type(weights).__name__}(\n{listed}    ),")
    print(")")


if __name__ == "__main__":
    main()
