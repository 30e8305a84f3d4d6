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
from jelm.cli.saved import load_estimator, parse_output, parse_threshold, read_rows
from jelm.cli.terminal import show_json
from jelm.evaluation import note
from jelm.evaluation.scores import COVERAGE, Answers, has_intervals
from jelm.evaluation.splits import checked_exposure
from jelm.explain.contributions import base_values
from jelm.export.parts import Decision, suffix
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
    output: str | None,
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
    if output is not None and not (num_reasons and has_classes):
        raise ValueError("--output names the class that --reasons should speak for")
    decision = parse_threshold(threshold, model)
    favoured = None if output is None else parse_output(output, model)

    inputs, _, kept, exposure = read_rows(model, file, hints, others={}, keep=keep)
    if has_classes:
        answers = _classes(model, inputs, decision)
    else:
        answers = _quantities(model, inputs, coverage or COVERAGE)
    if exposure is not None:
        answers = _for_exposure(answers, exposure, model.metadata_["usual_exposure"])
    if favoured is not None:
        texts = reasons(model, inputs, num_reasons, favoured, f" for {output}", in_favour=True)
        answers |= {f"reason_{n + 1}": texts[:, n] for n in range(num_reasons)}
    elif num_reasons:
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
            texts = reasons(model, inputs, count, target, "")
        for label in labels[target][len(labels[target]) == 2 :] if labels else ():
            rows = (answers[f"prediction{suffix(target)}"] == label) | (len(labels[target]) == 2)
            if rows.any():
                output = label if len(labels) == 1 else (target, label)
                texts[rows] = reasons(model, inputs[rows], count, output, f" for {spell(label)}")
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


def reasons(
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
        texts[rows, ranks] = [
            f"{column.name} {_value(cell)} ({signed(part, as_factor)}{towards})"
            for cell, part in cells
        ]
    return texts


def _value(cell: Any) -> str:
    if pd.isna(cell):
        return "is missing"
    if isinstance(cell, pd.Timestamp):
        return f"= {str(cell).removesuffix(' 00:00:00')}"
    return f"= {str(cell).lower() if isinstance(cell, bool) else spell(cell)}"
