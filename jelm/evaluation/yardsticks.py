"""The simple models that a method has to beat, and what is said of a model that falls short.

They are a linear one, a constant and the last cycle.
"""

import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LogisticRegression, RidgeCV, TweedieRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jelm.evaluation import Report
from jelm.evaluation.scores import COVERAGE, Answers, Classification, Scores, Task, is_forecast
from jelm.evaluation.splits import LabelledRows
from jelm.spelling import quoted
from jelm.tabular.numbers import PERIODS
from jelm.training.linear import find_series

Yardstick = Callable[[LabelledRows, Task], Any]

ByModel = Mapping[str, Scores]
_MOST_CATEGORIES = 100
_USUAL_CYCLES = (4, 7, 12, 24, 52, 168, 365)  # in steps of a time column that holds numbers

_POOR_RECALL = 0.5
_POOR_COVERAGE = 0.85
_CHANCE = 0.02  # of so few rows inside intervals that are wide enough
_TIE = 1e-3  # of the loss: a model that predicts the mean differs from it only by rounding


def fit_trivial(rows: LabelledRows, task: Task) -> Any:
    model = DummyClassifier() if isinstance(task, Classification) else DummyRegressor()
    weight = None if rows.weight is None else rows.sample_weight  # None interpolates a quantile
    if not isinstance(task, Classification) and task.fitted_loss in ("quantile", "huber"):
        model = DummyRegressor(strategy="quantile", quantile=task.quantile)
    return model.fit(rows.inputs, rows.target, weight)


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
        time, codes = as_floats(rows.time), [labels[n].cat.codes for n in labels]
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
        self.column, time = rows.time.name, as_floats(rows.time)
        weight = pd.Series(rows.sample_weight, rows.target.index)
        self.means = (weight * rows.target).groupby(time).sum() / weight.groupby(time).sum()
        times = self.means.index.to_numpy()
        self.step = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
        dated = rows.time.dtype.kind == "M"
        usual = PERIODS.values() if dated else self.step * np.array(_USUAL_CYCLES)
        spanned = [period for period in usual if 1.5 * self.step < period < np.ptp(times)]
        self.period = min(spanned, key=self._change, default=self.step)

    def predict(self, inputs: pd.DataFrame) -> NDArray[np.float64]:
        time = as_floats(inputs[self.column])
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


def yardstick_name(task: Task, key: str) -> str:
    names = {"linear": "linear model", "seasonal": "the same as one cycle ago"}
    return (names | {"trivial": task.trivial_name}).get(key, key)


def _preparation() -> Any:
    """What a careful user would do to the columns for a linear model."""
    numbers = make_pipeline(
        FunctionTransformer(lambda frame: frame.apply(as_floats).to_numpy()),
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


def as_floats(column: pd.Series) -> NDArray[np.float64]:
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, unit="s", tz=column.dt.tz)).dt.total_seconds()
    return column.to_numpy(np.float64, na_value=np.nan)


def unbeaten(task: Task, scores: ByModel, by: str = "model") -> list[str]:
    """The others that do as well as `scores[by]`."""
    least = scores[by][task.loss] * (1 + _TIE)
    return [name for name in scores if name != by and not least < scores[name][task.loss]]


def shortfalls(
    task: Task, scores: ByModel, subject: str, suggest_pool: bool, by_accuracy: bool = True
) -> list[str]:
    """A sentence on each way in which `subject` fails to beat a yardstick."""
    model, trivial, lost = scores["model"], scores["trivial"], unbeaten(task, scores)

    def figures(score: str, yardstick: str) -> str:
        heading, layout = task.headings[score]
        return f"{heading} {layout(model[score])} against {layout(scores[yardstick][score])}"

    found = []
    if lost:
        worst = "trivial" if "trivial" in lost else min(lost, key=lambda n: scores[n][task.loss])
        name = "a linear model" if worst == "linear" else f"'{yardstick_name(task, worst)}'"
        found.append(f"{subject} does no better than {name} ({figures(task.loss, worst)})")
    is_less_accurate = task.has_classes and model["accuracy"] <= trivial["accuracy"]
    if by_accuracy and is_less_accurate and "trivial" not in lost:
        found.append(
            f"{subject} is right no more often than '{task.trivial_name}' "
            f"({figures('accuracy', 'trivial')}), though its probabilities are better"
        )
    if found and suggest_pool and task.loss in ("rmse", "brier"):  # it has no other loss
        no_signal = "linear" in scores and "trivial" in unbeaten(task, scores, "linear")
        found[0] += (
            ". The inputs may say little, but --method pool-elm tries more kinds of pattern"
            if no_signal and "trivial" in lost
            else ". --method pool-elm is likely to do better"
        )
    return found


def narrow_intervals(answers: Answers, rows: LabelledRows, which: str) -> list[str]:
    """A sentence if the intervals miss clearly more of `which` rows than they promise."""
    if answers.interval is None:
        return []
    (lower, upper), actual, weight = answers.interval, rows.target.to_numpy(), rows.sample_weight
    covered = np.average((lower <= actual) & (actual <= upper), weights=weight)
    count = round(weight.sum() ** 2 / np.sum(weight**2))
    if covered >= _POOR_COVERAGE or binom.cdf(round(covered * count), count, COVERAGE) > _CHANCE:
        return []
    reach = np.where(actual > answers.predicted, upper, lower) - answers.predicted
    ratios = np.abs(actual - answers.predicted) / np.maximum(np.abs(reach), 1e-100)
    factor = np.quantile(ratios, COVERAGE, weights=weight, method="inverted_cdf")
    return [
        f"the {COVERAGE:.0%} intervals are too narrow: they hold only {covered:.0%} of {which}, "
        f"and would have to be {factor:,.1f} times as wide. Expect the same of new rows"
    ]


def missed_class(by_class: Sequence[Report]) -> list[str]:
    """A sentence on the rarer of two classes, if most of its rows are missed."""
    rare = min(by_class, key=lambda scores: scores["rows"])
    if len(by_class) != 2 or not rare["recall"] < _POOR_RECALL:
        return []
    flag = shlex.quote(f"{rare['label']}=0.2")
    return [
        f"the model finds {rare['recall']:.0%} of the rows of {quoted(rare['label'])}. To find "
        f"more, with more false alarms, give predict or score a threshold: --threshold {flag}"
    ]
