import gzip
import json
import random
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import tscm
from tscm import (
    KDE,
    MLP,
    Atoms,
    Categorical,
    Continuous,
    Discrete,
    Exp,
    Grid,
    InputError,
    Linear,
    Sigmoid,
    Softmax,
    Split,
)
from tscm.data.columns import Column, Copy, HoleRule, Source
from tscm.model import saving
from tscm.model.mechanisms.recorded import Recorded
from tscm.model.mechanisms.reshaped import Reshaped
from tscm.model.parts.combined import Blend, Extreme, Product, Restricted
from tscm.model.parts.forest import Forest
from tscm.model.parts.nodes import NODES
from tscm.model.parts.smooth import Smooth

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{version}.tscm") for version in (1, 2))


def everything():
    """The model in `format-1.tscm`."""
    smooth = Smooth(("x",), [[-1.0, 1.0]], [[[0.0], [1.0]]], [[0.0, 0.5], [0.0, 0.2]], [0.1, 0.6])
    forest = Forest((("x", None),), 1, [[0, 0, 0]], [[0, 0, 0]], [[[1, 2], [1, 1], [2, 2]]], [[0, -1, 1]])
    network = MLP(("x",), [([[1.0, -1.0]], [0.0, 0.5]), ([[0.5], [2.0]], [0.1])])
    nested = Split("flag", {True}, Split("x", 0.3, network, Linear({7: {2: 1.0}}, 0.5)), forest)
    mechanisms = {
        "x": Continuous(noise=dist.Laplace(0.0, 1.0)),
        "flag": Categorical([False, True], Softmax(Linear({"x": [0.0, 1.0]}))),
        7: Categorical([1, 2, "3"], Grid({"flag": [[False], [True]]}, [[0.2, 0.3, 0.5], [0.6, 0.2, 0.2]])),
        "=y": Continuous(nested, KDE([-1.0, 0.0, 2.0], 0.3, [1, 2, 1], stretch=1.0, floor=0.01), Exp(smooth)),
        "n": Atoms([0], [0.3, 0.7], Discrete(tscm.Where(Linear({7: {1: 1.0}}), 3, 5), bounds=(0, None))),
        "tail": tscm.Folded(tscm.Warped(Continuous(Linear({"x": 0.5})), 1.0, 2.0)),
        "day": Continuous(scale=1e6),
        "set": Continuous(),
    }
    columns = [
        Column("=y", "continuous", offset=1e9, unit=2.0),
        Column("day", "continuous", date_step=86_400.0),
    ]
    model = tscm.TSCM(mechanisms, columns=columns, uncertain=[("x", "flag")])
    return model.do({"set": 0.1, "x": tscm.Shift(0.25)})


def everything_newer():
    """The model in `format-2.tscm`, with what format 1 could not hold."""
    line = Linear({"x": 0.5})
    mechanisms = {
        "x": Continuous(),
        "wins": tscm.Conditional(dist.Binomial, total_count=5, probs=Sigmoid(line)),
        "grade": tscm.Ordinal("abc", Split("x", 0.0, line, 1.0, softness=0.1), [-1.0, 1.0]),
        "time": tscm.Censored(Continuous(Grid({"x": [0.0]}, [0.0, 1.0], softness=0.2)), -1.0, Exp(line)),
        "share": tscm.Bounded(Continuous(line), 0.0, 1.0),
        "total": tscm.Deterministic(Linear({"wins": 2.0}), "discrete"),
        "weight": Recorded(
            Reshaped(Continuous(Blend([line, Product(("x",), (2,))], [1.0, 0.5])), [0.3, 0.7]), step=0.5
        ),
        "later": tscm.Bounded(Continuous(), Extreme([line, 0.0], greatest=True), leak=1e-7),
        "flag": tscm.Categorical(
            "ab", Restricted([0.5, 0.5], ("wins",), [[0.0]], [[[0.0, -16.0], [0.0, 0.0]]])
        ),
    }
    source = Source(0, "float32", (Copy("percent", 1, "float64", slope=100.0),), (HoleRule((), 0.1),))
    columns = [Column("share", "continuous", bounds=(0.0, 1.0), observed=(0.1, 0.9), source=source)]
    return tscm.TSCM(mechanisms, columns=columns, latent=["x"], confounded=[("wins", "total")])


def rewritten(path, change):
    document = json.loads(gzip.decompress(FORMAT_1.read_bytes()))
    change(document)
    path.write_bytes(gzip.compress(json.dumps(document).encode(), 1))
    return path


