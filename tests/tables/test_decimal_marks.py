import numpy as np
import openpyxl
import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table

FAR = 1000  # rows: more than are looked at before the file is parsed


@pytest.mark.parametrize(
    ("text", "row", "value"),
    [
        pytest.param("a;b\n0.5;0,5\n1,234;1,5\n", 3, "1,234", id="another column has commas"),
        pytest.param("a;b\n0.5;0,5\n1.234;1,5\n", 3, "1.234", id="and this one has only points"),
        pytest.param('a,b\n0.5,"0,5"\n1.234,"1,5"\n', 3, "1.234", id="parsed as plain numbers"),
        pytest.param('a,b\n1.125,"0,5"\n2.375,"1,5"\n', 2, "1.125", id="commas between cells"),
        pytest.param('a,b\n1.125,x\n"2,375",y\n3.625,z\n', 3, "2,375", id="nothing is proven"),
        pytest.param('a,b\n0.5,x\n"2,375",y\n', 3, "2,375", id="among fractions"),
        pytest.param("a;b\n" + "0,5;x\n" * FAR + "1.234;x\n", FAR + 2, "1.234", id="far down"),
        pytest.param(
            "a\tb\n" + "0.5\t1\n" * FAR + "1.234\t0,5\n", FAR + 2, "1.234", id="late proof"
        ),
    ],
)
def test_a_number_with_two_readings_is_refused_where_marks_are_mixed(file, text, row, value):
    with pytest.raises(TableError, match=f"row {row} of column 'a' has '{value}'.*--decimal"):
        read_table(file(text))


def test_the_message_shows_both_marks_and_its_flag_settles_it(file):
    path = file("a;b\n0.5;0,5\n1.234;1,5\n")
    with pytest.raises(TableError, match=r"column 'b' has '0,5' and row 2 of column 'a' has '0.5'"):
        read_table(path)
    frame = read_table(path, Hints(decimal="."))
    assert frame.to_dict("list") == {"a": [0.5, 1.234], "b": [0.5, 1.5]}


def test_the_flag_does_not_give_way_in_a_file_with_one_mark(file):
    with pytest.raises(TableError, match=r"'0,5', which is not a number with '\.' as its decimal"):
        read_table(file("a;b\n0,5;1\n"), Hints(decimal="."))


def test_columns_with_one_reading_each_may_differ_in_their_mark(file):
    frame = read_table(file('a,b\n0.5,"0,5"\n\nNA,"1,25"\n12.25,"2"\n'))
    np.testing.assert_array_equal(frame, [[0.5, 0.5], [np.nan, 1.25], [12.25, 2]])


def test_a_comma_proven_far_down_applies_to_numbers_already_parsed(file):
    frame = read_table(file("a\tb\n" + "1.234\t1\n" * FAR + "2.500\t0,5\n"))
    assert frame["a"].iloc[[0, -1]].tolist() == [1234, 2500]


def test_a_column_that_separates_its_thousands_elsewhere_is_read_with_a_note(file, caplog):
    frame = read_table(file('a,b\n1.125,x\n"2,375",y\n"1,000.5",z\n'))
    assert frame["a"].tolist() == [1.125, 2375, 1000.5]
    assert "row 3 of column 'a' has '2,375', read as thousands" in caplog.text


@pytest.mark.parametrize("options", [{"drop": ["b"]}, {"kinds": {"b": Kind.TEXT}}])
def test_a_column_that_is_not_read_as_numbers_does_not_mix_the_marks(file, options):
    frame = read_table(file('a,b\n1.125,"1,2"\n2.375,"3,4"\n'), **options)
    assert frame["a"].tolist() == [1.125, 2.375]


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("a\tb\n1.234,5\tx\n", "a\tb\n1.234\tx\n"),
        ('a,b\n"0,5",x\n', 'a,b\n"1,234",x\n'),
        ("a,b\n0.5,x\n", "a;b\n1,234;x\n"),
    ],
)
def test_a_new_file_that_may_differ_from_training_is_refused(file, training, new):
    habits = read_table(file(training)).attrs["habits"]
    with pytest.raises(TableError, match=r"row 2 of column 'a' has '1.234'.*--decimal"):
        read_columns(file(new), {"a": Kind.NUMBER}, habits=habits)


@pytest.mark.parametrize(
    "rows", [[[0.5, "0,5"], ["1.234", "1,5"]], [["0.5", "0,5"], ["1,234", "1,5"]]]
)
def test_text_cells_of_a_sheet_that_mix_marks_are_refused(tmp_path, rows):
    book = openpyxl.Workbook()
    for row in [["a", "b"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(TableError, match=r"row 3 of column 'a' has '1.234'.*--decimal"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize("code", ["-9,5", "-9.5"])
def test_a_missing_code_is_found_with_either_mark(file, code):
    frame = read_table(file("a;b\n0,5;x\n-9,5;y\n"), Hints(missing=[code]))
    np.testing.assert_array_equal(frame["a"], [0.5, np.nan])


def test_a_full_width_point_is_a_decimal_mark_too(file, caplog):
    assert read_table(file("a,b\n１．１２５,x\n0.5,y\n"))["a"].tolist() == [1.125, 0.5]
    assert "thousands" not in caplog.text
