"""Where the table lies among the cells: its names, its header, and its blank rows and totals."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.spelling import counted, folded, listed, quoted, spell, tidy
from jelm.tables import parsing
from jelm.tables.parsing import MISSING_NUMBER, MISSING_TEXT, Number, parse_date, parse_number
from jelm.tables.types import Hints, Request, TableError, log

Row = Sequence[str]

SAMPLE_ROWS = 200

_SUMS = {"total", "totals", "subtotal", "sum", "sums", "summe", "gesamt", "gesamtergebnis"}
_SUMS |= {"totale", "totaal", "totaux", "somme", "suma"}
_MEANS = {"average", "averages", "avg", "mean", "means", "mittelwert", "durchschnitt", "moyenne"}
_MEANS |= {"promedio", "gemiddelde"}
_EITHER = {"all", "overall"}
_OTHERS = {"median", "min", "minimum", "max", "maximum", "count"}
_OTHERS |= {"sd", "std", "stdev", "stddev", "deviation"}

_READ_ANYWAY = "but is read as data (see --skip-row)"
_MOST_ROWS = 8  # of summaries at the end
_ENOUGH_ROWS = 5  # for a sum to be more than a coincidence
_SEARCHED_ROWS = 1000  # at each end of the table, for subtotals
_MOST_PARSED = 10_000  # rows of text worth parsing to check a row that has no label


def _unnamed(position: int) -> str:
    return f"column{position + 1}"


def column_names(header: Iterable[str]) -> list[str]:
    """A distinct name for each cell of a header."""
    names = [" ".join(tidy(cell).split()) or _unnamed(i) for i, cell in enumerate(header)]
    taken = set(names)
    uses: dict[str, int] = defaultdict(int)
    for position, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while (renamed := f"{name}.{uses[name]}") in taken:
                uses[name] += 1
            taken.add(renamed)
            names[position] = renamed
            log.warning(f"column {position + 1} repeats a name, and is called {quoted(renamed)}")
    return names


def holds_all(header: Iterable[str], names: Iterable[str]) -> bool:
    return {folded(name) for name in names} <= {folded(cell) for cell in header}


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column that `name` means. An exact match wins; otherwise case and spacing are free."""
    return find_columns([name], columns)[name]


