"""All that differs between regression and classification: estimators, answers and scores."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import huber
from sklearn import metrics

from jelm.estimators.named import ESTIMATORS
from jelm.evaluation import POWERS, Report, TaskName, log
from jelm.evaluation.splits import LabelledRows
from jelm.runtime.host import Progress
from jelm.spelling import counted, quoted
from jelm.tabular.cells import Floats

Mask = NDArray[np.bool_]
Scores = dict[str, float]
Headings = Mapping[str, tuple[str, Callable[[float], str]]]  # a score's heading and its format

COVERAGE = 0.9
_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class Answers(NamedTuple):
    """What a model says of some rows."""

    predicted: NDArray[Any]
    probabilities: pd.DataFrame | None = None  # a column for each of the model's classes
    interval: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

    @classmethod
    def of_classes(cls, classes: NDArray[Any], probabilities: NDArray[np.float64]) -> Self:
        """The likeliest class for each row."""
        table = pd.DataFrame(probabilities, columns=_index(classes))
        return cls(classes[probabilities.argmax(axis=1)], table)

    def chance(self, label: Any) -> NDArray[np.float64]:
        assert self.probabilities is not None
        return self.probabilities.to_numpy()[:, self.probabilities.columns.tolist().index(label)]

    def decided(self, label: Any, probability: float) -> Self:
        """Of two classes, predict `label` where it has at least that probability."""
        assert self.probabilities is not None
        classes, reached = self.probabilities.columns, self.chance(label) >= probability
        chosen = classes.tolist().index(label)
        return self._replace(predicted=classes.to_numpy()[np.where(reached, chosen, 1 - chosen)])


def in_units(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


@dataclass(frozen=True)
class Regression:
    fitted_loss: str | None = None  # as `RuleELMRegressor` names it; None for the squared error
    quantile: float = 0.5

    has_classes: ClassVar[bool] = False

    @property
    def power(self) -> float | None:
        """Of the deviance, for a loss that has a log link."""
        return POWERS.get(self.fitted_loss or "")

    @property
    def loss(self) -> str:
        """The score that ranks models; less is better."""
        return next(iter(self.headings))

    @property
    def trivial_name(self) -> str:
        usual = {"quantile": f"{self.quantile:g} quantile", "huber": "median"}
        return f"always the {usual.get(self.fitted_loss or '', 'mean')}"

    @property
    def headings(self) -> Headings:
        share, own = "{:.1%}".format, {}
        if self.power:
            own["deviance"] = f"{str(self.fitted_loss).title()} deviance", in_units
            own["total"] = "predicted / actual", "{:.3f}".format
        elif self.fitted_loss == "quantile":
            own = {"pinball": ("pinball loss", in_units), "below": ("not above it", share)}
        elif self.fitted_loss == "huber":
            own = {"huber": ("Huber loss", in_units)}
        return own | {
            "rmse": ("RMSE", in_units),
            "mae": ("MAE", in_units),
            "r2": ("R²", "{:z.3f}".format),
            "coverage": (f"in {COVERAGE:.0%} interval", share),
            "worst_fifth_coverage": ("in its worst fifth", share),
        }

    def answer(self, model: Any, inputs: pd.DataFrame) -> Answers:
        predicted = np.ravel(model.predict(inputs))
        if not has_intervals(model):
            return Answers(predicted)
        lower, upper = map(np.ravel, model.predict_interval(inputs, coverage=COVERAGE))
        return Answers(predicted, interval=(lower, upper))

    def score(self, answers: Answers, rows: LabelledRows) -> Scores:
        actual, predicted, weight = rows.target.to_numpy(), answers.predicted, rows.sample_weight
        mean, errors = functools.partial(np.average, weights=weight), actual - predicted
        scores: dict[str, Any] = {}
        if self.power:
            positive = np.maximum(predicted, 1e-3 * mean(predicted) + 1e-100)  # a yardstick's 0
            deviance = functools.partial(metrics.mean_tweedie_deviance, power=self.power)
            scores["deviance"] = deviance(actual, positive, sample_weight=weight)
            scores["total"] = mean(predicted) / (mean(actual) or np.nan)
        elif self.fitted_loss == "quantile":
            scores["pinball"] = mean(errors * (self.quantile - (errors < 0)))
            scores["below"] = mean(actual <= predicted)
        elif self.fitted_loss == "huber":  # its threshold must be the same for every model
            spread = np.abs(actual - np.median(actual))
            scores["huber"] = mean(huber(2 * (np.median(spread) or spread.mean()), errors))
        scores["rmse"] = metrics.root_mean_squared_error(actual, predicted, sample_weight=weight)
        scores["mae"] = metrics.mean_absolute_error(actual, predicted, sample_weight=weight)
        r2 = metrics.r2_score(actual, predicted, sample_weight=weight) if np.ptp(actual) else np.nan
        scores["r2"] = r2
        if answers.interval is not None:
            inside = (answers.interval[0] <= actual) & (actual <= answers.interval[1])
            scores["coverage"] = mean(inside)
            scores["worst_fifth_coverage"] = _worst_fifth(inside, predicted, weight)
        return {name: float(value) for name, value in scores.items()}


def _worst_fifth(inside: Mask, predicted: NDArray[Any], weight: Floats) -> float:
    """The least coverage in a fifth of the rows, in order of prediction. Ties stay together."""
    edges = np.quantile(predicted, [0.2, 0.4, 0.6, 0.8], weights=weight, method="inverted_cdf")
    fifth = np.unique_inverse(np.searchsorted(edges, predicted)).inverse_indices
    return float(np.min(np.bincount(fifth, weight * inside) / np.bincount(fifth, weight)))


class Classification:
    headings: ClassVar[Headings] = {
        "accuracy": ("accuracy", "{:.1%}".format),
        "auc": ("AUC", "{:.3f}".format),
        "log_loss": ("log loss", "{:.4f}".format),
        "brier": ("Brier score", "{:.4f}".format),
    }
    loss: ClassVar[str] = "brier"
    trivial_name: ClassVar[str] = "always the commonest class"
    has_classes: ClassVar[bool] = True

    def answer(self, model: Any, inputs: pd.DataFrame) -> Answers:
        return Answers.of_classes(model.classes_, model.predict_proba(inputs))

    def score(self, answers: Answers, rows: LabelledRows) -> Scores:
        assert answers.probabilities is not None
        # A class that the model never saw has a probability of 0.
        classes = _index(answers.probabilities.columns, rows.target)
        chances = answers.probabilities.reindex(columns=classes, fill_value=0.0).to_numpy(float)
        actual, weight = _codes(classes, rows.target), rows.sample_weight
        predicted = _codes(classes, answers.predicted)
        squared = np.sum(chances**2, axis=1) - 2 * chances[np.arange(len(actual)), actual] + 1
        areas = [
            metrics.roc_auc_score(actual == code, chances[:, code], sample_weight=weight)
            for code in (np.unique(actual) if np.ptp(actual) else ())
        ]
        shares, labels = chances / chances.sum(axis=1, keepdims=True), np.arange(len(classes))
        log_loss = metrics.log_loss(actual, shares, sample_weight=weight, labels=labels)
        accuracy, brier = np.average([actual == predicted, squared], 1, weight).tolist()
        auc = float(np.mean(areas)) if areas else np.nan
        return {"accuracy": accuracy, "auc": auc, "log_loss": float(log_loss), "brier": brier}


Task: TypeAlias = Regression | Classification


def task_of(report: Report) -> Task:
    """From a report's `task`, `loss` and `quantile`."""
    if report["task"] == TaskName.CLASSIFICATION:
        return Classification()
    known = (loss := report.get("loss")) in (*POWERS, "quantile", "huber")
    return Regression(loss if known else None, report.get("quantile") or 0.5)


