"""What python-calamine does not tell of an xlsx or ods sheet, read from the workbook's XML."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

from jelm.tables import limits
from jelm.tables.types import counted, log

Merge = tuple[tuple[int, int], tuple[int, int]]  # its first and last (row, column), from 0

_BLOCK_BYTES = 2**22
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)><(?!/)')
_FORMULA_TAG = re.compile(rb"[<:]f[ />]")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def check_size(archive: ZipFile) -> None:
    """Measure each sheet first: the parser allocates every cell up to the farthest one."""
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    for member in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            limits.check_sheet(*_extent(archive, member))


def _extent(archive: ZipFile, member: str) -> tuple[int, int]:
    """The last row and column with a value. The size that a sheet declares is often wrong."""
    last_row, letters = 0, {b"A"}
    for block in _row_blocks(archive, member):
        cells = _FILLED_CELL.findall(block)
        last_row = max(last_row, max((int(row) for _, row in cells), default=0))
        letters |= {column for column, _ in cells}
    last = max(letters, key=lambda column: (len(column), column))
    return last_row, sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))


def _row_blocks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in blocks that end with a row, so that no cell is split."""
    rest = b""
    with archive.open(member) as sheet:
        while block := sheet.read(_BLOCK_BYTES):
            rows, _, rest = (rest + block).rpartition(b"row>")
            yield rows
    yield rest


def inspect_xlsx(archive: ZipFile, name: str) -> None:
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
    _note_formulas(unstored, "no stored value, read as missing")
    # XlsxWriter stores 0 for every formula, and asks for the workbook to be calculated on opening.
    if all_zero and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None:
        _note_formulas(zeros, "a stored 0 that may never have been calculated")


def inspect_ods(archive: ZipFile, name: str) -> list[Merge]:
    """Note the formulas of sheet `name` that have no value, and give its merged cells."""
    merges, unstored = [], []
    for row, column, cell in _ods_cells(archive, name):
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height * width > 1:
            merges.append(((row, column), (row + height - 1, column + width - 1)))
        if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and not len(cell):
            unstored.append(row + 1)
    _note_formulas(unstored, "no stored value, read as missing")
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


def _note_formulas(rows: list[int], fault: str) -> None:
    if rows:
        log.warning(
            f"the sheet has {counted(len(rows), 'formula')} with {fault}, from row {rows[0]}: "
            "open the workbook in a spreadsheet, recalculate it and save it"
        )
