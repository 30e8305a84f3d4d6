"""Rows that sum up the others, such as Total and Average, which are not data."""

import math
import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.tables.types import log, quoted
from jelm.tables.values.durations import parse_duration
from jelm.tables.values.numbers import Number, parse_number, spell

_SUMS = {"total", "totals", "subtotal", "sum", "sums", "summe", "gesamt", "gesamtergebnis"}
_SUMS |= {"totale", "totaal", "totaux", "somme", "suma"}
_MEANS = {"average", "averages", "avg", "mean", "means", "mittelwert", "durchschnitt", "moyenne"}
_MEANS |= {"promedio", "gemiddelde"}
_EITHER = {"all", "overall"}
_OTHERS = {"median", "min", "minimum", "max", "maximum", "count"}
_OTHERS |= {"sd", "std", "stdev", "stddev", "deviation"}

_MOST_ROWS = 8  # of summaries at the end
_ENOUGH_ROWS = 5  # for a sum to be more than a coincidence
_SEARCHED_ROWS = 1000  # at each end of the table, for subtotals
_MOST_PARSED = 10_000  # rows of text worth parsing to check a row that has no label


def without_totals(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` less the rows at its end that provably sum it up. Doubtful ones get a note."""
    from_the_end = range(len(frame) - 1, 1, -1)[:_MOST_ROWS]
    labels = {position: _label(frame, position) for position in from_the_end}
    suspects = takewhile(lambda p: labels[p] or _lacks_a_label(frame.iloc[p]), from_the_end)
    positions = sorted(suspects) or list(from_the_end[:1])
    for start in positions:
        rows = range(start, len(frame))
        verdicts = list(takewhile(bool, (_verdict(frame, start, p, labels[p]) for p in rows)))
        if "proven" in verdicts and len(verdicts) == len(rows):
            for row in frame.index[start:]:
                log.warning(f"left out row {row}, which holds the totals of the rows above it")
            frame = frame.iloc[:start]
            break
        if verdicts:
            row = frame.index[start]
            sign = "is labelled as" if labels[start] else "looks like"
            log.warning(f"row {row} {sign} a total, but is read as data (see --skip-row)")
    _note_subtotals(frame, min(positions, default=0))
    return frame


def _label(frame: pd.DataFrame, position: int) -> set[str]:
    """The words that call a row a summary."""
    found: set[str] = set()
    for column, cell in enumerate(frame.iloc[position]):
        words = _summary_words(cell)
        if words and (words & _SUMS or _is_unique(cell, frame.iloc[:, column])):
            found |= words
    return found


def _summary_words(cell: object) -> set[str]:
    """Total sales and Average price are summaries, but Max Miller is not."""
    words = set(re.findall(r"\w+", cell.casefold())) if isinstance(cell, str) else set()
    if words <= _EITHER | _OTHERS:
        return words
    return words & (_SUMS | _MEANS) if len(words) <= 3 else set()


def _lacks_a_label(row: pd.Series) -> bool:
    return any(map(_is_empty, row)) and not _has_words(row)


def _has_words(row: pd.Series) -> bool:
    return not all(_is_empty(cell) or _number(cell) for cell in row)


def _is_empty(cell: object) -> bool:
    return spell(cell).strip() in ("", "nan", "None", "NaT", "<NA>")


def _number(cell: object) -> Number | None:
    if isinstance(cell, float):
        return Number(cell, cell) if math.isfinite(cell) else None
    text = spell(cell).strip()
    return parse_number(text) or parse_duration(text)


def _verdict(frame: pd.DataFrame, end: int, position: int, label: set[str]) -> str | None:
    """Whether the row at `position` sums up those before `end`: "proven", "likely" or None."""
    checks = _statistics(frame, end, position, parse=bool(label) or end <= _MOST_PARSED)
    if label:
        found = list(checks) if label - _OTHERS else []
        is_mean = bool(label & (_MEANS | _EITHER)) and 2 * found.count("mean") >= max(len(found), 1)
        return "proven" if "sum" in found or is_mean else "likely"

    found = []
    for statistic in checks:
        found.append(statistic)
        if found.count(None) > 2:  # a ratio or two may be neither a sum nor a mean
            return None
    sums, matches = found.count("sum"), len(found) - found.count(None)
    if 2 * matches <= len(found):
        return None
    row = frame.iloc[position]
    signs = (matches >= 2) + (end >= _ENOUGH_ROWS) + _lacks_a_label(row)
    if sums and signs >= 2 and not _has_words(row) and not _doubles(frame.iloc[end - 1], row):
        return "proven"
    return "likely" if matches >= 2 or signs >= 2 or (sums and signs) else None


def _doubles(above: pd.Series, row: pd.Series) -> bool:
    """In 1, 2, 4, ..., 1024 each value is very nearly the sum of those before it."""
    pairs = zip(map(_number, above), map(_number, row), strict=True)
    return any(a and b and b.with_point == 2 * a.with_point != 0 for a, b in pairs)


def _statistics(frame: pd.DataFrame, end: int, position: int, parse: bool) -> Iterator[str | None]:
    """For each number in a row: is it the "sum" of its column up to `end`, the "mean", or None."""
    for _, column in frame.items():
        if not (number := _number(column.iloc[position])):
            continue
        if column.dtype.kind in "if":
            parts = column.iloc[:end].to_numpy(float, na_value=np.nan)
            yield _statistic(parts, number.with_point)
        elif parse:
            numbers = [n for cell in column.iloc[:end] if (n := _number(cell))]
            point, comma = (
                _statistic(np.array([n.value(mark) for n in numbers]), number.value(mark))
                for mark in ".,"
            )
            yield point or comma


@np.errstate(over="ignore", invalid="ignore")  # a sum that overflows matches nothing
def _statistic(parts: NDArray[np.float64], value: float) -> str | None:
    parts = parts[np.isfinite(parts)]
    if np.count_nonzero(parts) < 2 or not value:
        return None
    total = float(parts.sum())
    if math.isclose(total, value, rel_tol=1e-3):
        return "sum"
    # A mean is rounded to the digits shown, and must be near enough not to be any ordinary value.
    rounding = 0.51 * 10.0 ** -len(f"{value:.10g}".partition(".")[2])
    error = abs(total / len(parts) - value)
    return "mean" if error <= rounding and error < parts.std() / 20 else None


def _note_subtotals(frame: pd.DataFrame, end: int) -> None:
    """Point out a row before `end` that is labelled as a total. Labels come early in a row."""
    positions = np.r_[: min(end, _SEARCHED_ROWS), max(end - _SEARCHED_ROWS, _SEARCHED_ROWS) : end]
    for _, column in frame.iloc[:, :3].items():
        if column.dtype.kind != "O":
            continue
        for row, cell in column.iloc[positions].astype(str).drop_duplicates().items():
            words = _summary_words(cell)
            if words & _SUMS or (words & _MEANS and _is_unique(cell, column)):
                log.warning(
                    f"row {row} is labelled {quoted(cell)}, but is read as data (see --skip-row)"
                )
                return


def _is_unique(cell: object, column: pd.Series) -> bool:
    """A label of a summary stands once, whereas a rating of "average" recurs."""
    return bool(column.isin([cell]).sum() == 1)
