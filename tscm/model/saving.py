"""Model files: gzipped JSON that names each class and its constructor's arguments. Nothing in one is run."""

import base64
import gzip
import inspect
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import numpyro.distributions as dist

from tscm._util.errors import InputError, about
from tscm._util.files import replacing
from tscm.data.columns import Column, Copy, HoleRule, Source
from tscm.model.assembly import column_of
from tscm.model.distributions.kde import KDE
from tscm.model.mechanisms import (  # noqa: F401  (a file knows their classes by name)
    atoms,
    categorical,
    conditional,
    deterministic,
    limited,
    recorded,
    reshaped,
    warped,
)
from tscm.model.network import Network
from tscm.model.parts import combined, forest, smooth  # noqa: F401
from tscm.model.parts.leaves import Function
from tscm.model.parts.nodes import NODES, arguments_of, node_name
from tscm.model.parts.stacks import Stack

Model = TypeVar("Model", bound=Network)

FORMAT = "tscm-model"
VERSION = 2
MAX_BYTES = 2**28  # of JSON, before compression
MAX_VARIABLES = 5000
_PACKED_SIZE = 1024  # numbers in an array. Fewer are left for people to read

_NOISES = """AsymmetricLaplace BernoulliLogits BernoulliProbs Beta BetaBinomial BinomialLogits BinomialProbs
    CategoricalLogits CategoricalProbs Cauchy Chi2 DiscreteUniform Exponential Gamma GammaPoisson
    GeometricLogits GeometricProbs Gompertz Gumbel HalfCauchy HalfNormal InverseGamma Kumaraswamy Laplace
    LeftTruncatedDistribution Levy LogNormal LogUniform Logistic MixtureGeneral MixtureSameFamily
    NegativeBinomial2 NegativeBinomialLogits NegativeBinomialProbs Normal Pareto Poisson
    RightTruncatedDistribution SoftLaplace StudentT TwoSidedTruncatedDistribution Uniform VonMises Weibull
    ZeroInflatedPoisson Bernoulli BetaNegativeBinomial BetaProportion Binomial Dagum Geometric HurdleGamma
    HurdleLogNormal HurdleNegativeBinomial2 HurdlePoisson NegativeBinomial TruncatedCauchy TruncatedGamma
    TruncatedNormal ZeroInflatedNegativeBinomial2 ZeroInflatedLogits ZeroInflatedProbs"""
_FAMILIES = {f"numpyro.{name}": getattr(dist, name) for name in _NOISES.split() if hasattr(dist, name)}
_OTHERS: dict[str, Any] = {cls.__name__: cls for cls in (Column, Copy, HoleRule, Source, KDE)} | _FAMILIES
_LISTS = "edges", "uncertain", "confounded", "latent"  # the model's attributes beside its variables
_DAMAGE = ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
_COLLECTIONS = {"list": list, "tuple": tuple, "set": frozenset}


def write(model: Network, path: str | PathLike[str]) -> None:
    variables = []
    for column in model.columns:
        with about(column.name):
            variables.append({"column": _written(column), "mechanism": _written(model[column.name])})
    lists = {key: _written(getattr(model, key)) for key in _LISTS}
    text = json.dumps({"format": FORMAT, "version": VERSION, "variables": variables, **lists}).encode()
    if len(text) > MAX_BYTES or len(variables) > MAX_VARIABLES:
        raise InputError(f"This model is too large to save. {_limits()}")
    with replacing(path) as temporary:
        Path(temporary).write_bytes(gzip.compress(text, 1, mtime=0))


def read(path: str | PathLike[str], kind: type[Model]) -> Model:
    """The model in a file, built as a `kind`."""
    name, document = repr(str(path)), _document(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a tscm model file.")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise InputError(
            f"{name} has model format {version!r:.20}, and this tscm reads 1 to {VERSION}. Upgrade tscm."
        )
    try:
        if len(document["variables"]) > MAX_VARIABLES:
            raise InputError(_limits())
        columns = [_read(variable["column"]) for variable in document["variables"]]
        parts = [_read(variable["mechanism"]) for variable in document["variables"]]
        mechanisms = {column.name: part for column, part in zip(columns, parts, strict=True)}
        if version == 1:
            document = {"confounded": {"tuple": []}, "latent": {"tuple": []}} | document
            columns = [_with_bounds(column, mechanisms[column.name]) for column in columns]
        lists = {key: _read(document[key]) for key in _LISTS}
        return kind(mechanisms, columns=columns, graph=lists.pop("edges"), **lists)
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, InputError) else f"It is damaged ({error!r:.200})."
        raise InputError(f"Cannot load the model in {name}. {cause}") from error


