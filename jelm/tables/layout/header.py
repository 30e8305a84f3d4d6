"""Find the row of column names among the first rows of a text file or a sheet."""

from collections.abc import Collection, Sequence
from itertools import islice, pairwise

from jelm.tables.layout.names import holds_all
from jelm.tables.types import Hints, Request, TableError, counted, log, quoted
from jelm.tables.values.dates import parse_date
from jelm.tables.values.gaps import MISSING_NUMBER, MISSING_TEXT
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
        _check_names(numbered, number, MISSING_NUMBER | set(hints.missing))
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


def _check_names(rows: dict[int, Row], number: int, gaps: Collection[str]) -> None:
    """Refuse a header that has a value or a gap above every column of values."""
    body = [row for n, row in rows.items() if n > number]
    columns = [
        (cell.strip(), [row[position].strip() for row in body if position < len(row)])
        for position, cell in enumerate(rows[number])
        if cell.strip()
    ]
    above_values = [name for name, cells in columns if _begins_with_values(cells, gaps)]
    values = [name for name in above_values if _is_value(name)]
    only_data = all(name in gaps or name in values for name in above_values)
    # Na may be sodium, and NA North America, but ? is never a name.
    surely_gaps = set(above_values) & MISSING_TEXT or len(set(above_values)) < len(above_values)
    has_gaps = any(name in gaps for name, _ in columns)
    if only_data and number == min(rows) and not has_gaps and _rise_evenly(values):
        log.warning(
            f"the numbers in row {number} are read as names (--header-row 0 if they are not)"
        )
    elif only_data and (values or surely_gaps):
        raise TableError(
            f"row {number} holds values such as {quoted((values or above_values)[0])}, not column "
            "names. Pass --header-row 0 if the file has no header (the columns are then column1, "
            f"column2, ...), or --header-row {number} if these are the names"
        )
    elif 2 * sum(n in values or n in gaps or n in cells for n, cells in columns) > len(columns):
        log.warning(
            f"row {number} is read as the names, though it looks like the rows below it "
            "(--header-row 0 if the file has no header)"
        )


def _begins_with_values(cells: Sequence[str], gaps: Collection[str]) -> bool:
    return any(map(_is_value, islice((cell for cell in cells if cell not in gaps), 5)))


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
    if number not in numbered or not body:
        return None
    if any(len(row) != len(numbered[number]) + 1 for row in body):
        return None
    if not any(row[-1].strip() for row in body):  # a separator ends each row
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
