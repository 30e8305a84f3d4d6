"""The wait for a first fit and prediction in a new process, beside CatBoost's on the same table."""

import importlib
import os
import tempfile

import jax

from experiments.bench.measure import Figures, isolated, seconds
from experiments.datasets import split
from experiments.methods import METHODS, OURS, evaluate

CASES = {
    "energy": (*OURS, "catboost"),
    "diamonds": ("pool-elm", "rule-elm", "dt-elm", "catboost"),
}


def run() -> Figures:
    figures = {}
    for name, methods in CASES.items():
        for method in methods:
            with tempfile.TemporaryDirectory() as cache:
                for state in ("empty", "filled") if method in OURS else ("empty",):
                    figures[f"{name}_{method}_{state}"] = isolated(_first, method, name, cache)
    return figures


def _first(method: str, name: str, cache: str) -> float:
    """Imports are left out. The cache is set up as the estimators would, but in `cache`."""
    jax.config.update("jax_enable_compilation_cache", True)
    os.environ["XDG_CACHE_HOME"] = cache
    learner, rows = METHODS[method], split(name, 0)
    learner.build(rows.classify, 0)
    if learner.package:
        importlib.import_module(learner.package)
    return seconds(evaluate, learner, rows, 0)
