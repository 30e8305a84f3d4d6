"""The same sheets as xlsx, xls and ods."""

import datetime
import zipfile
from typing import NamedTuple

import openpyxl
import pandas as pd
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from jelm.tables import Kind, TableError, read_columns, read_table


class Time(NamedTuple):
    seconds: float
    shown_as: str = "h:mm"


def write_xlsx(path, rows, merges, epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for r, row in enumerate(rows, 1):
        for c, value in enumerate(row, 1):
            is_time = isinstance(value, Time)
            cell = book.active.cell(r, c, value.seconds / 86_400 if is_time else value)
            if is_time:
                cell.number_format = value.shown_as
    for top, bottom, left, right in merges:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)


def write_xls(path, rows, merges):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data", cell_overwrite_ok=True)
    for r, row in enumerate(rows):
        for c, value in enumerate(row):
            if isinstance(value, Time):
                style = xlwt.easyxf(num_format_str=value.shown_as)
                sheet.write(r, c, value.seconds / 86_400, style)
            elif isinstance(value, datetime.date):
                sheet.write(r, c, value, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
            elif value == "#DIV/0!":
                sheet.row(r).set_cell_error(c, value)
            elif value is not None:
                sheet.write(r, c, value)
    for merge in merges:
        sheet.merge(*merge)
    book.save(path)


def ods_cell(value):
    """A cell as LibreOffice writes it."""
    if value is None:
        return TableCell()
    if isinstance(value, Time):
        minutes, seconds = divmod(value.seconds, 60)
        text = f"PT{minutes // 60:02.0f}H{minutes % 60:02.0f}M{seconds:05.2f}S"
        return TableCell(valuetype="time", timevalue=text)
    if isinstance(value, datetime.date):
        return TableCell(valuetype="date", datevalue=value.isoformat())
    if isinstance(value, bool):
        return TableCell(valuetype="boolean", booleanvalue=str(value).lower())
    if not isinstance(value, str):
        return TableCell(valuetype="float", value=value)
    if value.startswith("="):
        return TableCell(formula=f"of:{value}")
    cell = TableCell(valuetype="string")
    cell.addElement(P(text=value))
    return cell


def write_ods(path, rows, merges):
    cells = [[ods_cell(value) for value in row] for row in rows]
    for top, bottom, left, right in merges:
        first = cells[top][left]
        first.setAttribute("numberrowsspanned", bottom - top + 1)
        first.setAttribute("numbercolumnsspanned", right - left + 1)
        for row in cells[top : bottom + 1]:
            row[left : right + 1] = [CoveredTableCell() for _ in range(left, right + 1)]
        cells[top][left] = first
    book, sheet = OpenDocumentSpreadsheet(), Table(name="data")
    book.spreadsheet.addElement(sheet)
    for row in cells:
        sheet.addElement(line := TableRow())
        for cell in row:
            line.addElement(cell)
    book.save(str(path))


WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}


@pytest.fixture(params=WRITERS)
def sheet(request, tmp_path):
    """Write rows, and merges as (top, bottom, left, right), in each format."""

    def write(rows, merges=()):
        path = tmp_path / f"book.{request.param}"
        WRITERS[request.param](path, rows, merges)
        return path

    return write


def test_each_type_keeps_its_meaning(sheet):
    rows = [
        ["Sales"],
        ["city", "price", "day", "member", "code"],
        ["Zürich", 1.234, datetime.date(2024, 1, 2), True, "007"],
        ["Oslo", "#DIV/0!", datetime.date(9999, 12, 31), False, 12],
    ]
    frame = read_table(sheet(rows))
    assert frame.loc[3].tolist() == ["Zürich", 1.234, pd.Timestamp("2024-01-02"), True, "007"]
    assert frame.loc[4].dropna().tolist() == ["Oslo", pd.Timestamp("9999-12-31"), False, "12"]


