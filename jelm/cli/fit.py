"""`jelm fit`: score a method on held-out rows, then fit it on all of them and save it."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import jelm
from jelm.cli import describe
from jelm.cli.options import MethodName
from jelm.cli.saved import keep_compiled_programs
from jelm.cli.terminal import progress, show, show_table
from jelm.cli.training import TrainingFile
from jelm.evaluation import Report, note, verdict
from jelm.evaluation.scores import Task, class_scores, fit_method, task_of, warn_of_unknown_classes
from jelm.evaluation.splits import LabelledRows, splits
from jelm.evaluation.yardsticks import fit_trivial, yardsticks_for
from jelm.tables import counted, gap_spellings, quoted

_COLUMNS_SHOWN = 40
_POOL_ROWS = 1000


def run(
    training: TrainingFile,
    method: MethodName,
    seed: int,
    out: Path,
    plot: Path | None,
    as_json: bool,
) -> None:
    keep_compiled_programs()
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
        for name, fit in yardsticks_for(rows, task.has_classes).items():
            yardstick = fit(seen, task)
            scores[name] = task.score(task.answer(yardstick, unseen.inputs), unseen)

    with progress("Fitting on all rows") as advance:
        start = time.perf_counter()
        model = fit_method(method, rows, task.has_classes, advance, **settings)
        seconds = time.perf_counter() - start
    model._fitted = model._model.with_schema(
        **gap_spellings(training.habits), exposure=report["exposure"]
    )
    model.metadata_.update(_metadata(training, task))
    jelm.save(out, model)

    report |= {
        "method": method.value,
        "seed": seed,
        "monotonic": monotonic,
        "columns": _columns(model),
        "dropped": list(training.dropped),
        "fitted_rows": len(seen),
        "held_out_rows": len(unseen),
        "scores": scores,
        **describe.model_report(model),
        "seconds": seconds,
        "out": str(out),
        "plot": plot and str(plot),
    }
    findings = verdict.shortfalls(task, scores, "on held-out rows the model", suggest_pool)
    which = "the held-out rows" if rows.time is None else "the latest rows"
    findings += verdict.narrow_intervals(answers, unseen, which)
    if task.has_classes:
        warn_of_unknown_classes(unseen, trial.classes_)
        report["by_class"] = class_scores(answers.predicted, unseen, model.classes_)
        findings += verdict.missed_class(report["by_class"])
    if plot is not None:
        from jelm.cli.plot import save_plot

        save_plot(plot, model, method, unseen, answers, with_growth=True, earlier=seen)

    describe.conclude(report, findings, as_json, lambda: _show(report, training, unseen, model))


def _metadata(training: TrainingFile, task: Task) -> Report:
    """What `predict` and `score` need to know of the training file."""
    rows, trivial = training.rows, fit_trivial(training.rows, task)
    usual = trivial.class_prior_ if task.has_classes else trivial.constant_
    facts = {"target": rows.target.name, "weight": training.weight, "habits": training.habits}
    if training.exposure is not None:
        facts["usual_exposure"] = float(np.average(training.exposure, weights=rows.weight))
    return facts | {"trivial": np.ravel(usual).tolist()}


def _columns(model: Any) -> list[Report]:
    return [
        {"name": c.name, "kind": c.kind, "treatment": c.treatment, "importance": float(share)}
        for c, share in zip(model.columns_, model.feature_importances_, strict=True)
    ]


def _show(report: Report, training: TrainingFile, unseen: LabelledRows, model: Any) -> None:
    describe.show_training(training)
    show()
    _show_columns(report["columns"], report["dropped"])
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


def _show_columns(columns: list[Report], dropped: list[str]) -> None:
    ranked = sorted(columns, key=lambda column: -column["importance"])
    rows = [
        [column["name"], column["kind"], f"{column['importance']:.1%}", column["treatment"]]
        for column in ranked[:_COLUMNS_SHOWN]
    ]
    rows += [[name, "", "", "dropped, as asked"] for name in dropped]
    show_table(["column", "kind", "importance", "treatment"], rows, text_columns=(0, 1, 3))
    if len(ranked) > _COLUMNS_SHOWN:
        show(f"  and {len(ranked) - _COLUMNS_SHOWN:,} of less importance, which --json lists")