def find_columns(names: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column that each of `names` means."""
    alike: dict[str, list[str]] = defaultdict(list)
    for column in columns:
        alike[folded(column)].append(column)
    found, absent = {}, []
    for name in names:
        matches = alike.get(folded(name), [])
        if name in matches or len(matches) == 1:
            found[name] = name if name in matches else matches[0]
        elif matches:
            raise TableError(f"{quoted(name)} could mean any of the columns {listed(matches)}")
        else:
            absent.append(name)
    if not absent:
        return found
    problem = f"there is no column {quoted(absent[0])}"
    problem += f" (nor {listed(absent[1:])})" if absent[1:] else ""
    unclaimed = {folded(column): column for column in sorted(set(columns) - set(found.values()))}
    advice = f"The columns are {listed(columns)}"
    if len(columns) == 1:
        advice = f"The only one is {listed(columns)}; if that is several, pass --delimiter"
    elif nearest := difflib.get_close_matches(folded(absent[0]), unclaimed):
        advice = f"Did you mean {' or '.join(quoted(unclaimed[n]) for n in nearest)}?"
    raise TableError(f"{problem}. {advice}")


def kept_columns(request: Request, columns: Sequence[str]) -> list[str]:
    """The distinct columns that `request` asks to keep, in its order."""
    return list(dict.fromkeys(find_columns(request.keep, columns).values()))


def find_header(rows: Sequence[Row], request: Request, hints: Hints) -> int:
    """The header's row number, counted from 1, or 0 if the user says that there is none."""
    if hints.header_row is not None:
        number = hints.header_row
        if number and not (0 < number <= len(rows) and _filled(rows[number - 1])):
            raise TableError(f"--header-row is {number}, but that row holds nothing")
        return number
    numbered = {n: r for n, r in enumerate(rows, 1) if _filled(r) and n not in hints.skip_rows}
    if not numbered:
        raise TableError("the file is empty")
    number, known = _first_full_row(numbered), request.kinds
    if not holds_all(numbered[number], known):
        naming = (n for n, row in numbered.items() if holds_all(row, known) and _all_words(row))
        number = next(naming, number)
    if not (request.exact and holds_all(numbered[number], known)):
        _check_names(numbered, number, MISSING_NUMBER | set(hints.missing))
    if skipped := sum(n < number for n in numbered):
        above = f"leaving out {counted(skipped, 'row')} above it"
        log.warning(f"row {number} is read as the header, {above} (--header-row overrides this)")
    return number


def _first_full_row(rows: dict[int, Row]) -> int:
    # The second largest, so that one damaged row does not set the table's width.
    width = sorted(map(_filled, rows.values()))[-2:][0]
    for (number, row), (_, below) in pairwise(rows.items()):
        if not _is_title(row, width) and not _is_above_header(row, below):
            return number
    return max(rows)


def _is_title(row: Row, width: int) -> bool:
    """Whether `row` is a title, a comment, or a detail of the export such as `Author,Ada`."""
    filled = _filled(row)
    if filled >= width or (filled == width - 1 and not row[0].strip()):  # an unnamed index
        return False
    is_detail = filled == 2 and not _filled(row[width - 1 :])
    return filled <= width / 2 or is_detail or row[0].startswith("#")


def _is_above_header(row: Row, below: Row) -> bool:
    """Whether `row` is a title of many words, or group names with gaps, above the true names."""
    is_longer = _filled(row) > len(below) == _filled(below) > 1
    has_gaps = _filled(row[1:]) < _filled(below[1:]) - 1
    return (is_longer or has_gaps) and _all_words(below) and len(set(below)) == len(below)


def _check_names(rows: dict[int, Row], number: int, gaps: Collection[str]) -> None:
    """Refuse a header that has a value or a gap above every column of values."""
    body = [row for n, row in rows.items() if n > number]
    header = {i: cell.strip() for i, cell in enumerate(rows[number]) if cell.strip()}
    columns = [(name, [r[i].strip() for r in body if i < len(r)]) for i, name in header.items()]
    starts = [(name, [cell for cell in cells if cell not in gaps][:5]) for name, cells in columns]
    above_values = [name for name, cells in starts if any(map(_is_value, cells))]
    values = [name for name in above_values if _is_value(name)]
    only_data = all(name in gaps or name in values for name in above_values)
    # Na may be sodium, and NA North America, but ? is never a name.
    surely_gaps = set(above_values) & MISSING_TEXT or len(set(above_values)) < len(above_values)
    has_gaps = any(name in gaps for name, _ in columns)
    if only_data and number == min(rows) and not has_gaps and _rise_evenly(values):
        log.warning(f"the numbers in row {number} are read as names (if not, pass --header-row 0)")
    elif only_data and (values or surely_gaps):
        raise TableError(
            f"row {number} holds values such as {quoted((values or above_values)[0])}, not column "
            "names. Pass --header-row 0 if the file has no header (the columns are then column1, "
            f"column2, ...), or --header-row {number} if these are the names"
        )
    elif 2 * sum(n in values or n in gaps or n in cells for n, cells in columns) > len(columns):
        doubt = "though it looks like the rows below it (--header-row 0 if the file has no header)"
        log.warning(f"row {number} is read as the names, {doubt}")


def _rise_evenly(cells: Sequence[str]) -> bool:
    """Whether `cells` are like years, wavelengths or 0, 1, 2, which are names."""
    values = [number.with_point for cell in cells if (number := parse_number(cell))]
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    return len(values) >= 3 and len(steps) == 1 and min(steps) > 0


def header_above_row_names(rows: Sequence[Row], hints: Hints) -> int | None:
    """The row of a header that is one name short, as R's write.table puts it above row names."""
    numbered = {n: r for n, r in enumerate(rows, 1) if _filled(r) and n not in hints.skip_rows}
    number = hints.header_row
    if number is None:
        number = next((n for n, row in numbered.items() if not row[0].startswith("#")), 0)
    body = [row for n, row in numbered.items() if n > number]
    if number not in numbered or any(len(row) != len(numbered[number]) + 1 for row in body):
        return None
    if not any(row[-1].strip() for row in body):  # a separator ends each row, or there is none
        return None
    if len({row[0].strip() for row in body} - {""}) < len(body):  # R's row names are distinct
        return None
    # Otherwise the short row may be a title, and the next one the header.
    is_data = any(map(_is_value, body[0])) and _all_words(numbered[number])
    return number if is_data or hints.header_row else None


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    number = parse_number(cell.strip())
    return not number.unit[:1].isalpha() if number else parse_date(cell) is not None


def _all_words(row: Row) -> bool:
    return not any(map(_is_value, row))


def empty_rows(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows hold nothing. Each column looks only at the rows still in doubt."""
    doubtful = np.arange(len(frame))
    for _, column in sorted(frame.items(), key=lambda item: item[1].dtype.kind == "O"):
        cells = column.iloc[doubtful].to_numpy()
        empty = pd.isna(cells)
        if cells.dtype == object:
            empty |= np.fromiter((isinstance(c, str) and not c.strip() for c in cells), bool)
        if not len(doubtful := doubtful[empty]):
            break
    rows = np.zeros(len(frame), bool)
    rows[doubtful] = True
    return rows


def without_blank_rows(frame: pd.DataFrame, blank: NDArray[np.bool_]) -> pd.DataFrame:
    if not blank.any():
        return frame
    first = frame.index[int(blank.argmax())]
    log.warning(f"left out {counted(int(blank.sum()), 'blank row')}, from row {first}")
    return frame[~blank]


def is_padding(frame: pd.DataFrame, position: int) -> bool:
    """Whether a column has neither a name nor a value, as after a separator that ends each row."""
    is_unnamed = frame.columns[position] == _unnamed(position)
    return is_unnamed and bool(empty_rows(frame.iloc[:, [position]]).all())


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
            log.warning(f"row {row} {sign} a total, {_READ_ANYWAY}")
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
    return parse_number(text) or parsing.parse_duration(text)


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
            readings = ((np.array([n.value(m) for n in numbers]), number.value(m)) for m in ".,")
            point, comma = (_statistic(*reading) for reading in readings)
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
    for column in (column for _, column in frame.iloc[:, :3].items() if column.dtype.kind == "O"):
        for row, cell in column.iloc[positions].astype(str).drop_duplicates().items():
            words = _summary_words(cell)
            if words & _SUMS or (words & _MEANS and _is_unique(cell, column)):
                log.warning(f"row {row} is labelled {quoted(cell)}, {_READ_ANYWAY}")
                return


def _is_unique(cell: object, column: pd.Series) -> bool:
    """A label of a summary stands once, whereas a rating of "average" recurs."""
    return bool(column.isin([cell]).sum() == 1)
