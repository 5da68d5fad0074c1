"""Model files: gzipped JSON that names each class and its constructor's arguments. Nothing in one is run."""

import gzip
import inspect
import json
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import numpyro.distributions as dist

from tscm._util.errors import InputError, about
from tscm._util.files import replacing
from tscm.data.columns import Column
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms import atoms, categorical, folded, warped  # noqa: F401  (a file knows their classes by name)
from tscm.model.network import Network
from tscm.model.parts import forest, smooth  # noqa: F401
from tscm.model.parts.leaves import Function
from tscm.model.parts.nodes import NODES, arguments_of, node_name
from tscm.model.parts.stacks import Stack

Model = TypeVar("Model", bound=Network)

FORMAT = "tscm-model"
VERSION = 1
MAX_BYTES = 2**28  # of JSON, before compression
MAX_VARIABLES = 5000

_NOISES = """AsymmetricLaplace BernoulliLogits BernoulliProbs Beta BetaBinomial BinomialLogits BinomialProbs
    CategoricalLogits CategoricalProbs Cauchy Chi2 DiscreteUniform Exponential Gamma GammaPoisson
    GeometricLogits GeometricProbs Gompertz Gumbel HalfCauchy HalfNormal InverseGamma Kumaraswamy Laplace
    LeftTruncatedDistribution Levy LogNormal LogUniform Logistic MixtureGeneral MixtureSameFamily
    NegativeBinomial2 NegativeBinomialLogits NegativeBinomialProbs Normal Pareto Poisson
    RightTruncatedDistribution SoftLaplace StudentT TwoSidedTruncatedDistribution Uniform VonMises Weibull
    ZeroInflatedPoisson"""
_OTHERS: dict[str, type] = {"Column": Column, "KDE": KDE} | {
    f"numpyro.{name}": getattr(dist, name) for name in _NOISES.split()
}
_DAMAGE = ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
_COLLECTIONS = {"list": list, "tuple": tuple, "set": frozenset}


def write(model: Network, path: str | PathLike[str]) -> None:
    variables = []
    for column in model.columns:
        with about(column.name):
            variables.append({"column": _written(column), "mechanism": _written(model[column.name])})
    edges = {"edges": _written(model.edges), "uncertain": _written(model.uncertain)}
    text = json.dumps({"format": FORMAT, "version": VERSION, "variables": variables, **edges}).encode()
    if len(text) > MAX_BYTES or len(variables) > MAX_VARIABLES:
        raise InputError(f"This model is too large to save. {_limits()}")
    with replacing(path) as temporary:
        Path(temporary).write_bytes(gzip.compress(text, 6, mtime=0))


def read(path: str | PathLike[str], kind: type[Model]) -> Model:
    """The model in a file, built as a `kind`."""
    name, document = repr(str(path)), _document(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a tscm model file.")
    if (version := document.get("version")) != VERSION:
        raise InputError(
            f"{name} has model format {version!r:.20}, and this tscm reads {VERSION}. Upgrade tscm."
        )
    try:
        if len(document["variables"]) > MAX_VARIABLES:
            raise InputError(_limits())
        columns = [_read(variable["column"]) for variable in document["variables"]]
        parts = [_read(variable["mechanism"]) for variable in document["variables"]]
        mechanisms = {column.name: part for column, part in zip(columns, parts, strict=True)}
        edges, uncertain = _read(document["edges"]), _read(document["uncertain"])
        return kind(mechanisms, columns=columns, graph=edges, uncertain=uncertain)
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, InputError) else f"It is damaged ({error!r:.200})."
        raise InputError(f"Cannot load the model in {name}. {cause}") from error


def _document(path: str | PathLike[str]) -> Any:
    try:
        with gzip.open(Path(path).expanduser()) as file:
            text = file.read(MAX_BYTES + 1)
        document = json.loads(text) if len(text) <= MAX_BYTES else None
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InputError(f"{str(path)!r} is not a tscm model file, or it is damaged.") from error
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{str(path)!r} is too large. {_limits()}")
    return document


def _limits() -> str:
    return (
        f"A model file holds up to {MAX_VARIABLES:,} variables and {MAX_BYTES >> 20} MiB before compression."
    )


def _written(value: Any) -> Any:
    """A value as JSON, in which every object has one key that says what it is."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return _written(value.item())
    if isinstance(value, np.ndarray | jax.Array):
        array = np.asarray(value)
        return {"array": [array.dtype.name, array.shape, array.ravel().tolist()]}
    if isinstance(value, Mapping):
        return {"mapping": [[_written(key), _written(item)] for key, item in value.items()]}
    if isinstance(value, set | frozenset):
        return {"set": [_written(item) for item in sorted(value, key=repr)]}
    if isinstance(value, list | tuple | Stack):
        return {"tuple" if isinstance(value, tuple) else "list": [_written(item) for item in value]}
    if isinstance(value, Function) or inspect.isroutine(value):
        raise InputError(
            f"{value} is a Python function, which a model file cannot hold. Write it with built-in leaves "
            "or as a @tscm.node class, or keep the code that builds the model instead of a file."
        )
    cls = type(value)
    name = next((name for name, known in _OTHERS.items() if known is cls), node_name(cls))
    if name not in _OTHERS and name not in NODES:
        raise InputError(
            f"A model file cannot hold a {cls.__name__}. Use a built-in class or a @tscm.node class; "
            "a KDE of its samples can stand in for a noise. Names and levels must be text or numbers."
        )
    arguments = {key: _written(getattr(value, key)) for key in arguments_of(cls)}
    return {name: arguments}


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if name == "array":
        dtype, shape, numbers = content
        if np.dtype(dtype).kind not in "biuf":
            raise InputError(f"It is damaged: {dtype!r:.40} is not a type of number.")
        return np.array(numbers, dtype).reshape(shape)
    if name == "mapping":
        return {_read(key): _read(item) for key, item in content}
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](map(_read, content))
    if (cls := _OTHERS.get(name) or NODES.get(name)) is None:
        raise InputError(f"It holds a {name!r:.80}. If that class is your own, import its module first.")
    return cls(**{key: _read(item) for key, item in content.items()})
