"""All that differs between regression and classification: estimators, yardsticks and scores."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jelm.cli.options import Method, TaskName
from jelm.estimators import ESTIMATORS

Rows = NDArray[np.intp]
Scores = dict[str, float]
Headings = Mapping[str, tuple[str, Callable[[float], str]]]  # a score's heading and its format

FOLDS = 5
COVERAGE = 0.9
_MOST_CATEGORIES = 100


def in_units(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


class Task(Protocol):
    headings: ClassVar[Headings]
    loss: ClassVar[str]  # the score that ranks models; less is better
    trivial_name: ClassVar[str]

    def estimator(self, method: Method, seed: int) -> Any: ...
    def yardsticks(self) -> dict[str, Any]: ...
    def strata(self, target: pd.Series) -> NDArray[np.intp]: ...
    def score(self, model: Any, inputs: pd.DataFrame, target: pd.Series) -> Scores: ...


class Regression:
    headings: ClassVar[Headings] = {
        "rmse": ("RMSE", in_units),
        "mae": ("MAE", in_units),
        "r2": ("R²", "{:.3f}".format),
        "coverage": (f"in {COVERAGE:.0%} interval", "{:.1%}".format),
    }
    loss: ClassVar[str] = "rmse"
    trivial_name: ClassVar[str] = "always the mean"

    def estimator(self, method: Method, seed: int) -> Any:
        return ESTIMATORS[method][0](random_state=seed)

    def yardsticks(self) -> dict[str, Any]:
        return {"linear": _linear(RidgeCV(np.logspace(-3, 4, 8))), "trivial": DummyRegressor()}

    def strata(self, target: pd.Series) -> NDArray[np.intp]:
        return np.zeros(len(target), np.intp)

    def score(self, model: Any, inputs: pd.DataFrame, target: pd.Series) -> Scores:
        predicted = model.predict(inputs)
        scores = {
            "rmse": root_mean_squared_error(target, predicted),
            "mae": mean_absolute_error(target, predicted),
            "r2": r2_score(target, predicted, force_finite=False) if np.ptp(target) else np.nan,
        }
        if hasattr(model, "predict_interval"):
            lower, upper = model.predict_interval(inputs, coverage=COVERAGE)
            scores["coverage"] = np.mean((lower <= target) & (target <= upper))
        return {name: float(value) for name, value in scores.items()}


class Classification:
    headings: ClassVar[Headings] = {
        "accuracy": ("accuracy", "{:.1%}".format),
        "brier": ("Brier score", "{:.4f}".format),
    }
    loss: ClassVar[str] = "brier"
    trivial_name: ClassVar[str] = "always the commonest class"

    def estimator(self, method: Method, seed: int) -> Any:
        return ESTIMATORS[method][1](random_state=seed)

    def yardsticks(self) -> dict[str, Any]:
        return {"linear": _linear(LogisticRegression(max_iter=300)), "trivial": DummyClassifier()}

    def strata(self, target: pd.Series) -> NDArray[np.intp]:
        return pd.factorize(target)[0]

    def score(self, model: Any, inputs: pd.DataFrame, target: pd.Series) -> Scores:
        probabilities = model.predict_proba(inputs)
        actual = pd.Index(model.classes_).get_indexer(pd.Index(target))
        given_to_truth = probabilities[np.arange(len(actual)), actual]
        return {
            "accuracy": float(np.mean(model.predict(inputs) == target.to_numpy())),
            "brier": float(np.mean(np.sum(probabilities**2, axis=1) - 2 * given_to_truth + 1)),
        }


TASKS: dict[TaskName, Task] = {
    TaskName.REGRESSION: Regression(),
    TaskName.CLASSIFICATION: Classification(),
}


def folds(strata: NDArray[np.intp], seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Training and held-out rows. The only row of its class is never held out."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    dealt = dealt[np.bincount(strata)[strata[dealt]] > 1]
    for fold in range(FOLDS):
        held_out = np.zeros(len(strata), bool)
        held_out[dealt[fold::FOLDS]] = True
        yield np.flatnonzero(~held_out), np.flatnonzero(held_out)


def fit_yardstick(model: Any, inputs: pd.DataFrame, target: pd.Series) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(inputs, target)


def score_cells(task: Task, scores: Mapping[str, float]) -> list[str]:
    """A table's cells for `scores`, blank where a model has none."""
    return [
        layout(scores[name]) if np.isfinite(scores.get(name, np.nan)) else ""
        for name, (_, layout) in task.headings.items()
    ]


def _linear(model: Any) -> Any:
    """`model` behind the preparation that a careful user would give it."""
    numbers = make_pipeline(
        FunctionTransformer(_as_floats),
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    text = make_pipeline(
        FunctionTransformer(lambda frame: frame.astype(object).fillna("")),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES),
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (text, make_column_selector(dtype_include="category")),
        sparse_threshold=0,
    )
    return make_pipeline(columns, model)


def _as_floats(frame: pd.DataFrame) -> NDArray[np.float64]:
    columns = (
        (column - pd.Timestamp(0, unit="s")).dt.total_seconds()
        if column.dtype.kind == "M"
        else column
        for _, column in frame.items()
    )
    return np.column_stack([column.to_numpy(float, na_value=np.nan) for column in columns])