def has_intervals(model: Any) -> bool:
    """Classifiers and yardsticks have none, nor has a model that was simplified without targets."""
    return hasattr(model, "predict_interval") and bool(model._model.intervals)


def is_forecast(rows: LabelledRows, has_classes: bool) -> bool:
    """Whether a quantity is predicted from a time column that was not dropped."""
    return not has_classes and rows.time is not None and rows.time.name in rows.inputs


def fit_method(
    method: str, rows: LabelledRows, has_classes: bool, advance: Progress, **settings: Any
) -> Any:
    if rows.time is not None and is_forecast(rows, has_classes):
        settings["time"] = rows.time.name
    model = ESTIMATORS[method][has_classes](**settings)
    return model.fit(rows.inputs, rows.target, rows.weight, groups=rows.group, progress=advance)


def class_scores(predicted: NDArray[Any], rows: LabelledRows, known: Any) -> list[Report]:
    """Precision and recall for each `known` class, and for any other that the rows hold."""
    classes = _index(known, rows.target)
    actual, guessed = _codes(classes, rows.target), _codes(classes, predicted)
    weight = rows.sample_weight
    return [
        {"label": label, "rows": int(np.sum(actual == code))}
        | _precision_and_recall(actual == code, guessed == code, weight)
        for code, label in enumerate(classes)
    ]


def rarer_class(rows: LabelledRows, classes: Any) -> Any:
    """Of two classes, the one with fewer rows; in a tie, the second."""
    return min(reversed(_index(classes)), key=lambda label: (rows.target == label).sum())


def threshold_scores(answers: Answers, rows: LabelledRows, label: Any, own: float) -> list[Report]:
    """What follows from predicting `label` from several probabilities up, and the user's `own`."""
    is_member, table = _codes(_index([label]), rows.target) == 0, []
    for threshold in sorted({*_THRESHOLDS, own}):
        flagged = answers.chance(label) >= threshold
        counts = {"label": label, "probability": threshold, "flagged": int(flagged.sum())}
        table.append(counts | _precision_and_recall(is_member, flagged, rows.sample_weight))
    return table


def _precision_and_recall(is_member: Mask, flagged: Mask, weight: Floats) -> Scores:
    """Each is NaN if it would be a share of no rows."""
    right, guessed, due = (weight[r].sum() for r in (is_member & flagged, flagged, is_member))
    precision, recall = (float(right / (total or np.nan)) for total in (guessed, due))
    return {"precision": precision, "recall": recall}


def warn_of_unknown_classes(rows: LabelledRows, known: NDArray[Any]) -> None:
    if len(unknown := rows.target[_codes(_index(known), rows.target) < 0]):
        log.warning(
            f"the scores count as mistakes {counted(len(unknown), 'row')} of a class that was not "
            f"among the rows fitted, such as {quoted(unknown.iloc[0])} in row {unknown.index[0]}"
        )


def _index(*labels: Any) -> pd.Index:
    """The distinct labels in order, as Python objects: scikit-learn refuses a mix of types."""
    distinct = (label for some in labels for label in pd.Series(some).unique().tolist())
    return pd.Index(list(dict.fromkeys(distinct)), dtype=object)  # type: ignore[no-any-return]


def _codes(classes: pd.Index, labels: Any) -> NDArray[np.intp]:
    return classes.get_indexer(pd.Index(np.asarray(labels, object), dtype=object))
