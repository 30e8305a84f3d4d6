"""Workbooks: xlsx, xlsm, xlsb, xls and ods.

python-calamine reads the cells. What it does not tell of a sheet is read from the workbook's XML.
"""

import datetime
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import python_calamine as calamine
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from jelm.spelling import counted, folded, listed, quoted, spell
from jelm.tables import layout, types
from jelm.tables.parsing import MISSING_NUMBER, parse_duration
from jelm.tables.types import Hints, Kind, RawTable, Request, TableError, log

Rows = Sequence[Sequence[object]]
Merge = tuple[tuple[int, int], tuple[int, int]]  # its first and last (row, column), from 0

_FIRST_DAYS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}
_LEAP_DAY_1900 = 60  # Excel counts a 29 February 1900 that never was
_SHOWN = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
_BLOCK_BYTES = 2**22
_SHEET_MEMBER = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)><(?!/)')
_FORMULA_TAG = re.compile(rb"[<:]f[ />]")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def read_excel(data: bytes, request: Request, hints: Hints) -> RawTable:
    hints.refuse("a workbook", "encoding", "delimiter")
    try:
        rows, merges, is_ods = _load(data, request, hints)
    except (CalamineError, BadZipFile, zlib.error, ElementTree.ParseError) as error:
        fault = "it is damaged, protected by a password, or an archive that is no workbook"
        raise TableError(f"{fault} ({error})") from error

    sample = [list(map(spell, row)) for row in rows[: (hints.header_row or 0) + layout.SAMPLE_ROWS]]
    header_row = layout.find_header(sample, request, hints)
    grid = np.array(rows, object)
    if hints.header_row is None:
        header_row = _lower_header(grid, merges, header_row)
    _fill_merges(grid, merges, header_row)
    header = map(spell, grid[header_row - 1]) if header_row else [""] * grid.shape[1]
    names = layout.column_names(header)
    index = pd.RangeIndex(header_row + 1, len(rows) + 1)
    columns = dict(zip(names, grid[header_row:].T.tolist(), strict=True))

    dates = {folded(name) for name, kind in request.kinds.items() if kind is Kind.DATE}
    timed = [n for n in names if folded(n) not in dates and _holds_times(columns[n], is_ods)]
    columns |= {name: [_since_epoch(cell) or cell for cell in columns[name]] for name in timed}
    keep = layout.kept_columns(request, names)
    kept = {name: pd.Series(list(map(spell, columns[name])), index) for name in keep}
    frame = pd.DataFrame({name: _column(cells, index) for name, cells in columns.items()})
    frame = layout.without_blank_rows(frame, layout.empty_rows(frame))
    return RawTable(frame, kept, declared=dict.fromkeys(timed, Kind.NUMBER), usual_decimal=None)


