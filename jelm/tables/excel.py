"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from typing import IO

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jelm.tables import limits
from jelm.tables.layout.header import SAMPLE_ROWS, find_header
from jelm.tables.layout.margins import empty_rows, without_blank_rows
from jelm.tables.layout.names import column_names, folded, holds_all
from jelm.tables.types import Cells, Hints, Request, TableError, listed, log, quoted
from jelm.tables.values.numbers import spell

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)><(?!/)')
_BLOCK_BYTES = 2**22


def read_excel(data: bytes, request: Request, hints: Hints) -> Cells:
    hints.refuse("a workbook", "encoding", "delimiter")
    try:
        if data.startswith(b"PK"):
            _check_archive(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        rows = _rows(_choose_sheet(workbook, hints.sheet, request.kinds))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise TableError(
            f"it is damaged, protected by a password, or an archive that is no workbook ({error})"
        ) from error

    sample = [
        [spell(cell) for cell in row] for row in rows[: (hints.header_row or 0) + SAMPLE_ROWS]
    ]
    header_row = find_header(sample, request, hints)
    names = column_names(sample[header_row - 1] if header_row else [""] * len(sample[0]))
    grid = np.array(rows[header_row:], object).reshape(-1, len(names))
    index = pd.RangeIndex(header_row + 1, len(rows) + 1)
    frame = pd.DataFrame(
        {name: _column(cells, index) for name, cells in zip(names, grid.T.tolist(), strict=True)}
    )
    return Cells(without_blank_rows(frame, empty_rows(frame)), usual_decimal=None)


def _check_archive(data: bytes) -> None:
    """Measure each sheet first: the parser allocates every cell up to the farthest one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                with archive.open(member) as sheet:
                    limits.check_sheet(*_extent(sheet))


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """The last row and column with a value. The size that a sheet declares is often wrong."""
    last_row, letters, tail = 0, {b"A"}, b""
    while block := sheet.read(_BLOCK_BYTES):
        cells = _FILLED_CELL.findall(tail + block)
        last_row = max(last_row, max((int(row) for _, row in cells), default=0))
        letters |= {column for column, _ in cells}
        tail = block[-200:]  # a cell may straddle two blocks
    last = max(letters, key=lambda column: (len(column), column))
    return last_row, sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))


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


def _rows(sheet: CalamineSheet, count: int | None = None) -> Sequence[Sequence[object]]:
    """The rows from row 1 on, less any empty columns to the left of the table."""
    if sheet.start is None or sheet.end is None:
        raise TableError(f"the sheet {quoted(sheet.name)} is empty")
    limits.check_sheet(sheet.end[0] + 1, sheet.end[1] + 1)
    return [row[sheet.start[1] :] for row in sheet.to_python(skip_empty_area=False, nrows=count)]


def _column(cells: Sequence[object], index: pd.Index) -> pd.Series:
    """Numbers where every cell is one, and otherwise a mixture of numbers and text."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pd.Series([np.nan if cell == "" else cell for cell in cells], index, "float64")
    return pd.Series([_plain(cell) for cell in cells], index, object)


def _plain(cell: object) -> str | float:
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return cell if isinstance(cell, float) else spell(cell)
