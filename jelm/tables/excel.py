"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

import datetime
import io
import zipfile
import zlib
from collections.abc import Collection, Sequence
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jelm.tables import limits
from jelm.tables.excel_xml import Merge, check_size, inspect_ods, inspect_xlsx
from jelm.tables.layout.blanks import empty_rows, without_blank_rows
from jelm.tables.layout.header import SAMPLE_ROWS, find_header
from jelm.tables.layout.names import column_names, folded, holds_all, kept_columns
from jelm.tables.types import Hints, Kind, RawTable, Request, TableError, listed, log, quoted
from jelm.tables.values.durations import parse_duration
from jelm.tables.values.gaps import MISSING_NUMBER
from jelm.tables.values.numbers import spell

Rows = Sequence[Sequence[object]]

_FIRST_DAYS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}
_LEAP_DAY_1900 = 60  # Excel counts a 29 February 1900 that never was


def read_excel(data: bytes, request: Request, hints: Hints) -> RawTable:
    hints.refuse("a workbook", "encoding", "delimiter")
    try:
        rows, merges, is_ods = _load(data, request, hints)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise TableError(
            f"it is damaged, protected by a password, or an archive that is no workbook ({error})"
        ) from error

    sample = [
        [spell(cell) for cell in row] for row in rows[: (hints.header_row or 0) + SAMPLE_ROWS]
    ]
    header_row = find_header(sample, request, hints)
    grid = np.array(rows, object)
    if hints.header_row is None:
        header_row = _lower_header(grid, merges, header_row)
    _fill_merges(grid, merges, header_row)
    names = column_names(map(spell, grid[header_row - 1]) if header_row else [""] * grid.shape[1])
    index = pd.RangeIndex(header_row + 1, len(rows) + 1)
    columns = dict(zip(names, grid[header_row:].T.tolist(), strict=True))

    dates = {folded(name) for name, kind in request.kinds.items() if kind is Kind.DATE}
    timed = [
        n for n, cells in columns.items() if folded(n) not in dates and _holds_times(cells, is_ods)
    ]
    columns |= {name: list(map(_as_duration, columns[name])) for name in timed}
    kept = {n: pd.Series(list(map(spell, columns[n])), index) for n in kept_columns(request, names)}
    frame = pd.DataFrame({name: _column(cells, index) for name, cells in columns.items()})
    frame = without_blank_rows(frame, empty_rows(frame))
    return RawTable(frame, kept, declared=dict.fromkeys(timed, Kind.NUMBER), usual_decimal=None)