def _with_bounds(column: Column, mechanism: Any) -> Column:
    """Format 1 left a variable's bounds to its mechanism."""
    return replace(column, bounds=column_of(column.name, mechanism).bounds)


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
        return _written_array(np.asarray(value))
    if isinstance(value, Mapping):
        return {"mapping": [[_written(key), _written(item)] for key, item in value.items()]}
    if isinstance(value, set | frozenset):
        return {"set": [_written(item) for item in sorted(value, key=repr)]}
    if isinstance(value, list | tuple | Stack):
        return {"tuple" if isinstance(value, tuple) else "list": [_written(item) for item in value]}
    if callable(value) and not isinstance(value, dist.Distribution) and (family := _name_of(value)):
        return {"family": family}
    if isinstance(value, Function) or inspect.isroutine(value):
        raise InputError(
            f"{value} is a Python function, which a model file cannot hold. Write it with built-in leaves "
            "or as a @tscm.node class, or keep the code that builds the model instead of a file."
        )
    cls = type(value)
    if (name := _name_of(cls)) is None:
        raise InputError(
            f"A model file cannot hold a {cls.__name__}. Use a built-in class or a @tscm.node class; "
            "a KDE of its samples can stand in for a noise. Names and levels must be text or numbers."
        )
    return {name: {key: _written(argument) for key, argument in _arguments(value).items()}}


def _written_array(array: np.ndarray) -> dict[str, Any]:
    """Its numbers as text, or as bytes if there are many and 32 bits hold them, as in a forest."""
    if array.size >= _PACKED_SIZE and array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            short = array.astype("<f4")
        if np.array_equal(short, array):
            return {"packed": [array.dtype.name, array.shape, base64.b64encode(short.tobytes()).decode()]}
    return {"array": [array.dtype.name, array.shape, array.ravel().tolist()]}


def _arguments(value: Any) -> dict[str, Any]:
    """What builds a part again: its own `arguments()`, or else the attributes that its constructor names."""
    if hasattr(value, "arguments"):
        return value.arguments()
    names = arguments_of(type(value))
    if absent := [name for name in names if not hasattr(value, name)]:
        raise InputError(
            f"{type(value).__name__} cannot be saved, as it does not keep its argument {absent[0]!r} as an "
            "attribute of that name. Keep it, or give the class a method `arguments()` that returns them all."
        )
    return {name: getattr(value, name) for name in names}


def _known() -> dict[str, Any]:
    """What a file may name: built-in classes, and the nodes and distributions that users have imported."""
    own = (
        cls for cls in _subclasses(dist.Distribution) if not cls.__module__.startswith(("numpyro.", "tscm."))
    )
    return {node_name(cls): cls for cls in own} | NODES | _OTHERS


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _name_of(maker: Any) -> str | None:
    """The name in a file of a class, or of one of NumPyro's functions that make a distribution."""
    if listed := [name for name, known in _OTHERS.items() if known is maker]:
        return listed[0]
    if isinstance(maker, type) and (node_name(maker) in NODES or node_name(maker) in _known()):
        return node_name(maker)
    return None


def _named(name: str) -> Any:
    if (maker := _OTHERS.get(name) or NODES.get(name) or _known().get(name)) is None:
        raise InputError(f"It holds a {name!r:.80}. If that class is your own, import its module first.")
    return maker


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if name in ("array", "packed"):
        dtype, shape, numbers = content
        if name == "packed":
            numbers = np.frombuffer(base64.b64decode(numbers), "<f4")
        if np.dtype(dtype).kind not in "biuf":
            raise InputError(f"It is damaged: {dtype!r:.40} is not a type of number.")
        return np.array(numbers, dtype).reshape(shape)
    if name == "mapping":
        return {_read(key): _read(item) for key, item in content}
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](map(_read, content))
    if name == "family":
        return _named(content)
    return _named(name)(**{key: _read(item) for key, item in content.items()})