@pytest.mark.parametrize("shown_as", ["mm:ss", "h:mm AM/PM", "[h]:mm"])
@pytest.mark.parametrize(
    "seconds", [[0, 90.5, 3600], [60, 86_400, 108_000, 70 * 86_400], [108_000, 172_800]]
)
def test_times_and_durations_are_seconds(sheet, caplog, shown_as, seconds):
    rows = [["lap", "n"], *([Time(s, shown_as), 1] for s in seconds), [None, 1], ["NA", 1]]
    assert read_table(sheet(rows))["lap"].dropna().tolist() == seconds
    assert "column 'lap' is read as seconds" in caplog.text


def test_durations_in_the_calendar_of_1904(tmp_path):
    rows = [["lap"], [Time(60)], [Time(108_000)]]
    write_xlsx(tmp_path / "mac.xlsx", rows, [], CALENDAR_MAC_1904)
    assert read_table(tmp_path / "mac.xlsx")["lap"].tolist() == [60, 108_000]


def test_true_dates_of_1900_are_not_durations(sheet):
    days = [datetime.date(1900, 1, 2), datetime.date(1900, 1, 20)]
    assert read_table(sheet([["day"], *zip(days)]))["day"].dt.day.tolist() == [2, 20]


def test_a_plain_number_among_durations_is_refused(sheet):
    with pytest.raises(TableError, match=r"row 4 .* '5', which is not a time"):
        read_table(sheet([["lap"], [Time(60)], [Time(90)], [5]]))


def test_a_model_that_knows_times_as_labels_still_gets_them(sheet):
    frame = read_columns(sheet([["at"], [Time(3600)]]), {"at": Kind.TEXT})[0]
    assert frame["at"].tolist() == ["01:00:00"]


def test_a_merged_cell_gives_its_value_to_all_that_it_covers(sheet, caplog):
    rows = [
        [None, "Sales", None, None, None],
        [None, "region", "Quarter", None, "n"],
        [None, None, "first", "second", None],
        [None, "North", 1, 2, 7],
        [None, None, 3, None, 9],
        [None, "South", 5, 6, None],
        [None, "Source: the shops", None, None, None],
    ]
    merges = [(0, 0, 1, 4), (1, 2, 1, 1), (1, 1, 2, 3), (1, 2, 4, 4)]
    merges += [(3, 4, 1, 1), (4, 4, 2, 3), (4, 5, 4, 4), (6, 6, 1, 4)]
    assert read_table(sheet(rows, merges)).to_dict("list") == {
        "region": ["North", "North", "South"],
        "first": [1, 3, 5],
        "second": [2, 3, 6],
        "n": [7, 9, 9],
    }
    assert "row 7 is one merged cell" in caplog.text


@pytest.mark.parametrize("sheet", ["xlsx", "ods"], indirect=True)
def test_a_formula_with_no_stored_value_gets_a_note(sheet, caplog):
    frame = read_table(sheet([["a", "b"], [1, 2], [3, "=1+1"], [5, "=2+2"]]))
    assert frame["b"].isna().tolist() == [False, True, True]
    assert "2 formulas with no stored value, read as missing, from row 3" in caplog.text


@pytest.mark.parametrize(
    ("stored", "note"),
    [
        ('<c r="B2"><f>1+1</f><v>2</v></c>', None),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', None),
        ('<c r="B2"><f t="shared" si="0"/></c>', "no stored value"),
        ('<c r="B2"><f>1+1</f><v>0</v></c>', "may never have been calculated"),
    ],
)
def test_what_other_writers_store_for_a_formula(tmp_path, caplog, stored, note):
    write_xlsx(tmp_path / "draft.xlsx", [["a", "b"], [1, 9]], [])
    with (
        zipfile.ZipFile(tmp_path / "draft.xlsx") as draft,
        zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book,
    ):
        for name in draft.namelist():
            text = draft.read(name).decode()
            book.writestr(name, text.replace('<c r="B2" t="n"><v>9</v></c>', stored))
    assert 9 not in read_table(tmp_path / "book.xlsx")["b"].tolist()
    assert note in caplog.text if note else caplog.text == ""
