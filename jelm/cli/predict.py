"""`jelm predict`: a row of output for each row of the file, in order."""

import sys
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli.describe import signed
from jelm.cli.saved import load_estimator, parse_threshold, read_rows
from jelm.cli.terminal import show_json
from jelm.evaluation import note
from jelm.evaluation.scores import COVERAGE, Answers, has_intervals
from jelm.explain.contributions import base_values
from jelm.export.parts import Decision
from jelm.tables import Hints, quoted, spell, write_csv

Columns = dict[str, Any]

_JSON_KEYS = ("row", "warnings")


def run(
    model_path: Path,
    file: Path,
    hints: Hints,
    keep: Sequence[str],
    coverage: float | None,
    threshold: str | None,
    num_reasons: int,
    as_json: bool,
) -> None:
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9, not {coverage:g}")
    model = load_estimator(model_path)
    has_classes = hasattr(model, "classes_")
    if has_classes and coverage is not None:
        raise ValueError("--coverage is for regression, and this model predicts classes")
    if coverage is not None and not has_intervals(model):
        raise ValueError("--coverage is for intervals, and this simplified model has none")
    if num_reasons:
        base_values(model._model)  # another method is refused before the file is read
    decision = parse_threshold(threshold, model)

    inputs, _, kept = read_rows(model, file, hints, others={}, keep=keep)
    if has_classes:
        answers = _classes(model, inputs, decision)
    else:
        answers = _quantities(model, inputs, coverage or COVERAGE)
    if num_reasons:
        answers |= _reasons(model, inputs, answers, num_reasons)
    copies = _named_apart(kept, [*answers, *(_JSON_KEYS if as_json else ())])
    table = pd.DataFrame(copies | answers)
    if as_json:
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
        answers, suffix = Answers.of_classes(labels, chances), _suffix(target)
        if decision:
            answers = answers.decided(*decision)
        columns[f"prediction{suffix}"] = answers.predicted
        columns |= {f"probability{suffix}_{c}": chances[:, i] for i, c in enumerate(labels)}
    return columns


def _quantities(model: Any, inputs: pd.DataFrame, coverage: float) -> Columns:
    parts = {"prediction": model.predict(inputs)}
    if has_intervals(model):
        parts["lower"], parts["upper"] = model.predict_interval(inputs, coverage=coverage)
    parts = {name: np.reshape(values, (len(inputs), -1)) for name, values in parts.items()}
    return {
        name + _suffix(target): values[:, target]
        for target in range(parts["prediction"].shape[1])
        for name, values in parts.items()
    }


def _reasons(model: Any, inputs: pd.DataFrame, answers: Columns, count: int) -> Columns:
    """Of two classes, the reasons are for the second. Of more, they are for the one predicted."""
    columns: Columns = {}
    labels = [target.classes.tolist() for target in model._model.labels]
    for target in range(len(labels) or len(model._model.scale.centre)):
        texts = np.empty((len(inputs), count), object)
        if not labels:
            texts = reasons(model, inputs, count, target, "")
        for label in labels[target][len(labels[target]) == 2 :] if labels else ():
            rows = (answers[f"prediction{_suffix(target)}"] == label) | (len(labels[target]) == 2)
            if rows.any():
                output = label if len(labels) == 1 else (target, label)
                texts[rows] = reasons(model, inputs[rows], count, output, f" for {spell(label)}")
        columns |= {f"reason{_suffix(target)}_{n + 1}": texts[:, n] for n in range(count)}
    return columns


def _suffix(target: int) -> str:
    return f"_{target + 1}" if target else ""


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


def reasons(
    model: Any, inputs: pd.DataFrame, count: int, output: Any, towards: str
) -> NDArray[Any]:
    """Shaped (rows, count), such as `carat = 1.2 (+4,210)`, and blank past the last with a part."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # predicting said them
        parts = model.contributions(inputs, output).to_numpy()[:, :-1]
    largest = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :count]
    texts = np.full((len(inputs), count), None, object)
    for place, column in enumerate(model.columns_):
        rows, ranks = np.nonzero((largest == place) & (parts[:, [place]] != 0))
        cells = zip(inputs.iloc[rows, place].tolist(), parts[rows, place].tolist(), strict=True)
        texts[rows, ranks] = [
            f"{column.name} {_value(cell)} ({signed(part)}{towards})" for cell, part in cells
        ]
    return texts


def _value(cell: Any) -> str:
    if pd.isna(cell):
        return "is missing"
    if isinstance(cell, pd.Timestamp):
        return f"= {str(cell).removesuffix(' 00:00:00')}"
    return f"= {str(cell).lower() if isinstance(cell, bool) else spell(cell)}"
