"""`jelm fit` and `jelm compare`: methods and yardsticks, scored on held-out rows."""

import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import jelm
from jelm.cli import describe
from jelm.cli.options import Compare, Fit, MethodName
from jelm.cli.terminal import part_of, progress, show, show_table
from jelm.cli.training import TrainingFile, constrained, read_training
from jelm.evaluation import Report, log, note, yardsticks
from jelm.evaluation.scores import Task, class_scores, fit_method, task_of, warn_of_unknown_classes
from jelm.evaluation.splits import LabelledRows, Split, splits
from jelm.spelling import counted, quoted
from jelm.tables import gap_spellings

_COLUMNS_SHOWN = 40
_POOL_ROWS = 1000


def fit(args: Fit) -> None:
    training, method, seed = read_training(args.file, args.hints, args), args.method, args.seed
    if args.increasing or args.decreasing:
        training = constrained(training, args.file, args.increasing or [], args.decreasing or [])
    report = describe.training_report(training)
    task, rows = task_of(report), training.rows
    seen, unseen = map(rows.take, splits(rows, task.has_classes, seed)[0])
    settings = training.settings | {"random_state": seed}
    monotonic = settings.get("monotonic_cst", {})
    suggest_pool = method is not MethodName.POOL_ELM and not monotonic
    # Said now, while stopping still saves time.
    if suggest_pool and method is not MethodName.RULE_ELM and len(rows) >= _POOL_ROWS:
        note(
            "on a table of this size, two other methods are usually more accurate: "
            "--method pool-elm for the least error, and --method rule-elm for a model that "
            "you can read and export"
        )

    # Whatever the estimator has to say of the table, it says again when it is given all rows.
    with (
        progress("Fitting without the held-out rows") as advance,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        trial = fit_method(method, seen, task.has_classes, advance, **settings)
        answers = task.answer(trial, unseen.inputs)
        scores = {"model": task.score(answers, unseen)}
        for name, yardstick in yardsticks.yardsticks_for(rows, task.has_classes).items():
            scores[name] = task.score(task.answer(yardstick(seen, task), unseen.inputs), unseen)

    with progress("Fitting on all rows") as advance:
        start = time.perf_counter()
        model = fit_method(method, rows, task.has_classes, advance, **settings)
        seconds = time.perf_counter() - start
    gaps = gap_spellings(training.habits)
    model._fitted = model._model.with_schema(**gaps, exposure=report["exposure"])
    model.metadata_.update(_metadata(training, task))
    jelm.save(args.out, model)

    columns = [
        {"name": c.name, "kind": c.kind, "treatment": c.treatment, "importance": float(share)}
        for c, share in zip(model.columns_, model.feature_importances_, strict=True)
    ]
    report |= {"method": method.value, "seed": seed, "monotonic": monotonic, "columns": columns}
    report |= {"dropped": list(training.dropped), "fitted_rows": len(seen)}
    report |= {"held_out_rows": len(unseen), "scores": scores, **describe.model_report(model)}
    report |= {"seconds": seconds, "out": args.out, "plot": args.plot}
    findings = yardsticks.shortfalls(task, scores, "on held-out rows the model", suggest_pool)
    which = "the held-out rows" if rows.time is None else "the latest rows"
    findings += yardsticks.narrow_intervals(answers, unseen, which)
    if task.has_classes:
        warn_of_unknown_classes(unseen, trial.classes_)
        report["by_class"] = class_scores(answers.predicted, unseen, model.classes_)
        findings += yardsticks.missed_class(report["by_class"])
    if args.plot is not None:
        from jelm.cli.plot import save_plot

        save_plot(args.plot, model, method, unseen, answers, earlier=seen)

    describe.conclude(report, findings, args.json, partial(_show_fit, training, unseen, model))


def _metadata(training: TrainingFile, task: Task) -> Report:
    """What `predict` and `score` need to know of the training file."""
    rows, trivial = training.rows, yardsticks.fit_trivial(training.rows, task)
    usual = trivial.class_prior_ if task.has_classes else trivial.constant_
    facts = {"target": rows.target.name, "weight": training.weight, "habits": training.habits}
    if rows.exposure is not None:
        facts["usual_exposure"] = float(np.average(rows.exposure, weights=rows.weight))
    return facts | {"trivial": np.ravel(usual).tolist()}


def _show_fit(training: TrainingFile, unseen: LabelledRows, model: Any, report: Report) -> None:
    describe.show_training(training)
    show()
    ranked = sorted(report["columns"], key=lambda column: -column["importance"])
    shown = ranked[:_COLUMNS_SHOWN]
    rows = [[c["name"], c["kind"], f"{c['importance']:.1%}", c["treatment"]] for c in shown]
    rows += [[name, "", "", "dropped, as asked"] for name in report["dropped"]]
    show_table(["column", "kind", "importance", "treatment"], rows, text_columns=(0, 1, 3))
    if len(ranked) > _COLUMNS_SHOWN:
        show(f"  and {len(ranked) - _COLUMNS_SHOWN:,} of less importance, which --json lists")
    show()
    show(f"Scores on {_held_out_phrase(report, unseen)}{describe.weight_phrase(report)}", "bold")
    describe.show_scores(report)
    show()
    show(f"Saved {report['out']}, fitted on all rows in {report['seconds']:.1f} s", "bold")
    show(f"  size: {describe.size_phrase(model)}")
    show(f"  stopped: {describe.stop_phrase(model)}")
    for name, sign in report["monotonic"].items():
        show(f"  never {'falls' if sign > 0 else 'rises'} as {quoted(name)} rises")
    if report["plot"]:
        show(f"  plot: {report['plot']}")


def _held_out_phrase(report: Report, unseen: LabelledRows) -> str:
    phrase, others = counted(len(unseen), "held-out row"), "the rest"
    if unseen.group is not None:
        phrase += f" in {counted(unseen.group.nunique(), 'group')} of {quoted(unseen.group.name)}"
    if unseen.time is not None:
        first = describe.time_phrase(unseen.time.min())
        phrase += f" with {quoted(unseen.time.name)} from {first}"
        others = counted(report["fitted_rows"], "earlier row")
        others += "" if unseen.group is None else " of other groups"
    return f"{phrase}, after fitting on {others}"


def compare(args: Compare) -> None:
    training, methods, seed = read_training(args.file, args.hints, args), args.methods, args.seed
    report = describe.training_report(training)
    task, rows = task_of(report), training.rows
    folds = splits(rows, task.has_classes, seed)
    results, settings = [], training.settings | {"random_state": seed}
    for name in [*methods, *yardsticks.yardsticks_for(rows, task.has_classes)]:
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
    scores = {"model": best["scores"]}
    scores |= {r["method"]: r["scores"] for r in results if r["method"] not in methods}
    subject = f"the best method here, {best['method']},"
    findings = yardsticks.shortfalls(task, scores, subject, MethodName.POOL_ELM not in methods)
    report |= {"folds": len(folds), "results": results}
    describe.conclude(report, findings, args.json, partial(_show_compare, training))


def _cross_validate(
    name: str, task: Task, rows: LabelledRows, folds: Sequence[Split], settings: Report
) -> Report:
    scores, seconds, predicted = [], [], []
    neurons: list[int] = []
    with progress(f"Cross-validating {name}") as advance, warnings.catch_warnings():
        for index, fold in enumerate(folds):
            seen, unseen = map(rows.take, fold)
            start = time.perf_counter()
            if yardstick := yardsticks.yardsticks_for(rows, task.has_classes).get(name):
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


def _show_compare(training: TrainingFile, report: Report) -> None:
    task = task_of(report)
    loss_heading, layout = task.headings[task.loss]
    header = ["method", *(heading for heading, _ in task.headings.values()), "neurons", "seconds"]
    beside_loss = header.index(loss_heading) + 1
    header.insert(beside_loss, "±")
    rows = []
    for result in report["results"]:
        name = yardsticks.yardstick_name(task, result["method"])
        members = f"{result['members']} x " * (result["members"] > 1)
        size = "" if result["neurons"] is None else f"{members}{result['neurons']:.0f}"
        row = [name, *describe.score_cells(task, result["scores"]), size]
        error = float(f"{result['standard_errors'][task.loss]:.2g}")
        row.insert(beside_loss, describe.cell(layout, error))
        rows.append([*row, f"{result['seconds']:.2f}"])
    describe.show_training(training)
    show()
    show_table(header, rows)
    show()
    folds, group, time = counted(report["folds"], "fold"), report["group"], report["time"]
    folds += "" if group is None else f" of whole groups of {quoted(group)}"
    folds += "" if time is None else f", each fitted on rows of earlier {quoted(time)}"
    show(f"Means over {folds}{describe.weight_phrase(report)}.")
    show(f"Best {loss_heading} first; ± is its standard error. Seconds are the median of one fit.")
    if task.has_classes:
        show()
        _show_classes([result for result in report["results"] if result["method"] != "trivial"])


def _show_classes(results: Sequence[Report]) -> None:
    show("Precision / recall of each class, in per cent", "bold")
    rows = []
    for index in describe.classes_shown(by_class := results[0]["by_class"]):
        pairs = (describe.precision_and_recall(result["by_class"][index], 0) for result in results)
        rows.append([by_class[index]["label"], *(" / ".join(p).replace("%", "") for p in pairs)])
    show_table(["class", *(result["method"] for result in results)], rows)
    describe.show_classes_left_out(by_class)
