"""Pairs with a known direction, read from a folder of public data."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FOLDER = """a folder that holds each set as NAME/pairmeta.txt with NAME/pair0001.txt and so on,
or as NAME.csv.gz (pair,x,y) with NAME.meta.csv (pair,cause,weight,x_type,y_type);
abalone may also be UCI's abalone.data"""


class Pair(NamedTuple):
    frame: pd.DataFrame  # columns x and y
    types: dict[str, str]
    cause: str
    weight: float = 1.0
    number: int = 0

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The cause and the effect, with levels as their codes."""
        cause, effect = (
            pd.factorize(column, sort=True)[0] if self.types[name] == "categorical" else column.to_numpy()
            for name, column in self.frame[["x", "y"] if self.cause == "x" else ["y", "x"]].items()
        )
        return cause.astype(float), effect.astype(float)


def read_pairs(folder: Path, name: str) -> list[Pair]:
    if (folder / f"{name}.meta.csv").exists():
        return list(_long(folder, name))
    if (folder / name / "pairmeta.txt").exists():
        return list(_published(folder / name))
    if name == "abalone" and (folder / "abalone.data").exists():
        return list(_abalone(folder / "abalone.data"))
    raise SystemExit(f"{folder} has no set {name!r}. Name {FOLDER}.")


def _long(folder: Path, name: str) -> Iterator[Pair]:
    cells = pd.read_csv(folder / f"{name}.csv.gz", dtype={"x": str, "y": str}, keep_default_na=False)
    groups = cells.groupby("pair")
    for row in pd.read_csv(folder / f"{name}.meta.csv").itertuples():
        types = {"x": row.x_type, "y": row.y_type}
        frame = groups.get_group(row.pair)[["x", "y"]].reset_index(drop=True)
        numbers = {column: pd.to_numeric(frame[column]) for column in types if types[column] != "categorical"}
        yield Pair(frame.assign(**numbers), types, row.cause, row.weight, row.pair)


def _published(folder: Path) -> Iterator[Pair]:
    """Each line of pairmeta.txt: a number, the cause's first and last column, the effect's, and a weight."""
    for number, cause, last_cause, effect, last_effect, weight in np.loadtxt(
        folder / "pairmeta.txt", ndmin=2
    ):
        if cause == last_cause and effect == last_effect and weight:
            values = np.loadtxt(folder / f"pair{number:04.0f}.txt", usecols=(int(cause) - 1, int(effect) - 1))
            frame = pd.DataFrame(values, columns=["x", "y"])
            types = {name: "continuous" if (frame[name] % 1).any() else "discrete" for name in frame}
            yield Pair(frame, types, "x", weight, int(number))


def _abalone(path: Path) -> Iterator[Pair]:
    """Sex, and then rings, against each of the seven measurements."""
    table = pd.read_csv(path, header=None)
    for cause, kind in (0, "categorical"), (8, "discrete"):
        for effect in range(1, 8):
            yield Pair(
                table[[cause, effect]].set_axis(["x", "y"], axis=1), {"x": kind, "y": "continuous"}, "x"
            )
