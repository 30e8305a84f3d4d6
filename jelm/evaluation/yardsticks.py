"""The simple models that a method has to beat: a linear one, a constant and the last cycle."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LogisticRegression, RidgeCV, TweedieRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jelm.evaluation.scores import Classification, Task, is_forecast
from jelm.evaluation.splits import LabelledRows
from jelm.tabular.numbers import PERIODS
from jelm.training.linear import find_series

Yardstick = Callable[[LabelledRows, Task], Any]

_MOST_CATEGORIES = 100
_USUAL_CYCLES = (4, 7, 12, 24, 52, 168, 365)  # in steps of a time column that holds numbers


def fit_trivial(rows: LabelledRows, task: Task) -> Any:
    model = DummyClassifier() if isinstance(task, Classification) else DummyRegressor()
    if not isinstance(task, Classification) and task.fitted_loss in ("quantile", "huber"):
        model = DummyRegressor(strategy="quantile", quantile=task.quantile)
    return model.fit(rows.inputs, rows.target, rows.sample_weight)


def fit_linear(rows: LabelledRows, task: Task) -> Any:
    """Under the task's loss. A quantile is least squares plus that quantile of its errors."""
    model, weight = RidgeCV(np.logspace(-3, 4, 8)), rows.sample_weight
    if isinstance(task, Classification):
        model = LogisticRegression(max_iter=300)
    elif task.power:
        ridge = 10 * np.average(rows.target, weights=weight) ** (2 - task.power) / len(rows)
        model = TweedieRegressor(power=task.power, link="log", alpha=ridge, max_iter=300)
    elif task.fitted_loss == "huber":
        model = HuberRegressor(max_iter=300)
    pipeline = Pipeline([("columns", _preparation()), ("model", model)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline.fit(rows.inputs, rows.target, model__sample_weight=weight)
    if task.loss == "pinball":
        errors = replace(rows, target=rows.target - pipeline.predict(rows.inputs))
        model.intercept_ += fit_trivial(errors, task).constant_.item()
    return pipeline


class Seasonal:
    """`LastCycle` for each series in a table, and of all the rows for a series that is new."""

    def __init__(self, rows: LabelledRows, task: Task) -> None:
        assert rows.time is not None
        labels = rows.inputs.select_dtypes("category")
        time, codes = as_floats(rows.time.to_frame())[:, 0], [labels[n].cat.codes for n in labels]
        found = find_series(time, list(map(np.asarray, codes)), rows.target.to_numpy())
        self.column, self.pooled = None if found is None else labels.columns[found], LastCycle(rows)
        self.own = {k: LastCycle(rows.take(some)) for k, some in self._series(rows.inputs).items()}

    def predict(self, inputs: pd.DataFrame) -> NDArray[np.float64]:
        predicted = self.pooled.predict(inputs).copy()
        for label, some in self._series(inputs).items():
            predicted[some] = self.own.get(label, self.pooled).predict(inputs.iloc[some])
        return predicted

    def _series(self, inputs: pd.DataFrame) -> dict[Any, Any]:
        return {} if self.column is None else inputs.groupby(self.column, observed=True).indices


class LastCycle:
    """The seasonal naive forecast: the mean target at the same point of the last known cycle.

    Of the usual cycles that the rows span, it takes the one that repeats most closely.
    """

    def __init__(self, rows: LabelledRows) -> None:
        assert rows.time is not None
        self.column, time = rows.time.name, as_floats(rows.time.to_frame())[:, 0]
        weight = pd.Series(1.0 if rows.weight is None else rows.sample_weight, rows.target.index)
        self.means = (weight * rows.target).groupby(time).sum() / weight.groupby(time).sum()
        times = self.means.index.to_numpy()
        self.step = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
        dated = rows.time.dtype.kind == "M"
        usual = PERIODS.values() if dated else self.step * np.array(_USUAL_CYCLES)
        spanned = [period for period in usual if 1.5 * self.step < period < np.ptp(times)]
        self.period = min(spanned, key=self._change, default=self.step)

    def predict(self, inputs: pd.DataFrame) -> NDArray[np.float64]:
        time = as_floats(inputs[[self.column]])[:, 0]
        cycles = np.ceil((time - self.means.index[-1] - self.step / 2) / self.period)
        return self._near(time - np.maximum(cycles, 1) * self.period)

    def _change(self, period: float) -> float:
        later = self.means[self.means.index >= self.means.index[0] + period]
        return float(np.mean((later - self._near(later.index.to_numpy() - period)) ** 2))

    def _near(self, time: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.means.reindex(time, method="nearest").to_numpy(np.float64)


YARDSTICKS: dict[str, Yardstick] = {"linear": fit_linear, "trivial": fit_trivial}


def yardsticks_for(rows: LabelledRows, has_classes: bool) -> dict[str, Yardstick]:
    return ({"seasonal": Seasonal} if is_forecast(rows, has_classes) else {}) | YARDSTICKS


def _preparation() -> Any:
    """What a careful user would do to the columns for a linear model."""
    numbers = make_pipeline(
        FunctionTransformer(as_floats),
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    text = make_pipeline(
        FunctionTransformer(lambda frame: frame.astype(object).fillna("")),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES),
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (text, make_column_selector(dtype_include="category")),
        sparse_threshold=0,
    )


def as_floats(frame: pd.DataFrame) -> NDArray[np.float64]:
    columns = (
        (column - pd.Timestamp(0, unit="s", tz=column.dt.tz)).dt.total_seconds()
        if column.dtype.kind == "M"
        else column
        for _, column in frame.items()
    )
    return np.column_stack([column.to_numpy(float, na_value=np.nan) for column in columns])
