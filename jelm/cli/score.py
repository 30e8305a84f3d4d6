"""`jelm score`: a saved model's scores on a file that holds the true values."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jelm.cli import describe
from jelm.cli.options import MethodName
from jelm.cli.saved import as_number, load_estimator, parse_threshold, read_rows
from jelm.cli.terminal import show, show_table
from jelm.estimators import ESTIMATORS
from jelm.evaluation import Report, TaskName, note, verdict
from jelm.evaluation.scores import (
    Answers,
    Regression,
    class_scores,
    rarer_class,
    task_of,
    threshold_scores,
    warn_of_unknown_classes,
)
from jelm.evaluation.splits import LabelledRows, as_rates, usable_rows
from jelm.export.parts import Decision
from jelm.tables import Hints, Kind, counted, folded, listed, quoted, spell
from jelm.training.examples import require_in_range

_SEVERAL_TARGETS = "this model predicts several targets: score it in Python"


def run(
    model_path: Path,
    file: Path,
    hints: Hints,
    target: str | None,
    weight: str | None,
    threshold: str | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    model = load_estimator(model_path)
    decision = parse_threshold(threshold, model)
    task_name = TaskName.CLASSIFICATION if hasattr(model, "classes_") else TaskName.REGRESSION
    losses = {name: getattr(model, name, None) for name in ("loss", "quantile")}
    task, (target, weight) = (
        task_of({"task": task_name, **losses}),
        _column_names(model, target, weight),
    )
    rows, without_target = _read_labelled(model, file, hints, target, weight)
    if isinstance(task, Regression) and task.power:
        counts = rows.target.to_numpy()[:, None]
        require_in_range(model._loss(), counts, rows.target.index, quoted(target))

    answers = task.answer(model, rows.inputs)
    if answers.predicted.shape != (len(rows),):
        raise ValueError(_SEVERAL_TARGETS)
    if decision:
        answers = answers.decided(*decision)
    scores = {
        "model": task.score(answers, rows),
        "trivial": task.score(_trivial_answers(model, rows), rows),
    }
    method = next((name for name, pair in ESTIMATORS.items() if type(model) in pair), None)
    report: Report = {
        **describe.rows_report(rows, task_name, without_target),
        **losses,
        "weight": weight,
        "exposure": model._model.encoder.schema.exposure,
        "method": method,
        "scores": scores,
        "plot": plot and str(plot),
    }
    # A threshold gives up accuracy on purpose.
    findings = verdict.shortfalls(
        task, scores, "the model", method != MethodName.POOL_ELM, by_accuracy=not decision
    )
    findings += verdict.narrow_intervals(answers, rows, "these rows")
    if task.has_classes:
        warn_of_unknown_classes(rows, model.classes_)
        report["by_class"] = class_scores(answers.predicted, rows, model.classes_)
        report["threshold"] = decision and decision._asdict()
        findings += [] if decision else verdict.missed_class(report["by_class"])
        if len(model.classes_) == 2:
            decision = decision or Decision(rarer_class(rows, model.classes_), 0.5)
            report["thresholds"] = threshold_scores(answers, rows, *decision)
    if plot is not None:
        from jelm.cli.plot import save_plot

        save_plot(
            plot, model, method or "a model", rows, answers, with_growth=False, decision=decision
        )

    describe.conclude(report, findings, as_json, lambda: _show(report, model_path, file, decision))


def _column_names(model: Any, target: str | None, weight: str | None) -> tuple[str, str | None]:
    """The target and the weight, checked against what the model knows of its columns."""
    target = target or model.metadata_.get("target")
    if not isinstance(target, str):
        raise ValueError("the model does not know its target's name: pass --target")
    named = hasattr(model, "feature_names_in_")
    columns = {folded(column.name): column for column in model.columns_ if named}
    if target != model.metadata_.get("target") and folded(target) in columns:
        raise ValueError(f"--target {quoted(target)} is one of the model's inputs")
    if weight is not None and folded(weight) == folded(target):
        raise ValueError(f"{quoted(target)} cannot be both the target and --weight")
    if weight is not None and (column := columns.get(folded(weight))):
        if Kind(column.kind) is not Kind.NUMBER:
            raise ValueError(f"--weight {quoted(weight)} is an input that does not hold numbers")
        weight = column.name
    if weight is None and (trained_with := model.metadata_.get("weight")):
        note(f"rows count equally here, unlike in training (--weight {quoted(trained_with)})")
    return target, weight


def _read_labelled(
    model: Any, file: Path, hints: Hints, target: str, weight: str | None
) -> tuple[LabelledRows, int]:
    """The rows to score, with the model's own labels, and how many rows had no target."""
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list):
        raise ValueError(_SEVERAL_TARGETS)
    labels = {} if classes is None else {spell(c).strip(): c for c in classes.tolist()}
    kinds = {target: _kind_of(labels)} | ({} if weight is None else {weight: Kind.NUMBER})
    inputs, others, _, exposure = read_rows(model, file, hints, kinds)
    rows, without_target = usable_rows(
        LabelledRows(inputs, others[target], None if weight is None else others[weight]),
        na_is_label="NA" in labels,
    )
    if not len(rows):
        raise ValueError(f"no row of {file} has a value of {quoted(target)}")
    if classes is None:
        return rows if exposure is None else as_rates(rows, exposure), without_target
    texts = rows.target.astype(object).map(spell)
    if not texts.isin(labels).any():
        raise ValueError(
            f"{quoted(target)} holds {listed(texts.unique().tolist())}, but the model's classes "
            f"are {listed(list(labels))}"
        )
    actual = pd.Series([labels.get(text, text) for text in texts], texts.index, object, target)
    return replace(rows, target=actual), without_target


