"""The simple models that a method has to beat: a linear one, a constant and the last cycle."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jelm.evaluation.scores import is_forecast
from jelm.evaluation.splits import LabelledRows
from jelm.tabular.dates import PERIODS

Yardstick = Callable[[LabelledRows, bool], Any]

_MOST_CATEGORIES = 100
_USUAL_CYCLES = (4, 7, 12, 24, 52, 168, 365)  # in steps of a time column that holds numbers


def fit_trivial(rows: LabelledRows, has_classes: bool) -> Any:
    model = DummyClassifier() if has_classes else DummyRegressor()
    return model.fit(rows.inputs, rows.target, rows.sample_weight)


def fit_linear(rows: LabelledRows, has_classes: bool) -> Any:
    model = LogisticRegression(max_iter=300) if has_classes else RidgeCV(np.logspace(-3, 4, 8))
    pipeline = Pipeline([("columns", _preparation()), ("model", model)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return pipeline.fit(rows.inputs, rows.target, model__sample_weight=rows.sample_weight)


class LastCycle:
    """The seasonal naive forecast: the mean target at the same point of the last known cycle.

    Of the usual cycles that the rows span, it takes the one that repeats most closely.
    """

    def __init__(self, rows: LabelledRows, has_classes: bool) -> None:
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
    return ({"seasonal": LastCycle} if is_forecast(rows, has_classes) else {}) | YARDSTICKS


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
