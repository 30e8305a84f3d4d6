"""`jelm predict` and `jelm score`: a saved model's answers for a file's rows, and their scores."""

import sys
import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli import describe
from jelm.cli.options import Predict, Score
from jelm.cli.saved import as_number, load_estimator, parse_output, parse_threshold, read_rows
from jelm.cli.terminal import show, show_json, show_table
from jelm.cli.training import check_range
from jelm.estimators.named import ESTIMATORS
from jelm.evaluation import Report, TaskName, note, scores, yardsticks
from jelm.evaluation.scores import COVERAGE, Answers, has_intervals
from jelm.evaluation.splits import LabelledRows, as_rates, checked_exposure, usable_rows
from jelm.explain.contributions import base_values
from jelm.export.parts import Decision, suffix
from jelm.spelling import counted, folded, listed, quoted, spell
from jelm.tables import Kind, write_csv

Columns = dict[str, Any]

_JSON_KEYS = ("row", "warnings")
_SEVERAL_TARGETS = "this model predicts several targets: score it in Python"


def predict(args: Predict) -> None:
    model, coverage, output = load_estimator(args.model), args.coverage, args.output
    has_classes = hasattr(model, "classes_")
    if has_classes and coverage is not None:
        raise ValueError("--coverage is for regression, and this model predicts classes")
    if coverage is not None and not has_intervals(model):
        raise ValueError("--coverage is for intervals, and this simplified model has none")
    if args.reasons:
        base_values(model._model)  # another method is refused before the file is read
    if output is not None and not (args.reasons and has_classes):
        raise ValueError("--output names the class that --reasons should speak for")
    decision = parse_threshold(args.threshold, model)
    favoured = None if output is None else parse_output(output, model)

    inputs, _, kept, exposure = read_rows(model, args.file, args.hints, {}, args.keep or ())
    if has_classes:
        answers = _classes(model, inputs, decision)
    else:
        answers = _quantities(model, inputs, coverage or COVERAGE)
    if exposure is not None:
        answers = _for_exposure(answers, exposure, model.metadata_["usual_exposure"])
    if favoured is not None:
        texts = _phrases(model, inputs, args.reasons, favoured, f" for {output}", in_favour=True)
        answers |= {f"reason_{n + 1}": texts[:, n] for n in range(args.reasons)}
    elif args.reasons:
        answers |= _reasons(model, inputs, answers, args.reasons)
    copies = _named_apart(kept, [*answers, *(_JSON_KEYS if args.json else ())])
    table = pd.DataFrame(copies | answers)
    if args.json:
        show_json({**{str(n): c.tolist() for n, c in table.items()}, "row": inputs.index.tolist()})
    else:
        write_csv(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _classes(model: Any, inputs: pd.DataFrame, decision: Decision | None) -> Columns:
    classes, probabilities = model.classes_, model.predict_proba(inputs)
    if not isinstance(classes, list):  # one target
        classes, probabilities = [classes], [probabilities]
    columns: Columns = {}
    for target, (labels, chances) in enumerate(zip(classes, probabilities, strict=True)):
        answers, end = Answers.of_classes(labels, chances), suffix(target)
        if decision:
            answers = answers.decided(*decision)
        columns[f"prediction{end}"] = answers.predicted
        columns |= {f"probability{end}_{c}": chances[:, i] for i, c in enumerate(labels)}
    return columns


def _quantities(model: Any, inputs: pd.DataFrame, coverage: float) -> Columns:
    parts = {"prediction": model.predict(inputs)}
    if has_intervals(model):
        parts["lower"], parts["upper"] = model.predict_interval(inputs, coverage=coverage)
    parts = {name: np.reshape(values, (len(inputs), -1)) for name, values in parts.items()}
    return {
        name + suffix(target): values[:, target]
        for target in range(parts["prediction"].shape[1])
        for name, values in parts.items()
    }


def _for_exposure(rates: Columns, exposure: pd.Series, usual: float) -> Columns:
    """A rate is noisier over a short exposure, so there its interval is widened."""
    amount, rate = checked_exposure(exposure).to_numpy(), rates["prediction"]
    widening = np.sqrt(np.maximum(usual / amount, 1))
    return {n: amount * np.maximum(rate + widening * (x - rate), 0) for n, x in rates.items()}


def _reasons(model: Any, inputs: pd.DataFrame, answers: Columns, count: int) -> Columns:
    """Of two classes, the reasons are for the second. Of more, they are for the one predicted."""
    columns: Columns = {}
    labels = [target.classes.tolist() for target in model._model.labels]
    for target in range(len(labels) or len(model._model.scale.centre)):
        texts = np.empty((len(inputs), count), object)
        if not labels:
            texts = _phrases(model, inputs, count, target, "")
        for label in labels[target][len(labels[target]) == 2 :] if labels else ():
            rows = (answers[f"prediction{suffix(target)}"] == label) | (len(labels[target]) == 2)
            if rows.any():
                output = label if len(labels) == 1 else (target, label)
                texts[rows] = _phrases(model, inputs[rows], count, output, f" for {spell(label)}")
        columns |= {f"reason{suffix(target)}_{n + 1}": texts[:, n] for n in range(count)}
    return columns


def _named_apart(kept: pd.DataFrame, taken: Collection[str]) -> Columns:
    """The kept columns, under names that none of the output's own columns has."""
    columns: Columns = {}
    for name in kept.columns:
        new = name
        while new in taken or (new != name and (new in kept.columns or new in columns)):
            new = f"kept_{new}"
        if new != name:
            note(f"the output has its own {quoted(name)}, so the file's is called {quoted(new)}")
        columns[new] = kept[name].to_numpy()
    return columns


def _phrases(
    model: Any, inputs: pd.DataFrame, count: int, output: Any, towards: str, in_favour: bool = False
) -> NDArray[Any]:
    """Shaped (rows, count), such as `carat = 1.2 (+4,210)`, and blank past the last with a part."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # predicting said them
        parts = model.contributions(inputs, output).to_numpy()[:, :-1]
    parts, as_factor = parts.clip(0) if in_favour else parts, model._model.log_link
    largest = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :count]
    texts = np.full((len(inputs), count), None, object)
    for place, column in enumerate(model.columns_):
        rows, ranks = np.nonzero((largest == place) & (parts[:, [place]] != 0))
        cells = zip(inputs.iloc[rows, place].tolist(), parts[rows, place].tolist(), strict=True)
        effects = ((_value(cell), describe.signed(part, as_factor)) for cell, part in cells)
        texts[rows, ranks] = [f"{column.name} {value} ({size}{towards})" for value, size in effects]
    return texts


def _value(cell: Any) -> str:
    if pd.isna(cell):
        return "is missing"
    if isinstance(cell, pd.Timestamp):
        return f"= {describe.time_phrase(cell)}"
    return f"= {str(cell).lower() if isinstance(cell, bool) else spell(cell)}"


def score(args: Score) -> None:
    model = load_estimator(args.model)
    decision = parse_threshold(args.threshold, model)
    task_name = TaskName.CLASSIFICATION if hasattr(model, "classes_") else TaskName.REGRESSION
    losses = {name: getattr(model, name, None) for name in ("loss", "quantile")}
    task = scores.task_of({"task": task_name, **losses})
    target, weight = _column_names(model, args.target, args.weight)
    rows, without_target = _read_labelled(model, args, target, weight)
    check_range(losses["loss"], rows.target)

    answers = task.answer(model, rows.inputs)
    if answers.predicted.shape != (len(rows),):
        raise ValueError(_SEVERAL_TARGETS)
    if decision:
        answers = answers.decided(*decision)
    trivial = _trivial_answers(model, rows)
    found = {"model": task.score(answers, rows), "trivial": task.score(trivial, rows)}
    method = next((name for name, pair in ESTIMATORS.items() if type(model) in pair), None)
    report: Report = describe.rows_report(rows, task_name, without_target) | losses
    report |= {"weight": weight, "exposure": model._model.encoder.schema.exposure}
    report |= {"method": method, "scores": found, "plot": args.plot}
    by_accuracy = not decision  # a threshold gives up accuracy on purpose
    findings = yardsticks.shortfalls(task, found, "the model", method != "pool-elm", by_accuracy)
    findings += yardsticks.narrow_intervals(answers, rows, "these rows")
    if task.has_classes:
        scores.warn_of_unknown_classes(rows, model.classes_)
        report["by_class"] = scores.class_scores(answers.predicted, rows, model.classes_)
        report["threshold"] = decision and decision._asdict()
        findings += [] if decision else yardsticks.missed_class(report["by_class"])
        if len(model.classes_) == 2:
            decision = decision or Decision(scores.rarer_class(rows, model.classes_), 0.5)
            report["thresholds"] = scores.threshold_scores(answers, rows, *decision)
    if args.plot is not None:
        from jelm.cli.plot import save_plot

        save_plot(args.plot, model, method or "a model", rows, answers, decision)

    describe.conclude(report, findings, args.json, partial(_show_score, args, decision))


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


def _read_labelled(model: Any, args: Score, target: str, weight: Any) -> tuple[LabelledRows, int]:
    """The rows to score, with the model's own labels, and how many rows had no target."""
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list):
        raise ValueError(_SEVERAL_TARGETS)
    labels = {} if classes is None else {spell(c).strip(): c for c in classes.tolist()}
    # The target is read so that TRUE is the class True, and 2.0 the class 2.
    kind = Kind.NUMBER if all(spell(as_number(text)) == text for text in labels) else Kind.TEXT
    if labels and all(isinstance(label, bool) for label in labels.values()):
        kind = Kind.BOOLEAN
    kinds = {target: kind} | ({} if weight is None else {weight: Kind.NUMBER})
    inputs, others, _, exposure = read_rows(model, args.file, args.hints, kinds)
    rows = LabelledRows(inputs, others[target], others.get(weight), exposure=exposure)
    rows, without_target = usable_rows(rows, na_is_label="NA" in labels)
    if not len(rows):
        raise ValueError(f"no row of {args.file} has a value of {quoted(target)}")
    if classes is None:
        return as_rates(rows), without_target
    texts = rows.target.astype(object).map(spell)
    if not texts.isin(labels).any():
        found, known = listed(texts.unique().tolist()), listed(list(labels))
        raise ValueError(f"{quoted(target)} holds {found}, but the model's classes are {known}")
    actual = pd.Series([labels.get(text, text) for text in texts], texts.index, object, target)
    return replace(rows, target=actual), without_target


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


def _show_score(args: Score, decision: Decision | None, report: Report) -> None:
    which = f"{counted(report['rows'], 'row')} of {args.file}{describe.weight_phrase(report)}"
    show(f"Scores of {args.model} for {quoted(report['target'])} on {which}", "bold")
    if decision:
        show(f"Predicting {quoted(decision.label)} from a probability of {decision.probability:g}")
    show()
    describe.show_scores(report)
    if decision:
        show()
        show(f"Rows flagged as {quoted(decision.label)} at each --threshold", "bold")
        rows = []
        for each in report["thresholds"]:
            counts = f"{each['probability']:g}", f"{each['flagged']:,}"
            remark = "used above" * (each["probability"] == decision.probability)
            rows.append([*counts, *describe.precision_and_recall(each), remark])
        show_table(["threshold", "rows flagged", "precision", "recall", ""], rows, ())
    if report["plot"]:
        show()
        show(f"  plot: {report['plot']}")