def _load(data: bytes, request: Request, hints: Hints) -> tuple[Rows, list[Merge], bool]:
    """The chosen sheet's rows, the merged ranges among them, and whether it is an ods sheet."""
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    if archive:
        check_size(archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheet = _choose_sheet(book, hints.sheet, request.kinds)
    rows, merges = _rows(sheet), sheet.merged_cell_ranges or []
    is_ods = archive is not None and "content.xml" in archive.namelist()
    if archive and is_ods:
        merges = inspect_ods(archive, sheet.name)
    elif archive:
        inspect_xlsx(archive, sheet.name)
    margin = sheet.start[1] if sheet.start else 0
    return rows, [((r, c - margin), (end, last - margin)) for (r, c), (end, last) in merges], is_ods


def _lower_header(grid: NDArray[np.object_], merges: list[Merge], header_row: int) -> int:
    """The last row of a header whose cells are merged downward. It has the most specific names."""
    last = max((bottom for (top, _), (bottom, _) in merges if top == header_row - 1), default=0)
    if not header_row <= last < len(grid) or {type(cell) for cell in grid[last]} != {str}:
        return header_row
    grid[last] = np.where(grid[last] == "", grid[header_row - 1], grid[last])
    log.warning(f"the header is merged down to row {last + 1}, which gives the names")
    return last + 1


def _fill_merges(grid: NDArray[np.object_], merges: list[Merge], header_row: int) -> None:
    """Give each cell of a merged range the value that the range shows."""
    for (top, left), (bottom, right) in merges:
        if not (top < len(grid) and 0 <= left < grid.shape[1]):
            continue
        value, cells = grid[top, left], grid[top : bottom + 1, left : right + 1]
        if top < header_row:
            if bottom >= header_row - 1 and left == right:  # a name as tall as a two-row header
                grid[header_row - 1, left] = value
        elif cells.shape[1] == grid.shape[1] > 1 and isinstance(value, str) and value:
            log.warning(f"row {top + 1} is one merged cell, {quoted(value)}, and is not data")
            cells[:] = ""
        else:
            cells[cells == ""] = value


def _choose_sheet(
    book: CalamineWorkbook, asked: str | None, known: Collection[str]
) -> CalamineSheet:
    if asked is not None:
        return book.get_sheet_by_name(_sheet_name(asked, book.sheet_names))
    visible = (
        book.get_sheet_by_name(about.name)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    )
    sheets = [sheet for sheet in visible if sheet.end is not None]
    if not sheets:
        raise TableError("the workbook is empty")
    if len(sheets) == 1:
        return sheets[0]
    fitting = [
        sheet
        for sheet in sheets
        if any(holds_all(map(spell, row), known) for row in _rows(sheet, SAMPLE_ROWS))
    ]
    if len(fitting) != 1:
        names = listed([sheet.name for sheet in sheets])
        raise TableError(f"the workbook has the sheets {names}: choose one with --sheet")
    log.warning(f"reading {quoted(fitting[0].name)}, the only sheet with the columns needed")
    return fitting[0]


def _sheet_name(asked: str, names: Sequence[str]) -> str:
    for name in names:
        if folded(name) == folded(asked):
            return name
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise TableError(f"there is no sheet {quoted(asked)}. --sheet is one of {listed(names)}")


def _rows(sheet: CalamineSheet, count: int | None = None) -> Rows:
    """The rows from row 1 on, less any empty columns to the left of the table."""
    if sheet.start is None or sheet.end is None:
        raise TableError(f"the sheet {quoted(sheet.name)} is empty")
    limits.check_sheet(sheet.end[0] + 1, sheet.end[1] + 1)
    return [row[sheet.start[1] :] for row in sheet.to_python(skip_empty_area=False, nrows=count)]


def _column(cells: Sequence[object], index: pd.Index) -> pd.Series:
    """Numbers where every cell is one, and otherwise a mixture of numbers and text."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pd.Series([np.nan if cell == "" else cell for cell in cells], index, "float64")
    return pd.Series([c if isinstance(c, float) else spell(c) for c in cells], index, object)


def _holds_times(cells: Sequence[object], is_ods: bool) -> bool:
    """Whether most cells are times of day or durations.

    The parser gives a day or more, if formatted as h:mm, as a date just after the workbook's
    epoch. From an ods file it gives it as text, such as PT30H00M00S.
    """
    if set(map(type, cells)) <= ({int, float} if is_ods else {int, float, str}):
        return False
    filled = [cell for cell in cells if cell not in MISSING_NUMBER]
    times = sum(
        isinstance(cell, datetime.time | datetime.timedelta)
        or (is_ods and isinstance(cell, str) and "T" in cell and bool(parse_duration(cell)))
        for cell in filled
    )
    days = [span.days for span in map(_since_epoch, filled) if span]
    # Without a shorter time among them, dates may be true ones, unless all are in the first weeks.
    if not times and not (days and max(days) < _LEAP_DAY_1900 and _has_hours(filled)):
        return False
    return 2 * (times + len(days)) > len(filled)


def _has_hours(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, datetime.datetime) for cell in cells)


def _since_epoch(cell: object) -> datetime.timedelta | None:
    """The duration that the parser took for a date in the first year of Excel's calendars."""
    if not isinstance(cell, datetime.date) or cell.year not in _FIRST_DAYS:
        return None
    span = pd.Timestamp(cell).to_pydatetime() - _FIRST_DAYS[cell.year]
    return span + datetime.timedelta(days=cell.year == 1900 and span.days >= _LEAP_DAY_1900)


def _as_duration(cell: object) -> object:
    return _since_epoch(cell) or cell
