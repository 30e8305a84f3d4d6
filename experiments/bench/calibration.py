"""How honest each method's intervals and probabilities are, on the development sets."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from experiments.datasets import DEV, Split, load, splits
from experiments.methods import OURS

COVERAGE = 0.9
LARGE = 1000  # rows in a set


def run(methods: Sequence[str] = tuple(OURS), sets: Sequence[str] = tuple(DEV)) -> dict[str, float]:
    """Per set: coverage in percent, or the Brier score over logistic regression's."""
    figures = {}
    classified = [name for name in sets if DEV[name].classify]
    peer = {name: _mean(_brier, name, _logistic_regression) for name in classified}
    for method in methods:
        learner = OURS[method]
        for name in sets:
            if name in classified:
                figure = _mean(_brier, name, learner.classifier) / peer[name]
                figures[f"{method}_brier_ratio_{name}"] = figure
            else:
                figures[f"{method}_coverage_{name}"] = _mean(_coverage, name, learner.regressor)
    return figures


def _mean(score: Callable[[Any, Split], float], name: str, build: Callable[[int], Any]) -> float:
    """Over 2 splits of a large set, or 5 of a small one."""
    scores = []
    for seed, split in enumerate(splits(name, 2 if len(load(name)[1]) >= LARGE else 5)):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            scores.append(score(build(seed).fit(split.x_train, split.y_train), split))
    return float(np.mean(scores))


def _coverage(model: Any, split: Split) -> float:
    lower, upper = model.predict_interval(split.x_test, COVERAGE)
    return float(100 * np.mean((lower <= split.y_test) & (split.y_test <= upper)))


def _brier(model: Any, split: Split) -> float:
    truth = split.y_test[:, None] == model.classes_
    return float(np.mean((model.predict_proba(split.x_test) - truth) ** 2))


def _logistic_regression(seed: int) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))
