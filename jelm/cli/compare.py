"""`jelm compare`: cross-validate each method and the yardsticks on the same folds."""

import time
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jelm.cli import describe
from jelm.cli.options import MethodName
from jelm.cli.saved import keep_compiled_programs
from jelm.cli.terminal import part_of, progress, show, show_table
from jelm.cli.training import TrainingFile
from jelm.evaluation import Report, log, verdict
from jelm.evaluation.scores import Task, class_scores, fit_method, task_of, yardstick_name
from jelm.evaluation.splits import LabelledRows, Split, splits
from jelm.evaluation.yardsticks import yardsticks_for
from jelm.tables import counted, quoted


def run(training: TrainingFile, methods: Sequence[MethodName], seed: int, as_json: bool) -> None:
    keep_compiled_programs()
    task, rows = task_of(describe.training_report(training)), training.rows
    folds = splits(rows, task.has_classes, seed)
    results, settings = [], training.settings | {"random_state": seed}
    for name in [*methods, *yardsticks_for(rows, task.has_classes)]:
        try:
            results.append(_cross_validate(name, task, rows, folds, settings))
        except MemoryError as error:
            if name not in methods:
                raise
            log.warning(f"{name} is left out: {error}")
    results.sort(key=lambda result: result["scores"][task.loss])

    best = next((result for result in results if result["method"] in methods), None)
    if best is None:
        raise ValueError("no method could be fitted")
    scores = {r["method"]: r["scores"] for r in results if r["method"] not in methods}
    findings = verdict.shortfalls(
        task,
        {"model": best["scores"], **scores},
        subject=f"the best method here, {best['method']},",
        suggest_pool=MethodName.POOL_ELM not in methods,
    )
    report = {**describe.training_report(training), "folds": len(folds), "results": results}
    describe.conclude(report, findings, as_json, lambda: _show(report, training))


def _cross_validate(
    name: str, task: Task, rows: LabelledRows, folds: Sequence[Split], settings: Report
) -> Report:
    scores, seconds, predicted = [], [], []
    neurons: list[int] = []
    with progress(f"Cross-validating {name}") as advance, warnings.catch_warnings():
        for index, fold in enumerate(folds):
            seen, unseen = map(rows.take, fold)
            start = time.perf_counter()
            if yardstick := yardsticks_for(rows, task.has_classes).get(name):
                model = yardstick(seen, task)
            else:
                step = part_of(advance, index, len(folds))
                model = fit_method(name, seen, task.has_classes, step, **settings)
            seconds.append(time.perf_counter() - start)
            # The later folds would repeat what the first has said of the table.
            warnings.simplefilter("ignore", UserWarning)
            answers = task.answer(model, unseen.inputs)
            scores.append(task.score(answers, unseen))
            predicted.append(answers.predicted)
            neurons.extend(getattr(model, "n_neurons_", ()))
    by_fold = pd.DataFrame(scores)
    result = {
        "method": str(name),
        "scores": by_fold.mean().to_dict(),
        "standard_errors": by_fold.sem().to_dict(),
        "members": len(neurons) // len(folds),
        "neurons": float(np.mean(neurons)) if neurons else None,
        "seconds": float(np.median(seconds)),  # the median leaves out the fold that compiles
    }
    if task.has_classes:
        held_out = rows.take(np.concatenate([fold.held_out for fold in folds]))
        classes = np.unique(rows.target)
        result["by_class"] = class_scores(np.concatenate(predicted), held_out, classes)
    return result


def _show(report: Report, training: TrainingFile) -> None:
    task = task_of(report)
    loss_heading, layout = task.headings[task.loss]
    header = ["method", *(heading for heading, _ in task.headings.values()), "neurons", "seconds"]
    beside_loss = header.index(loss_heading) + 1
    header.insert(beside_loss, "±")
    rows = []
    for result in report["results"]:
        row = [
            yardstick_name(task, result["method"]),
            *describe.score_cells(task, result["scores"]),
            _size(result),
            f"{result['seconds']:.2f}",
        ]
        error = float(f"{result['standard_errors'][task.loss]:.2g}")
        row.insert(beside_loss, describe.cell(layout, error))
        rows.append(row)
    describe.show_training(training)
    show()
    show_table(header, rows)
    show()
    show(f"Means over {_folds_phrase(report)}{describe.weight_phrase(report)}.")
    show(f"Best {loss_heading} first; ± is its standard error. Seconds are the median of one fit.")
    if task.has_classes:
        show()
        _show_classes([result for result in report["results"] if result["method"] != "trivial"])


def _folds_phrase(report: Report) -> str:
    phrase = counted(report["folds"], "fold")
    if report["group"] is not None:
        phrase += f" of whole groups of {quoted(report['group'])}"
    if report["time"] is not None:
        phrase += f", each fitted on rows of earlier {quoted(report['time'])}"
    return phrase


def _show_classes(results: Sequence[Report]) -> None:
    show("Precision / recall of each class, in per cent", "bold")
    by_class = results[0]["by_class"]
    rows = [
        [by_class[index]["label"], *(_pair(result["by_class"][index]) for result in results)]
        for index in describe.classes_shown(by_class)
    ]
    show_table(["class", *(result["method"] for result in results)], rows)
    describe.show_classes_left_out(by_class)


def _pair(scores: Report) -> str:
    shares = (100 * scores["precision"], 100 * scores["recall"])
    return " / ".join(describe.cell("{:.0f}".format, share) or "-" for share in shares)


def _size(result: Report) -> str:
    if result["neurons"] is None:
        return ""
    members = f"{result['members']} x " if result["members"] > 1 else ""
    return f"{members}{result['neurons']:.0f}"
