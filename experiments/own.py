"""A user's own tables and methods, named on the command line."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

import jelm
from experiments import datasets
from experiments.errors import StudyError
from experiments.methods import METHODS
from third_party_baselines import Learner
from third_party_baselines.preparation import on_numbers

_KINDS = ("Regressor", "Classifier")


def is_table(text: str) -> bool:
    return "." in text or "/" in text


def is_method(text: str) -> bool:
    return ":" in text


def add_table(text: str) -> str:
    """`FILE` or `FILE:TARGET`. Gives the table's name."""
    file, colon, target = text.rpartition(":")
    if not colon or Path(text).expanduser().exists():
        return datasets.add_file(Path(text).expanduser())
    return datasets.add_file(Path(file).expanduser(), target)


def add_method(text: str) -> str:
    """`MODULE:NAME` or `FILE.py:NAME`. Gives the method's name.

    The name ends in a hash of the module, so saved results are never taken for edited code's.
    """
    where, _, attribute = text.rpartition(":")
    module = _imported(where)
    pair = [getattr(module, attribute + kind, None) for kind in _KINDS]
    if hasattr(module, attribute):
        regressor, classifier = _estimators(text, getattr(module, attribute))
    elif any(pair):
        regressor, classifier = (part and part() for part in pair)
    else:
        raise StudyError(f"--methods {text}: {where} has nothing named {attribute!r}.")
    file = getattr(module, "__file__", None)
    source = Path(file).read_bytes() if file else b""
    name = f"{module.__name__}.{attribute}-{hashlib.sha256(source).hexdigest()[:6]}"
    METHODS[name] = Learner(
        label=f"{module.__name__}:{attribute}",
        setup=f"Your own, from `{where}`.",
        regressor=partial(_seeded, regressor, f"{text} has no regressor"),
        classifier=partial(_seeded, classifier, f"{text} has no classifier"),
    )
    return name


def _imported(where: str) -> Any:
    if where.endswith(".py"):
        path = Path(where).expanduser().resolve()
        if not path.is_file():
            raise StudyError(f"--methods: {where} does not exist.")
        sys.path.insert(0, str(path.parent))
        where = path.stem
    return _or_refuse(partial(importlib.import_module, where), f"could not import {where!r}")


def _estimators(text: str, value: Any) -> tuple[Any, Any]:
    """A regressor and a classifier, either of which may be None."""
    if inspect.isclass(value) or (callable(value) and not hasattr(value, "fit")):
        value = _or_refuse(value, f"could not call {text} with no arguments")
    if hasattr(value, "solve"):
        return jelm.Regressor(method=value), jelm.Classifier(method=value)
    if hasattr(value, "__sklearn_tags__") and (is_regressor(value) or is_classifier(value)):
        prepares = isinstance(value, Pipeline) or type(value).__module__.startswith("jelm.")
        value = value if prepares else on_numbers(value)
        return (value, None) if is_regressor(value) else (None, value)
    raise StudyError(
        f"--methods {text} is of type {type(value).__name__}. It must be a method such as "
        "jelm.dt_elm(), a scikit-learn estimator, or a function that returns one."
    )


def _or_refuse(call: Callable[[], Any], failure: str) -> Any:
    try:
        return call()
    except Exception as error:  # the user's code may raise anything
        raise StudyError(f"--methods: {failure}: {type(error).__name__}: {error}") from error


def _seeded(estimator: Any, absent: str, seed: int) -> Any:
    if estimator is None:
        raise StudyError(absent)
    seeds = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    return clone(estimator).set_params(**dict.fromkeys(seeds, seed))
