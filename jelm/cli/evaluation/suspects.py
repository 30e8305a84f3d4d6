"""Warn of inputs that flatter a model: identifiers, subjects, and columns that leak the target."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli.evaluation.labelled import LabelledRows
from jelm.cli.output.messages import log
from jelm.tables import quoted

_FEWEST_ROWS = 20  # among fewer, anything may happen by chance
_ROWS_EXAMINED = 5000
_MOST_WARNINGS = 5
_GIVEAWAY = 0.02  # of the target's variation, left unexplained by one column
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|key|index|idx|no|nr|number|row|serial|uuid)\W*$)|[a-z](?:Id|ID)$"
)
_SUBJECT_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|subject|patient)\W*$)|[a-z](?:Id|ID)$")


def warn_of_suspects(rows: LabelledRows, has_classes: bool) -> None:
    if len(rows) < _FEWEST_ROWS:
        return
    # A random order, so that rows with equal inputs are not also neighbours in a sorted file.
    examined = np.random.default_rng(0).permutation(len(rows))[:_ROWS_EXAMINED]
    sample = rows.target.iloc[examined]
    outcome = pd.factorize(sample)[0] if has_classes else sample.rank().to_numpy()
    leak = f"gives {quoted(sample.name)} away almost by itself, as a leak would"
    findings = []
    for name, column in rows.inputs.items():
        if rows.time is not None and name == rows.time.name:
            continue  # the scores are for later times, so it cannot flatter them
        if _is_identifier(column):
            finding = "looks like an identifier, which says nothing about new rows: consider --drop"
        elif rows.group is None and _names_subjects(column):
            finding = "seems to name subjects with several rows each: consider --group"
        elif _unexplained(column.iloc[examined], outcome, has_classes) < _GIVEAWAY:
            finding = f"{leak}: consider --drop"
        else:
            continue
        findings.append(f"column {quoted(name)} {finding} {quoted(name)}")
    for finding in findings[:_MOST_WARNINGS]:
        log.warning(finding)
    if len(findings) > _MOST_WARNINGS:
        log.warning(f"{len(findings) - _MOST_WARNINGS:,} more columns are suspect in the same ways")


def _is_identifier(column: pd.Series) -> bool:
    values = column.dropna()
    if len(values) < _FEWEST_ROWS:
        return False
    if values.dtype == "category":
        return values.nunique() >= 0.9 * len(values)
    if values.dtype != np.float64 or (values.iloc[:100] % 1).any():
        return False
    if (values % 1).any() or values.nunique() < 0.9 * len(values):
        return False
    is_counter = values.is_unique and values.max() - values.min() < 1.25 * len(values)
    return bool(is_counter or _IDENTIFIER_NAME.search(str(column.name)))


def _names_subjects(column: pd.Series) -> bool:
    if not _SUBJECT_NAME.search(str(column.name)):
        return False
    return _FEWEST_ROWS <= column.nunique() < 0.9 * column.count()


def _unexplained(column: pd.Series, outcome: NDArray[np.number], has_classes: bool) -> float:
    """The Delta Test along one input: how rows next to each other differ, against any two rows."""
    is_text = column.dtype == "category"
    position = pd.factorize(column, sort=not is_text, use_na_sentinel=False)[0]
    order = np.argsort(position, kind="stable")
    steps = np.diff(outcome[order].astype(float))
    if is_text:  # categories have no order, so only rows of the same one are neighbours
        steps = steps[np.diff(position[order]) == 0]
    if len(steps) < 0.8 * len(outcome) or np.ptp(outcome) == 0:
        return 1.0
    if not has_classes:
        return float(np.mean(steps**2) / (2 * np.var(outcome)))
    shares = np.bincount(outcome.astype(int)) / len(outcome)
    by_chance = len(steps) * (1 - np.sum(shares**2))
    borders = 0 if is_text else np.count_nonzero(shares) - 1  # even a perfect split has these
    if by_chance < borders + _FEWEST_ROWS / 2:  # too few rows outside the largest class to tell
        return 1.0
    return float((np.count_nonzero(steps) - borders) / by_chance)
