"""Find the row of column names among the first rows of a text file or a sheet."""

from collections.abc import Sequence
from itertools import pairwise

from jelm.tables.layout.names import holds_all
from jelm.tables.types import Hints, Request, TableError, counted, log, quoted
from jelm.tables.values.dates import parse_date
from jelm.tables.values.numbers import parse_number

Row = Sequence[str]

SAMPLE_ROWS = 200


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
        _refuse_data(numbered, number)
    if skipped := sum(n < number for n in numbered):
        log.warning(
            f"row {number} is read as the header, leaving out {counted(skipped, 'row')} above it "
            "(--header-row overrides this)"
        )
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


def _refuse_data(rows: dict[int, Row], number: int) -> None:
    """Refuse a header that has a value above every column of values."""
    header, body = rows[number], [row for n, row in rows.items() if n > number]
    above_values = [
        cell.strip()
        for position, cell in enumerate(header)
        if cell.strip() and any(_is_value(r[position]) for r in body[:5] if position < len(r))
    ]
    if not above_values or not all(map(_is_value, above_values)):
        return
    # Years, wavelengths and 0, 1, 2 are names: they rise in equal steps.
    values = [n.with_point for cell in above_values if (n := parse_number(cell))]
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    if number == min(rows) and len(values) >= 3 and len(steps) == 1 and min(steps) > 0:
        log.warning(
            f"the numbers in row {number} are read as names (--header-row 0 if they are not)"
        )
        return
    raise TableError(
        f"row {number} holds values such as {quoted(above_values[0])}, not column names. Pass "
        "--header-row 0 if the file has no header (the columns are then column1, column2, ...), "
        f"or --header-row {number} if these are the names"
    )


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    number = parse_number(cell.strip())
    return not number.unit[:1].isalpha() if number else parse_date(cell) is not None


def _all_words(row: Row) -> bool:
    return not any(map(_is_value, row))
