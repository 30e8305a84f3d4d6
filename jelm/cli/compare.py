"""`jelm compare`: cross-validate each method and two yardsticks on the same folds."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jelm.cli import describe
from jelm.cli.cache import use_compilation_cache
from jelm.cli.describe import Report
from jelm.cli.messages import Refusal, log
from jelm.cli.options import Method
from jelm.cli.tasks import FOLDS, TASKS, Task, fit_yardstick, folds, score_cells
from jelm.cli.terminal import Advance, part_of, progress, show, show_json, show_table
from jelm.cli.training import Training

Fit = Callable[[pd.DataFrame, pd.Series, Advance], Any]


def run(training: Training, methods: Sequence[Method], seed: int, as_json: bool) -> None:
    use_compilation_cache()
    task = TASKS[training.task]
    results = []
    for method in methods:
        try:
            results.append(_cross_validate(method, _fit_method(task, method, seed), training, seed))
        except MemoryError as error:
            log.warning(f"{method} is left out: {error}")
    if not results:
        raise Refusal("no method could be fitted")
    for name, yardstick in task.yardsticks().items():
        results.append(_cross_validate(name, _fit_yardstick(yardstick), training, seed))
    results.sort(key=lambda result: result["scores"][task.loss])

    if as_json:
        show_json({**describe.table_report(training), "folds": FOLDS, "results": results})
    else:
        _show(results, training, task)


def _fit_method(task: Task, method: Method, seed: int) -> Fit:
    return lambda x, y, advance: task.estimator(method, seed).fit(x, y, progress=advance)


def _fit_yardstick(model: Any) -> Fit:
    return lambda x, y, _: fit_yardstick(model, x, y)


def _cross_validate(name: str, fit: Fit, training: Training, seed: int) -> Report:
    task, inputs, target = TASKS[training.task], training.inputs, training.target
    scores, seconds = [], []
    neurons: list[int] = []
    with progress(f"Cross-validating {name}") as advance:
        for fold, (train, test) in enumerate(folds(task.strata(target), seed)):
            start = time.perf_counter()
            model = fit(inputs.iloc[train], target.iloc[train], part_of(advance, fold, FOLDS))
            seconds.append(time.perf_counter() - start)
            scores.append(task.score(model, inputs.iloc[test], target.iloc[test]))
            neurons.extend(getattr(model, "n_neurons_", ()))
    by_fold = pd.DataFrame(scores)
    return {
        "method": str(name),
        "scores": by_fold.mean().to_dict(),
        "standard_errors": by_fold.sem().to_dict(),
        "members": len(neurons) // FOLDS,
        "neurons": float(np.mean(neurons)) if neurons else None,
        "seconds": float(np.median(seconds)),  # the median leaves out the fold that compiles
    }


def _show(results: list[Report], training: Training, task: Task) -> None:
    names = {"linear": "linear model", "trivial": task.trivial_name}
    loss_heading, layout = task.headings[task.loss]
    header = ["method", *(heading for heading, _ in task.headings.values()), "neurons", "seconds"]
    beside_loss = header.index(loss_heading) + 1
    header.insert(beside_loss, "±")
    rows = []
    for result in results:
        name = names.get(result["method"], result["method"])
        row = [
            name,
            *score_cells(task, result["scores"]),
            _size(result),
            f"{result['seconds']:.2f}",
        ]
        row.insert(beside_loss, layout(float(f"{result['standard_errors'][task.loss]:.2g}")))
        rows.append(row)
    show(describe.table_sentence(training), "bold")
    show()
    show_table(header, rows)
    show()
    show(f"Means over {FOLDS} folds, best {loss_heading} first; ± is its standard error.")
    show("Seconds are the median time of one fit.")


def _size(result: Report) -> str:
    if result["neurons"] is None:
        return ""
    members = f"{result['members']} x " if result["members"] > 1 else ""
    return f"{members}{result['neurons']:.0f}"
