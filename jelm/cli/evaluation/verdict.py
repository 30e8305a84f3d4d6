"""Say so when the scores show that a model is not worth using as it is."""

import shlex
from collections.abc import Mapping, Sequence

from jelm.cli.evaluation.tasks import Scores, Task
from jelm.cli.output.terminal import Report
from jelm.tables import quoted

_POOR_RECALL = 0.5
_TIE = 1e-3  # of the loss: a model that has shrunk to the mean differs from it by rounding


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
        worst = "trivial" if "trivial" in lost else "linear"
        name = f"'{task.trivial_name}'" if worst == "trivial" else "a linear model"
        found.append(f"{subject} does no better than {name} ({figures(task.loss, worst)})")
    is_less_accurate = task.has_classes and model["accuracy"] <= trivial["accuracy"]
    if by_accuracy and is_less_accurate and "trivial" not in lost:
        found.append(
            f"{subject} is right no more often than '{task.trivial_name}' "
            f"({figures('accuracy', 'trivial')}), though its probabilities are better"
        )
    if found and suggest_pool:
        no_signal = "linear" in scores and not _beats(scores["linear"], trivial, task)
        found[0] += (
            ". The inputs may say little, but --method pool-elm tries more kinds of pattern"
            if no_signal and "trivial" in lost
            else ". --method pool-elm is likely to do better"
        )
    return found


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
