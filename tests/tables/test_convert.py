import numpy as np
import pandas as pd
import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table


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
    "stray",
    ["abc", "about 3", "5k", "####", "1:02:03", "1,2,3", "1,5", "10⁵", "1²", "3 4", "<0.1", "--3"],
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
        ["45-01-12", "60-11-08", "40-47-84"],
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


def test_an_offset_belongs_to_its_own_date(column):
    assert column(["2024-01-31T02:00:00+02:00", "2024-01-31T02:00:00"]).dt.hour.tolist() == [0, 2]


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


def test_the_extremes_of_numbers_and_dates(column):
    tiny = column(["0.000000000000000001234", "1.5"]).iloc[0]
    assert tiny == pytest.approx(1.234e-18, rel=1e-12, abs=0)
    for last in ("9999-12-31", "31/12/9999"):
        assert column([last, "0001-01-01"]).dt.year.tolist() == [9999, 1]


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#VALUE!", "#REF!", "#WERT!", "Err:502"])
@pytest.mark.parametrize("value", ["1.5", "1,234.5", "red", "2024-01-31", "true"])
def test_a_spreadsheet_error_is_missing_in_any_column(column, error, value):
    assert column([value, error, value]).isna().tolist() == [False, True, False]


@pytest.mark.parametrize("grade", ["2-", "(2)"])
def test_a_minus_that_may_be_part_of_a_label_gets_a_note(column, caplog, grade):
    column(["1", "-2", "-$3"], kinds={"x": Kind.TEXT})
    column(["1", "-2", "−3", "1e-3"])
    assert caplog.text == ""
    column(["1", "2", grade])
    assert f"row 4 of column 'x' has '{grade}', read as a negative number (--text" in caplog.text


@pytest.mark.parametrize("letters", ["AC", "ABC", "ab", "DEF", ["", "A", "B"]])
def test_seats_are_labels(column, letters):
    seats = [f"{row}{letter}" for row in range(1, 20) for letter in letters]
    assert column(seats).tolist() == seats


@pytest.mark.parametrize("units", ["kM", "hm"])
def test_quantities_with_mixed_suffixes_are_not_seats(column, units):
    with pytest.raises(TableError, match="not a number in"):
        column([f"{n}{unit}" for n in range(1, 20) for unit in units])


def test_times_in_text_are_labels_until_they_are_called_numbers(column, caplog):
    laps = [f"0:01:{second:02}" for second in range(20)]
    assert column(laps).tolist() == laps
    assert "--number 'x' reads them as seconds" in caplog.text
    cells = ["0:01:30.5", "30:00:00", "-1:00:00", "-1 days +23:00:00", "P1DT6H", "PT5M"]
    seconds = column(cells, kinds={"x": Kind.NUMBER})
    assert seconds.tolist() == [90.5, 108_000, -3600, -3600, 108_000, 300]
    with pytest.raises(TableError, match="'1:30', which is not a time like h:mm:ss"):
        column(["0:01:30", "1:30"], kinds={"x": Kind.NUMBER})


DAYS = pd.date_range("2023-01-01", periods=400)
MONTHS = pd.date_range("2019-01-01", periods=60, freq="MS")


@pytest.mark.parametrize("spelling", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d %H:%M", "%y-%b-%d"])
@pytest.mark.parametrize(
    "dates",
    [
        *(DAYS, DAYS[:20], DAYS[::7], MONTHS, MONTHS - pd.Timedelta(days=1)),
        *(pd.date_range(start, periods=40, freq="37D") for start in ("1998-03-05", "2005-01-01")),
    ],
    ids=["days", "few", "weeks", "months", "month ends", "nineties", "noughties"],
)
def test_a_short_year_that_comes_first_is_asked_for(column, spelling, dates):
    with pytest.raises(TableError, match=r"row 2 .*--year-first"):
        column(dates.strftime(spelling))
    assert column(dates.strftime(spelling), Hints(year_first=True)).tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("spelling", "dates"),
    [
        *((spelling, DAYS) for spelling in ("%d/%m/%y", "%m-%d-%y", "%d.%m.%y", "%d-%b-%y")),
        *((spelling, MONTHS) for spelling in ("%d.%m.%y", "%d-%b-%y")),
    ],
)
def test_a_short_year_that_comes_last_needs_no_flag(column, caplog, spelling, dates):
    assert column(dates.strftime(spelling)).tolist() == dates.tolist()
    assert ("--year-first overrides" in caplog.text) == spelling.startswith("%d")


def test_a_year_that_comes_first_is_remembered_for_prediction(file):
    habits = read_table(file("d\n23-01-05\n"), Hints(year_first=True)).attrs["habits"]
    dates = read_columns(file("d\n24/2/3\n24/02/13\n"), {"d": Kind.DATE}, habits=habits)[0]["d"]
    assert dates.tolist() == [pd.Timestamp("2024-02-03"), pd.Timestamp("2024-02-13")]


def test_a_model_that_remembers_only_the_day_keeps_the_year_last(file):
    dates = read_columns(file("d\n23/01/01\n"), {"d": Kind.DATE}, habits={"day_first": True})[0]
    assert dates["d"].tolist() == [pd.Timestamp("2001-01-23")]


def test_a_short_year_far_in_the_future_gets_a_note(column, caplog):
    column(["1/31/2055", "1/31/85"])
    assert caplog.text == ""
    column(["1/31/55", "1/31/85"])
    assert "row 2 of column 'x' has '1/31/55', read as after 2049" in caplog.text
