"""The wait for a first fit, and for one row's prediction."""

import timeit

import jax
import numpy as np

import jelm
from experiments.bench.measure import Figures, isolated, seconds
from experiments.datasets import split
from experiments.methods import OURS

PROCESSES = 3


def run() -> Figures:
    first, warm = np.median([isolated(_first_and_warm) for _ in range(PROCESSES)], axis=0).tolist()
    figures = {"first_seconds": first, "warm_seconds": warm, "extra_seconds": first - warm}
    return figures | _one_row()


def _first_and_warm() -> tuple[float, float]:
    jax.config.update("jax_enable_compilation_cache", False)
    rows, model = split("boston", 0), jelm.DTELMRegressor()
    first, warm = (seconds(model.fit, rows.x_train, rows.y_train) for _ in range(2))
    return first, warm


def _one_row() -> Figures:
    from catboost import CatBoostRegressor

    rows = split("boston", 0)
    x, row = rows.x_train.to_numpy(), rows.x_test.to_numpy()[:1]
    models = {name: learner.regressor(0) for name, learner in OURS.items()}
    models["catboost"] = CatBoostRegressor(verbose=0, allow_writing_files=False)
    figures = {}
    for name, model in models.items():
        predict = model.fit(x, rows.y_train).predict
        best = min(timeit.repeat(lambda: predict(row), number=200, repeat=7))  # noqa: B023
        figures[f"one_row_{name}_microseconds"] = 1e6 * best / 200
    peer = figures["one_row_catboost_microseconds"]
    return figures | {
        f"one_row_{name}_ratio": figures[f"one_row_{name}_microseconds"] / peer for name in OURS
    }