def _load(data: bytes, request: Request, hints: Hints) -> tuple[Rows, list[Merge], bool]:
    """The chosen sheet's rows, the merged ranges among them, and whether it is an ods sheet."""
    archive = ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    if archive:
        _check_size(archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    is_ods = archive is not None and "content.xml" in archive.namelist()
    load = partial(book.get_sheet_by_name, load_merged_cells=not is_ods)  # it cannot, from ods
    if hints.sheet is None:
        names = (each.name for each in book.sheets_metadata if (each.typ, each.visible) == _SHOWN)
        sheet = _choose_sheet(map(load, names), request.kinds)
    else:
        sheet = load(_sheet_name(hints.sheet, book.sheet_names))
    rows = _rows(sheet)
    merges = _inspect_ods(archive, sheet.name) if archive and is_ods else sheet.merged_cell_ranges
    if archive and not is_ods:
        _inspect_xlsx(archive, sheet.name)
    margin = sheet.start[1] if sheet.start else 0
    merges = [((r, c - margin), (end, last - margin)) for (r, c), (end, last) in merges]
    return rows, merges, is_ods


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


def _choose_sheet(visible: Iterable[CalamineSheet], known: Collection[str]) -> CalamineSheet:
    sheets = [sheet for sheet in visible if sheet.end is not None]
    if not sheets:
        raise TableError("the workbook is empty")
    if len(sheets) == 1:
        return sheets[0]
    heads = [(sheet, _rows(sheet, layout.SAMPLE_ROWS)) for sheet in sheets]
    fitting = [s for s, rows in heads if any(layout.holds_all(map(spell, r), known) for r in rows)]
    if len(fitting) != 1:
        choices = listed([sheet.name for sheet in sheets])
        raise TableError(f"the workbook has the sheets {choices}: choose one with --sheet")
    log.warning(f"reading {quoted(fitting[0].name)}, the only sheet with the columns needed")
    return fitting[0]


def _sheet_name(asked: str, names: Sequence[str]) -> str:
    if named := [name for name in names if folded(name) == folded(asked)]:
        return named[0]
    if asked.isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    raise TableError(f"there is no sheet {quoted(asked)}. --sheet is one of {listed(names)}")


def _rows(sheet: CalamineSheet, count: int | None = None) -> Rows:
    """The rows from row 1 on, less any empty columns to the left of the table."""
    if sheet.start is None or sheet.end is None:
        raise TableError(f"the sheet {quoted(sheet.name)} is empty")
    types.check_size(sheet.end[0] + 1, sheet.end[1] + 1, is_sheet=True)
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
    has_hours = any(isinstance(cell, datetime.datetime) for cell in filled)
    if not times and not (days and max(days) < _LEAP_DAY_1900 and has_hours):
        return False
    return 2 * (times + len(days)) > len(filled)


def _since_epoch(cell: object) -> datetime.timedelta | None:
    """The duration that the parser took for a date in the first year of Excel's calendars."""
    if not isinstance(cell, datetime.date) or cell.year not in _FIRST_DAYS:
        return None
    span = pd.Timestamp(cell).to_pydatetime() - _FIRST_DAYS[cell.year]
    return span + datetime.timedelta(days=cell.year == 1900 and span.days >= _LEAP_DAY_1900)


def _check_size(archive: ZipFile) -> None:
    """Measure each sheet first: the parser allocates every cell up to the farthest one.

    The size that a sheet declares is often wrong, so this looks for the last cells with a value.
    """
    types.check_size(size=sum(member.file_size for member in archive.infolist()))
    for member in filter(_SHEET_MEMBER.fullmatch, archive.namelist()):
        rows, letters = 0, {b"A"}
        for cells in map(_FILLED_CELL.findall, _row_blocks(archive, member)):
            rows = max([rows, *(int(row) for _, row in cells)])
            letters |= {column for column, _ in cells}
        last = max(letters, key=lambda column: (len(column), column))
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
        types.check_size(rows, columns, is_sheet=True)


def _row_blocks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in blocks that end with a row, so that no cell is split."""
    rest = b""
    with archive.open(member) as sheet:
        while block := sheet.read(_BLOCK_BYTES):
            rows, _, rest = (rest + block).rpartition(b"row>")
            yield rows
    yield rest


def _inspect_xlsx(archive: ZipFile, name: str) -> None:
    """Note the formulas of sheet `name` that no spreadsheet has calculated."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
        return
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    sheet = next((s.attrib for s in book.iterfind(".//{*}sheet") if s.get("name") == name), {})
    target = next((targets.get(v, "") for key, v in sheet.items() if key.endswith("}id")), "")
    member = "xl/" + target.lstrip("/").removeprefix("xl/")
    if member not in archive.namelist():
        return

    unstored, zeros, all_zero = [], [], True
    for block in filter(_FORMULA_TAG.search, _row_blocks(archive, member)):
        for attributes, value in _FORMULA_CELL.findall(block):
            place = re.search(rb'\br="[A-Z]+(\d+)"', attributes)
            row = int(place[1]) if place else 0
            if not value and b't="str"' not in attributes:  # text may be truly empty
                unstored.append(row)
            elif value == b"0":
                zeros.append(row)
            else:
                all_zero = False
    _note_formulas(unstored)
    # XlsxWriter stores 0 for every formula, and asks for the workbook to be calculated on opening.
    if all_zero and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None:
        _note_formulas(zeros, "a stored 0 that may never have been calculated")


def _inspect_ods(archive: ZipFile, name: str) -> list[Merge]:
    """Note the formulas of sheet `name` that have no value, and give its merged cells."""
    merges, unstored = [], []
    for row, column, cell in _ods_cells(archive, name):
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height * width > 1:
            merges.append(((row, column), (row + height - 1, column + width - 1)))
        if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and not len(cell):
            unstored.append(row + 1)
    _note_formulas(unstored)
    return merges


def _ods_cells(archive: ZipFile, name: str) -> Iterator[tuple[int, int, ElementTree.Element]]:
    row, sheet = 0, None
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                sheet = element.get(f"{_TABLE}name")
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if sheet == name:
                    column = 0
                    for cell in element:
                        yield row, column, cell
                        column += _count(cell, "columns-repeated")
                    row += _count(element, "rows-repeated")
                element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    count = element.get(f"{_TABLE}number-{what}", "")
    return int(count) if count.isdecimal() else 1


def _note_formulas(rows: list[int], fault: str = "no stored value, read as missing") -> None:
    if rows:
        found = f"the sheet has {counted(len(rows), 'formula')} with {fault}, from row {rows[0]}"
        log.warning(f"{found}: open the workbook in a spreadsheet, recalculate it and save it")