def _kind_of(labels: dict[str, Any]) -> Kind:
    """How to read a target so that TRUE is the class True, and 2.0 the class 2."""
    if labels and all(isinstance(label, bool) for label in labels.values()):
        return Kind.BOOLEAN
    return Kind.NUMBER if all(spell(as_number(text)) == text for text in labels) else Kind.TEXT


def _trivial_answers(model: Any, rows: LabelledRows) -> Answers:
    """The training rows' mean, or the shares of their classes, for every row."""
    classes, usual = getattr(model, "classes_", None), model.metadata_.get("trivial")
    if usual is None:
        note("the model does not describe its training target, so the trivial one uses this file")
        outcomes = [rows.target] if classes is None else [rows.target == c for c in classes]
        usual = [np.average(outcome, weights=rows.sample_weight) for outcome in outcomes]
    table = np.tile(usual, (len(rows), 1))
    if classes is None:
        return Answers(table[:, 0])
    return Answers.of_classes(classes, table / table.sum(axis=1, keepdims=True))


def _show(report: Report, model_path: Path, file: Path, decision: Decision | None) -> None:
    show(
        f"Scores of {model_path} for {quoted(report['target'])} on "
        f"{counted(report['rows'], 'row')} of {file}{describe.weight_phrase(report)}",
        "bold",
    )
    if decision:
        show(f"Predicting {quoted(decision.label)} from a probability of {decision.probability:g}")
    show()
    describe.show_scores(report)
    if decision:
        show()
        _show_thresholds(report, decision)
    if report["plot"]:
        show()
        show(f"  plot: {report['plot']}")


def _show_thresholds(report: Report, decision: Decision) -> None:
    show(f"Rows flagged as {quoted(decision.label)} at each --threshold", "bold")
    rows = [
        [
            f"{each['probability']:g}",
            f"{each['flagged']:,}",
            *describe.precision_and_recall(each),
            "used above" if each["probability"] == decision.probability else "",
        ]
        for each in report["thresholds"]
    ]
    show_table(["threshold", "rows flagged", "precision", "recall", ""], rows, text_columns=())
