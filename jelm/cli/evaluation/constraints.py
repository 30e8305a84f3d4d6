"""`--increasing` and `--decreasing`: the columns that a prediction must follow one way."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from jelm.cli.evaluation.training import TrainingFile
from jelm.cli.options import TaskName
from jelm.cli.output.messages import Refusal, note
from jelm.tables import find_column, folded, listed, quoted, spell


def constrained(
    training: TrainingFile, file: Path, increasing: Sequence[str], decreasing: Sequence[str]
) -> TrainingFile:
    """With the constraints, and with each constrained text column in its order."""
    inputs, signs = training.rows.inputs.copy(deep=False), dict[str, int]()
    for flag, sign, requests in (("--increasing", 1, increasing), ("--decreasing", -1, decreasing)):
        for request in requests:
            name, order = _parse(request, list(inputs.columns))
            if signs.setdefault(name, sign) != sign:
                raise Refusal(f"{quoted(name)} cannot be both --increasing and --decreasing")
            if inputs[name].dtype == "category":
                inputs[name] = _ordered(inputs[name], order or _stored_order(file, name), flag)
            elif order:
                raise Refusal(f"{flag} {quoted(name)} takes no order, since it does not hold text")
    if training.task is TaskName.CLASSIFICATION:
        classes = sorted(training.rows.target.unique())
        if len(classes) > 2:
            raise Refusal(f"a constraint needs two classes or numbers, not {len(classes)} classes")
        note(f"the constraints are on the probability of {quoted(classes[1])}")
    return replace(training, rows=replace(training.rows, inputs=inputs), monotonic=signs)


def _parse(request: str, columns: list[str]) -> tuple[str, list[str]]:
    """COL, or COL=LABEL,LABEL. A name or a label may hold = too, so the longest name wins."""
    known = set(map(folded, columns))
    ends = [place for place, mark in enumerate(request + "=") if mark == "="]
    end = max((end for end in ends if folded(request[:end]) in known), default=ends[0])
    labels = next(csv.reader([request[end + 1 :].replace("\n", " ")], skipinitialspace=True), [])
    return find_column(request[:end], columns), labels


def _stored_order(file: Path, name: str) -> list[str]:
    """Of the formats, only Parquet can say that labels have an order."""
    if file.suffix.lower() != ".parquet":
        return []
    import pyarrow.parquet as pq

    fields = [field for field in pq.read_schema(file) if folded(field.name) == folded(name)]
    if len(fields) != 1 or not getattr(fields[0].type, "ordered", False):
        return []
    stored = pd.read_parquet(file, columns=[fields[0].name]).iloc[:, 0]
    return [spell(label).strip() for label in stored.cat.categories]


def _ordered(column: pd.Series, order: list[str], flag: str) -> pd.Series:
    name, labels = quoted(column.name), sorted(column.dropna().unique())
    if not order:
        example = quoted(f"{column.name}={','.join(labels[:3])}{',…' * (len(labels) > 3)}", 200)
        raise Refusal(
            f"{name} holds labels, so list them from lowest to highest, as in {flag} {example}"
        )
    if len(set(order)) < len(order):
        raise Refusal(f"the order for {name} lists a label twice")
    if absent := [label for label in labels if label not in order]:
        raise Refusal(f"the order for {name} must list every label, and lacks {listed(absent)}")
    return column.cat.set_categories(order, ordered=True)
