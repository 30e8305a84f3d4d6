"""Say so when the scores show that a model is not worth using as it is."""

import shlex
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import binom

from jelm.evaluation import Report
from jelm.evaluation.scores import COVERAGE, Answers, Scores, Task, yardstick_name
from jelm.evaluation.splits import LabelledRows
from jelm.tables import quoted

_POOR_RECALL = 0.5
_POOR_COVERAGE = 0.85
_CHANCE = 0.02  # of so few rows inside intervals that are wide enough
_TIE = 1e-3  # of the loss: a model that predicts the mean differs from it only by rounding


def unbeaten(task: Task, scores: Mapping[str, Scores]) -> list[str]:
    """The yardsticks that do as well as `scores["model"]`."""
    return [n for n in scores if n != "model" and not _beats(scores["model"], scores[n], task)]


def _beats(scores: Scores, other: Scores, task: Task) -> bool:
    return scores[task.loss] * (1 + _TIE) < other[task.loss]


def shortfalls(
    task: Task,
    scores: Mapping[str, Scores],
    subject: str,
    suggest_pool: bool,
    by_accuracy: bool = True,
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
        no_signal = "linear" in scores and not _beats(scores["linear"], trivial, task)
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
    (lower, upper), actual = answers.interval, rows.target.to_numpy()
    weight = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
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
