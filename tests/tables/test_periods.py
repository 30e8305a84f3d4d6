import pandas as pd
import pytest

from jelm.tables import Kind, TableError, read_columns, read_table

MONTHS = pd.date_range("2019-11-01", periods=26, freq="MS")
QUARTERS = pd.period_range("2019Q3", periods=9, freq="Q")
WEEKS = pd.date_range("2020-12-07", periods=8, freq="W-MON")
HOURS = pd.date_range("2020-12-31 09:30", periods=8, freq="7h")
SEASONS = [f"{year}-{(year + 1) % 100:02}" for year in range(2005, 2016)]
SPELLINGS = [
    *(
        (MONTHS, s)
        for s in ("%m.%Y", "%m/%Y", "%m-%Y", "%Y/%m", "%YM%m", "%b-%y", "%B %y", "%Y-%b")
    ),
    *((QUARTERS, s) for s in ("%Y-Q%q", "%YQ%q", "%Y Q%q", "Q%q %Y", "Q%q-%y", "%qQ%y")),
    *((WEEKS, s) for s in ("%G-W%V", "%GW%V", "%G-W%V-%u", "W%V %G")),
    *((HOURS, s) for s in ("%Y%m%dT%H%M%S", "%Y%m%dT%H%MZ", "%Y%m%d %H:%M:%S")),
]


def table(cells, separator=","):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}7\n" for cell in cells)


@pytest.mark.parametrize(("times", "spelling"), SPELLINGS, ids=[s for _, s in SPELLINGS])
def test_a_period_is_its_first_day_among_many_or_alone(file, times, spelling):
    expected = (times.start_time if isinstance(times, pd.PeriodIndex) else times).tolist()
    cells = times.strftime(spelling)
    assert read_table(file(table(cells)))["x"].tolist() == expected
    assert read_columns(file(table(cells[3:4])), {"x": Kind.DATE})[0]["x"].tolist() == expected[3:4]


def test_months_of_one_year_and_months_that_a_sheet_stored_as_numbers(file, tmp_path):
    assert read_table(file(table(["01.2020", "NA", "02.2020"])))["x"].dt.month.max() == 2
    pd.DataFrame({"x": MONTHS.strftime("%m.%Y").astype(float)}).to_excel(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx")["x"].tolist() == MONTHS.tolist()


def test_months_do_not_settle_the_decimal_mark(file):
    with pytest.raises(TableError, match="decimals or thousands"):
        read_table(file("x;y\n01.2020;1.234\n02.2020;2.345\n"))


@pytest.mark.parametrize(
    "cells", [["1.1950", "1.2021", "1.2003"], ["1.2", "2.2"], ["1.202", "2.5"]]
)
def test_decimals_are_not_months(file, cells):
    assert read_table(file(table(cells)))["x"].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cells",
    [
        *(SEASONS, SEASONS[:6], [*SEASONS, "unknown"], [s.replace("-", "/") for s in SEASONS[:6]]),
        [f"{number}/2021" for number in range(1, 40)],
        *(
            pd.date_range("2021", periods=n, freq=f).strftime("%b-%d")
            for n, f in [(20, "D"), (52, "W")]
        ),
        ["Q1", "Q2"],
    ],
)
def test_seasons_invoices_and_days_without_a_year_are_labels(file, cells):
    assert read_table(file(table(cells)))["x"].tolist() == list(cells)


def test_a_month_that_could_be_a_season_stays_a_month(file):
    assert read_table(file(table(["2005-06", "2005-07"])))["x"].dt.month.tolist() == [6, 7]


def test_a_week_that_does_not_exist_is_refused(file):
    with pytest.raises(TableError, match="'2021-W53', which is not a date"):
        read_table(file(table([f"2021-W{week}" for week in range(40, 54)])))


def test_periods_can_name_columns(file):
    assert list(read_table(file("Jan-21,2021-Q1\n1,2\n3,4\n"))) == ["Jan-21", "2021-Q1"]
