"""Warn of suspect columns: identifiers, subjects, leaks of the target, and codes for no value."""

import re
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.evaluation import log
from jelm.evaluation.splits import LabelledRows
from jelm.spelling import counted, quoted, spell

_FEWEST_ROWS = 20  # among fewer, anything may happen by chance
_ROWS_EXAMINED = 5000
_MOST_WARNINGS = 5
_GIVEAWAY = 0.02  # of the target's variation, left unexplained by one column
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|key|index|idx|no|nr|number|row|serial|uuid)\W*$)|[a-z](?:Id|ID)$"
)
_SUBJECT_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|subject|patient)\W*$)|[a-z](?:Id|ID)$")
_GAP = 3  # times the range of the other values
_MOST_FAR = 3  # different values at each end
_USUAL_CODE = re.compile(r"-?(?:9+[6-8]?|88+|77+)(?:\.9+)?")
# Any other value is suspect only if it is this common, beside this many different values.
_LEAST_SHARE, _LEAST_ROWS, _LEAST_OTHERS = 0.01, 5, 10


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
        like_subject = rows.group is None and _SUBJECT_NAME.search(str(name))
        if _is_identifier(column):
            finding = "looks like an identifier, which says nothing about new rows: consider --drop"
        elif like_subject and _FEWEST_ROWS <= column.nunique() < 0.9 * column.count():
            finding = "seems to name subjects with several rows each: consider --group"
        elif _unexplained(column.iloc[examined], outcome, has_classes) < _GIVEAWAY:
            finding = f"{leak}: consider --drop"
        else:
            continue
        findings.append(f"column {quoted(name)} {finding} {quoted(name)}")
    _warn_of_some(findings, "columns are suspect in the same ways")


def _warn_of_some(findings: list[str], rest: str) -> None:
    for finding in findings[:_MOST_WARNINGS]:
        log.warning(finding)
    if len(findings) > _MOST_WARNINGS:
        log.warning(f"{len(findings) - _MOST_WARNINGS:,} more {rest}")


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


def warn_of_missing_codes(table: pd.DataFrame) -> None:
    """Numbers such as 8888 or -999 may stand for "not measured"."""
    findings = []
    for name, column in table.select_dtypes(np.float64).items():
        values, counts = np.unique(column.dropna(), return_counts=True)
        others = np.delete(values, codes := _codes(values, counts))
        findings += [
            f"column {quoted(name)} has {spell(values[code])} in {counted(counts[code], 'row')}, "
            f"far from its other values ({others[0]:g} to {others[-1]:g}). If it means no value, "
            f"pass --missing {spell(values[code])}"
            for code in codes
        ]
    _warn_of_some(findings, "such values are not listed")


def _codes(values: NDArray[np.float64], counts: NDArray[np.intp]) -> list[int]:
    """The places of the suspect ones among sorted, distinct `values`. 0 is never one."""
    found = set()
    for low, high in product(range(_MOST_FAR + 1), repeat=2):
        others = values[low : max(len(values) - high, 0)]
        if len(others) < 2:
            continue
        first, last = float(others[0]), float(others[-1])
        reach = _GAP * (last - first)
        ends = {i: float(values[i]) for i in (*range(low), *range(low + len(others), len(values)))}
        if any(first - reach <= value <= last + reach for value in ends.values()):
            continue
        for place, value in ends.items():
            alone = sum(abs(value - other) <= reach for other in ends.values()) == 1
            common = counts[place] >= max(_LEAST_ROWS, _LEAST_SHARE * counts.sum())
            usual = counts[place] > 1 and _USUAL_CODE.fullmatch(spell(value))
            if usual or (value and alone and common and len(others) >= _LEAST_OTHERS):
                found.add(place)
    # Beside incomes, -999 is not far, but nothing else is negative.
    only_negative = len(values) > _LEAST_OTHERS and values[0] <= -99 and values[1] >= 0
    if only_negative and counts[0] > 1 and _USUAL_CODE.fullmatch(spell(values[0])):
        found.add(0)
    return sorted(found)
