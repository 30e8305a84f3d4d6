"""The time to predict one row of an array, beside CatBoost's."""

import timeit
from functools import partial

from experiments.bench.measure import Figures
from experiments.datasets import split
from experiments.methods import OURS

CALLS = 200


def run() -> Figures:
    from catboost import CatBoostRegressor

    rows = split("boston", 0)
    x, row = rows.x_train.to_numpy(), rows.x_test.to_numpy()[:1]
    models = {name: learner.regressor(0) for name, learner in OURS.items()}
    models["catboost"] = CatBoostRegressor(verbose=0, allow_writing_files=False)
    figures = {}
    for name, model in models.items():
        predict = partial(model.fit(x, rows.y_train).predict, row)
        best = min(timeit.repeat(predict, number=CALLS, repeat=7))
        figures[f"{name}_microseconds"] = 1e6 * best / CALLS
    return figures
