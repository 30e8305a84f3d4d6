"""The parts that reports share, as JSON and in words: the table, the scores and the model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jelm.cli.terminal import show, show_json, show_table
from jelm.cli.training import TrainingFile
from jelm.evaluation import Report, TaskName, log
from jelm.evaluation.scores import Task, task_of
from jelm.evaluation.splits import LabelledRows
from jelm.evaluation.yardsticks import unbeaten, yardstick_name
from jelm.spelling import counted, quoted, spell

_Show = Callable[[Report], None]
_CLASSES_NAMED = 8
_CLASSES_SHOWN = 30


def conclude(report: Report, findings: list[str], as_json: bool, show_text: _Show) -> None:
    """Print a report. Its `findings` are warnings, and come last so that they stay in sight."""
    if not as_json:
        show_text(report)
    for finding in findings:
        log.warning(finding)
    if as_json:
        show_json(report)


def rows_report(rows: LabelledRows, task: TaskName, without_target: int) -> Report:
    counts = {"rows": len(rows), "rows_without_target": without_target}
    return {"target": rows.target.name, "task": task.value, **counts}


def training_report(training: TrainingFile) -> Report:
    rows = training.rows
    report = rows_report(rows, training.task, training.rows_without_target)
    columns = {"group": rows.group, "time": rows.time, "exposure": rows.exposure}
    report["weight"] = training.weight
    report |= {role: None if column is None else column.name for role, column in columns.items()}
    report |= {name: training.settings.get(name) for name in ("loss", "quantile")}
    if training.task is TaskName.CLASSIFICATION:
        counts = rows.target.value_counts().sort_index().to_dict()
        report |= {"classes": list(counts), "class_counts": counts}
    return report


def show_training(training: TrainingFile) -> None:
    rows, target = training.rows, training.rows.target
    size = f"{counted(len(rows), 'row')}, {counted(rows.inputs.shape[1], 'input')}"
    if training.task is TaskName.REGRESSION:
        show(f"Regression of {quoted(target.name)} ({training.why_task}): {size}", "bold")
        return
    counts = target.value_counts()
    task = f"Classification of {quoted(target.name)} into {len(counts):,} classes"
    show(f"{task} ({training.why_task}): {size}", "bold")
    commonest = counts.head(_CLASSES_NAMED).items()
    named = [f"{label} {count:,} ({count / len(rows):.1%})" for label, count in commonest]
    if (more := len(counts) - len(named)) > 0:
        named.append(f"and {more:,} more, down to {counted(counts.iloc[-1], 'row')}")
    show(f"  rows by class: {', '.join(named)}")


def weight_phrase(report: Report) -> str:
    rate = f", for each unit of {quoted(report['exposure'])}" if report["exposure"] else ""
    weights = " times ".join(quoted(report[n]) for n in ("exposure", "weight") if report[n])
    return rate + (weights and f", weighted by {weights}")


def time_phrase(time: object) -> str:
    return spell(time).removesuffix(" 00:00:00")


def show_scores(report: Report) -> None:
    """The model beside its yardsticks, and then each class."""
    task, scores = task_of(report), report["scores"]
    lost, rows = unbeaten(task, scores), []
    for key in scores:
        name = (report["method"] or "the model") if key == "model" else yardstick_name(task, key)
        rows.append([name, *score_cells(task, scores[key]), "not beaten" * (key in lost)])
    show_table(["", *(heading for heading, _ in task.headings.values()), ""], rows)
    if not task.has_classes:
        return
    by_class = report["by_class"]
    shown = [by_class[index] for index in classes_shown(by_class)]
    rows = [[each["label"], f"{each['rows']:,}", *precision_and_recall(each)] for each in shown]
    show()
    show_table(["class", "rows", "precision", "recall"], rows)
    show_classes_left_out(by_class)


def precision_and_recall(scores: Report, decimals: int = 1) -> list[str]:
    shares = scores["precision"], scores["recall"]
    return [f"{share:.{decimals}%}" if np.isfinite(share) else "-" for share in shares]


def classes_shown(by_class: Sequence[Report]) -> list[int]:
    """The positions of the commonest classes, in order."""
    common = sorted(range(len(by_class)), key=lambda index: -by_class[index]["rows"])
    return sorted(common[:_CLASSES_SHOWN])


def show_classes_left_out(by_class: Sequence[Report]) -> None:
    if len(by_class) > _CLASSES_SHOWN:
        show(f"  and {len(by_class) - _CLASSES_SHOWN:,} rarer classes, which --json lists")


def score_cells(task: Task, scores: Mapping[str, float]) -> list[str]:
    return [cell(layout, scores.get(name, np.nan)) for name, (_, layout) in task.headings.items()]


def cell(layout: Callable[[float], str], value: float) -> str:
    """Blank for a score that is not defined."""
    return layout(value) if np.isfinite(value) else ""


def model_report(model: Any) -> Report:
    reasons = {reason: int(members) for reason, members in model.stop_reasons_.items()}
    return {"neurons": np.asarray(model.n_neurons_).tolist(), "stop_reasons": reasons}


def size_phrase(model: Any) -> str:
    neurons = np.asarray(model.n_neurons_)
    if len(neurons) == 1:
        return counted(int(neurons[0]), "neuron")
    spread = f" (from {neurons.min()} to {neurons.max()})" if np.ptp(neurons) else ""
    return f"{len(neurons)} members, {neurons.mean():.1f} neurons a member{spread}"


def stop_phrase(model: Any) -> str:
    if len(model.n_neurons_) == 1:
        return "; ".join(model.stop_reasons_)
    return "; ".join(f"{why} ({counted(n, 'member')})" for why, n in model.stop_reasons_.items())


def signed(effect: float, as_factor: bool = False) -> str:
    """Three digits, or all those before the point. A logarithm can be given `as_factor`."""
    if as_factor:
        return "× " + format(np.exp(effect), ",.0f" if effect > 6.9 else "#.3g").rstrip(".")
    return f"{effect:+,.0f}" if 999.5 <= abs(effect) < 1e15 else f"{effect:+.3g}"
