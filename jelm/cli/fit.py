"""`jelm fit`: score a method on held-out rows, then fit it on all of them and save it."""

import time
from pathlib import Path
from typing import Any

import pandas as pd

import jelm
from jelm.cli import describe
from jelm.cli.cache import use_compilation_cache
from jelm.cli.describe import Report
from jelm.cli.messages import log
from jelm.cli.options import Method
from jelm.cli.tasks import TASKS, Task, fit_yardstick, folds, score_cells
from jelm.cli.terminal import progress, show, show_json, show_table
from jelm.cli.training import Training

_COLUMNS_SHOWN = 40
_LABELS_KEPT = 1000


def run(
    training: Training, method: Method, seed: int, out: Path, plot: Path | None, as_json: bool
) -> None:
    use_compilation_cache()
    task, inputs, target = TASKS[training.task], training.inputs, training.target
    train, test = next(folds(task.strata(target), seed))
    seen, unseen = (inputs.iloc[train], target.iloc[train]), (inputs.iloc[test], target.iloc[test])

    with progress("Fitting on four rows in five") as advance:
        trial = task.estimator(method, seed).fit(*seen, progress=advance)
        scores = {"model": task.score(trial, *unseen)}
        for name, yardstick in task.yardsticks().items():
            scores[name] = task.score(fit_yardstick(yardstick, *seen), *unseen)
    if scores["model"][task.loss] >= scores["trivial"][task.loss]:
        log.warning(f"on held-out rows the model does no better than '{task.trivial_name}'")

    with progress("Fitting on all rows") as advance:
        start = time.perf_counter()
        model = task.estimator(method, seed).fit(inputs, target, progress=advance)
        seconds = time.perf_counter() - start
    model.metadata_.update(target=target.name, habits=training.habits, labels=_labels(inputs))
    jelm.save(out, model)

    report = {
        **describe.table_report(training),
        "method": method.value,
        "seed": seed,
        "columns": _columns(model),
        "dropped": list(training.dropped),
        "held_out_rows": len(test),
        "scores": scores,
        **describe.model_report(model),
        "seconds": seconds,
        "out": str(out),
        "plot": plot and str(plot),
    }
    if plot is not None:
        from jelm.cli.plot import save_plot

        save_plot(plot, model, method, unseen[1], trial.predict(unseen[0]))
    if as_json:
        show_json(report)
    else:
        _show(report, training, task, model)


def _labels(inputs: pd.DataFrame) -> dict[str, list[str]]:
    """The labels of each text column that has few, so that `jelm predict` can spot new ones."""
    found = {str(name): c.dropna().unique() for name, c in inputs.select_dtypes("category").items()}
    return {name: sorted(labels) for name, labels in found.items() if len(labels) <= _LABELS_KEPT}


def _columns(model: Any) -> list[Report]:
    return [
        {"name": c.name, "kind": c.kind, "treatment": c.treatment, "importance": float(share)}
        for c, share in zip(model.columns_, model.feature_importances_, strict=True)
    ]


def _show(report: Report, training: Training, task: Task, model: Any) -> None:
    show(describe.table_sentence(training), "bold")
    show()
    _show_columns(report["columns"], report["dropped"])
    show()
    show(f"Scores on {report['held_out_rows']:,} held-out rows, after fitting on the rest", "bold")
    names = {"model": report["method"], "linear": "linear model", "trivial": task.trivial_name}
    show_table(
        ["", *(heading for heading, _ in task.headings.values())],
        ([names[key], *score_cells(task, scores)] for key, scores in report["scores"].items()),
    )
    show()
    show(f"Saved {report['out']}, fitted on all rows in {report['seconds']:.1f} s", "bold")
    show(f"  size: {describe.size_phrase(model)}")
    show(f"  stopped: {describe.stop_phrase(model)}")
    if report["plot"]:
        show(f"  plot: {report['plot']}")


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
