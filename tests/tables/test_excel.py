import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


def test_a_sheet_as_people_lay_it_out(workbook):
    rows = [
        [],
        [None, "Sales"],
        [None, " price ", "day", "member", "code"],
        [None, 1.234, datetime.date(2024, 1, 2), True, "007"],
        [],
        [None, "2,5", datetime.datetime(2024, 1, 3, 10, 30), False, 12],
    ]
    frame = read_table(workbook(sales=rows))
    assert frame.index.tolist() == [4, 6]
    np.testing.assert_array_equal(frame["price"], [1.234, 2.5])
    assert frame["day"].tolist() == [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-03 10:30")]
    assert frame["member"].tolist() == [True, False]
    assert frame["code"].tolist() == ["007", "12"]


def test_a_true_number_is_never_read_as_thousands(workbook):
    path = workbook(s=[["a", "b"], [1.234, "0,5"], ["NA", "1,5"]])
    assert read_table(path)["a"].iloc[0] == 1.234


def test_choosing_a_sheet(workbook):
    path = workbook(North=[["a", "b"], [1, 2]], South=[["a", "c"], [3, 4]])
    with pytest.raises(TableError, match="'North', 'South': choose one with --sheet"):
        read_table(path, kinds={"a": None})
    with pytest.raises(TableError, match="no sheet 'East'"):
        read_table(path, Hints(sheet="East"))
    assert read_table(path, Hints(sheet="south"))["a"].tolist() == [3]
    assert read_table(path, Hints(sheet="2"))["a"].tolist() == [1]
    assert read_table(path, kinds={"c": None})["a"].tolist() == [3]


def test_a_number_cell_matches_the_label_that_a_model_knows(workbook):
    frame = read_columns(workbook(s=[["doors"], [4], [2.5]]), {"doors": Kind.TEXT})[0]
    assert frame["doors"].tolist() == ["4", "2.5"]


def test_one_far_cell_is_refused_before_the_grid_is_allocated(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "a"
    book.active["ZZ1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(TableError, match="702,000,000 cells"):
        read_table(tmp_path / "far.xlsx")