@pytest.mark.parametrize(("build", "stored"), [(everything, FORMAT_1), (everything_newer, FORMAT_2)])
def test_saved_and_stored_files_give_the_same_model(tmp_path, build, stored):
    model = build()
    model.save(tmp_path / "model")
    for loaded in tscm.load(tmp_path / "model"), tscm.load(stored):
        assert (loaded.edges, loaded.uncertain) == (model.edges, model.uncertain)
        assert (loaded.latent, loaded.confounded) == (model.latent, model.confounded)
        assert str(loaded) == str(model)
        for new, old in zip(jax.tree.leaves(loaded), jax.tree.leaves(model), strict=True):
            np.testing.assert_array_equal(new, old)
    assert tscm.load(tmp_path / "model").columns == model.columns


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_array_keeps_every_digit_and_is_packed_if_32_bits_hold_it(tmp_path, dtype):
    points = np.random.default_rng(0).normal(size=2000).astype(dtype)
    noise = tscm.KDE(points, weights=np.abs(points))
    tscm.TSCM({"x": tscm.Continuous(noise=noise)}).save(tmp_path / "model")
    np.testing.assert_array_equal(tscm.load(tmp_path / "model")["x"].noise.points, points)
    assert (b'"packed"' in gzip.decompress((tmp_path / "model").read_bytes())) == (dtype is np.float32)


def test_format_1_takes_its_bounds_from_the_mechanisms():
    model = tscm.load(FORMAT_1)
    assert {column.name for column in model.columns if column.bounds == (0, None)} == {"n", "tail"}
    assert model.columns == everything().columns
    pd.testing.assert_frame_equal(model.sample(200), everything().sample(200), check_exact=True)


def test_the_stored_files_hold_every_part():
    text = "".join(gzip.decompress(path.read_bytes()).decode() for path in (FORMAT_1, FORMAT_2))
    folders = "tscm.model.mechanisms", "tscm.model.parts"
    parts = {name for name, cls in NODES.items() if cls.__module__.startswith(folders)}
    assert {name for name in parts if f'"{name}"' not in text} - {"Module"} == {"Function", "Stack"}


class Wide(dist.Normal):
    def __init__(self, loc=0.0, scale=3.0):
        super().__init__(loc, scale)


class Forgetful(dist.Normal):
    def __init__(self, variance_given):
        super().__init__(0.0, variance_given**0.5)


def test_a_users_distribution_saves_if_it_keeps_its_arguments(tmp_path):
    path = tmp_path / "model"
    tscm.TSCM({"x": Continuous(noise=Wide(1.0)), "y": tscm.Conditional(Wide, loc=Linear({"x": 2}))}).save(
        path
    )
    loaded = tscm.load(path)
    assert (type(loaded["x"].noise), loaded["x"].noise.loc, loaded["y"].family) == (Wide, 1.0, Wide)
    with pytest.raises(InputError, match=r"'x'.*variance_given"):
        tscm.TSCM({"x": Continuous(noise=Forgetful(4.0))}).save(path)


def test_a_random_model_saves(tmp_path):
    model = tscm.random_model(12, 20, noise="student")
    model.save(tmp_path / "model")
    assert str(tscm.load(tmp_path / "model")) == str(model)


@pytest.mark.parametrize(
    "noise",
    [
        dist.Poisson(2.0),
        dist.NegativeBinomial2(3.0, 2.0),
        dist.TruncatedNormal(0.0, 1.0, low=-1.0),
        dist.MixtureSameFamily(dist.Categorical(np.array([0.3, 0.7])), dist.Normal(np.array([0.0, 2.0]))),
    ],
)
def test_other_noises_save(tmp_path, noise):
    tscm.TSCM({"x": (Discrete if noise.is_discrete else Continuous)(noise=noise)}).save(tmp_path / "model")
    assert tscm.load(tmp_path / "model")["x"].noise.log_prob(1) == pytest.approx(noise.log_prob(1))


def test_a_function_is_refused_and_the_old_file_stays(tmp_path, clinic):
    (path := tmp_path / "model").write_text("before")
    with pytest.raises(InputError, match=r"'pressure'.*Python function.*built-in leaves"):
        clinic.save(path)
    assert path.read_text() == "before"


def test_unusable_files_get_clear_errors(tmp_path, monkeypatch):
    (tmp_path / "cut").write_bytes(FORMAT_1.read_bytes()[:-20])
    (tmp_path / "table").write_text("a,b\n1,2\n")
    for path, message in [
        (tmp_path / "absent", "Cannot read"),
        (tmp_path / "cut", "damaged"),
        (tmp_path / "table", "not a tscm model"),
        (rewritten(tmp_path / "new", lambda d: d.update(version=3)), "Upgrade"),
        (
            rewritten(tmp_path / "code", lambda d: d.update(edges={"family": "math.sqrt"})),
            "import its module",
        ),
        (rewritten(tmp_path / "own", lambda d: d.update(edges={"my.Leaf": {}})), "import its module"),
    ]:
        with pytest.raises(InputError, match=message):
            tscm.load(path)
    monkeypatch.setattr(saving, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        tscm.load(FORMAT_1)


def test_a_garbled_file_gives_a_working_model_or_a_clear_error(tmp_path):
    rng, refused = random.Random(0), 0

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    def garble(document):
        holder, key = rng.choice(list(places(document)))
        holder[key] = rng.choice([None, -1, 0, 2.5, 10**30, float("inf"), "x", [], {}, {"list": []}, [[1]]])

    for _ in range(300):
        try:
            model = tscm.load(rewritten(tmp_path / "model", garble))
        except InputError:
            refused += 1
        else:
            assert str(model)
    assert refused > 150
