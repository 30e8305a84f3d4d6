import numpy as np
import pandas as pd
import pytest

from jelm.tables import Hints, Kind, TableError, read_table


@pytest.fixture
def column(file):
    """Read some cells as the first column of a file."""

    def read(cells, hints=None, **options):
        text = "x,other\n" + "".join(f'"{cell}",word\n' for cell in cells)
        return read_table(file(text), hints or Hints(), **options)["x"]

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234,567.5", "12"], [1234567.5, 12]),
        (["1,234", "12"], [1234, 12]),
        (["12,34,567", "1"], [1234567, 1]),
        (["1'234.5", "1 000"], [1234.5, 1000]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["−3", "(4.5)", "6-", "+7", "1e-3", ".5"], [-3, -4.5, -6, 7, 0.001, 0.5]),
        (["１２．５", "3"], [12.5, 3]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["45%", "0.5 %"], [0.45, 0.005]),
        (["1.5 kg", "2kg"], [1.5, 2]),
        (["30.5 m²", "41 m²"], [30.5, 41]),
        (["NA", "?", "-", ""], [np.nan] * 4),
    ],
)
def test_numbers(column, cells, expected):
    np.testing.assert_array_equal(column(cells).to_numpy(), np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    "stray", ["abc", "about 3", "5k", "#DIV/0!", "1,2,3", "1,5", "10⁵", "1²", "3 4", "<0.1", "--3"]
)
def test_a_stray_is_reported_with_its_row_and_can_be_called_missing(column, stray):
    cells = ["1.5", "2.5", stray, "4"]
    with pytest.raises(TableError, match=r"row 4 of column 'x' has .*--missing.*--text 'x'"):
        column(cells)
    np.testing.assert_array_equal(column(cells, Hints(missing=[stray])), [1.5, 2.5, np.nan, 4])


def test_mixed_units_are_refused(column):
    with pytest.raises(TableError, match=r"row 4 .* '300 g', which is not a number in 'kg'"):
        column(["1.5 kg", "2 kg", "300 g"])


def test_measurements_outnumbered_by_one_word_do_not_become_categories(column):
    with pytest.raises(TableError, match="'unknown'"):
        column(["unknown"] * 50 + [str(n / 4) for n in range(20)])


def test_a_number_can_mean_missing(column):
    assert column(["1", "-999", "-999.0"], Hints(missing=["-999"])).isna().tolist()[1:] == [1, 1]


def test_infinity_is_refused_with_its_row(column):
    with pytest.raises(TableError, match=r"row 3 of column 'x' is infinite.*--missing=-inf"):
        column(["1", "-inf"])
    assert column(["1", "-inf"], Hints(missing=["-inf"])).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "010", "123"],
        ["+", "-"],
        ["NA", "EU", "None"],
        ["3G", "4G", "5G"],
        ["1st", "2nd", "3rd"],
        ["1.2.10", "1.3.11"],
        ["0-10", "10-20"],
        ["yes", "no"],
        [*map(str, range(100, 130)), *(f"PC {n}" for n in range(12))],
    ],
)
def test_labels_stay_as_they_are_written(column, cells):
    assert column(cells).tolist() == cells


def test_zero_padded_quantities_can_be_read_as_numbers(column):
    assert column(["007", "010"], kinds={"x": Kind.NUMBER}).tolist() == [7, 10]


def test_labels_that_differ_only_in_case_are_pointed_out(column, caplog):
    assert column(["yes", "no", "Yes"]).nunique() == 3
    assert "row 4 of column 'x' has 'Yes', which is kept apart from 'yes'" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "1/31/24", "31-01-2024"),
        *("31.01.2024", "31.01.24", "31 Jan 2024", "31-JAN-24", "31JAN2024", "2024年1月31日"),
        *("January 31, 2024", "Wednesday, January 31st, 2024", "1/31/2024 12:00 AM"),
        *("2024-01-31T02:00:00+02:00", "2024-01-30 19:00-0500", "2024-01-31 00:00:00.000 UTC"),
    ],
)
def test_dates(column, text):
    dates = column([text, "NA"])
    assert dates.iloc[0] == pd.Timestamp("2024-01-31")
    assert dates.iloc[1] is pd.NaT


def test_times_of_day_are_kept(column):
    assert column(["1/31/2024 1:05:09 PM"]).iloc[0] == pd.Timestamp("2024-01-31 13:05:09")


def test_the_order_of_a_date_is_proven_or_asked_for(column, file):
    assert column(["01/02/2024", "13/02/2024"]).iloc[0].month == 2
    assert column(["01/02/2024", "02/13/2024"]).iloc[0].month == 1
    assert read_table(file("a,b\n01/02/2024,13/02/2024\n"))["a"].iloc[0].month == 2
    with pytest.raises(TableError, match=r"row 2 .*--day-first or --month-first"):
        column(["01/02/2024", "03/04/2024"])
    assert column(["01/02/2024"], Hints(day_first=True)).iloc[0].month == 2
    assert column(["01/02/2024"], Hints(day_first=False)).iloc[0].month == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["13/02/2024", "14/02/2024", "02/15/2024"],
        ["2024-02-28", "2024-02-29", "2024-02-30"],
        ["2024-02-28", "2024-02-29", "soon"],
    ],
)
def test_an_impossible_date_is_reported_with_its_row(column, cells):
    with pytest.raises(TableError, match=r"row 4 of column 'x' .* not a date"):
        column(cells)
