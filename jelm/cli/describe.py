"""What a table and a fitted model are, as JSON and in words."""

from typing import Any

import numpy as np

from jelm.cli.options import TaskName
from jelm.cli.training import Training
from jelm.tables import counted, quoted

Report = dict[str, Any]


def table_report(training: Training) -> Report:
    report: Report = {
        "target": training.target.name,
        "task": training.task.value,
        "rows": len(training.target),
        "rows_without_target": training.rows_without_target,
    }
    if training.task is TaskName.CLASSIFICATION:
        report["classes"] = sorted(training.target.unique().tolist())
    return report


def table_sentence(training: Training) -> str:
    task = f"Regression of {quoted(training.target.name)}"
    if training.task is TaskName.CLASSIFICATION:
        task = f"Classification of {quoted(training.target.name)}"
        task += f" into {training.target.nunique():,} classes"
    size = f"{counted(len(training.target), 'row')}, {counted(training.inputs.shape[1], 'input')}"
    return f"{task} ({training.why_task}): {size}"


def model_report(model: Any) -> Report:
    return {
        "neurons": np.asarray(model.n_neurons_).tolist(),
        "stop_reasons": {reason: int(members) for reason, members in model.stop_reasons_.items()},
    }


def size_phrase(model: Any) -> str:
    neurons = np.asarray(model.n_neurons_)
    if len(neurons) == 1:
        return counted(int(neurons[0]), "neuron")
    spread = f" (from {neurons.min()} to {neurons.max()})" if np.ptp(neurons) else ""
    return f"{len(neurons)} members, {neurons.mean():.1f} neurons a member{spread}"


def stop_phrase(model: Any) -> str:
    if len(model.n_neurons_) == 1:
        return "; ".join(model.stop_reasons_)
    return "; ".join(
        f"{reason} ({counted(members, 'member')})"
        for reason, members in model.stop_reasons_.items()
    )
