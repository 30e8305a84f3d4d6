import numpy as np
import pandas as pd
import pytest

from jelm.spelling import from_digits
from jelm.tables import Hints, Kind, TableError, read_columns, read_table

DATES = {
    202201: "2022-01-01",
    20220131: "2022-01-31",
    2022013109: "2022-01-31T09",
    202201310930: "2022-01-31T09:30",
    20220131093007: "2022-01-31T09:30:07",
    19000101: "1900-01-01",
    20240229: "2024-02-29",
    21991231235959: "2199-12-31T23:59:59",
}
TIMES = np.array(list(DATES.values()), "datetime64[us]")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def test_digits_give_their_date():
    np.testing.assert_array_equal(from_digits(np.array(list(DATES), float)), TIMES, strict=True)


@pytest.mark.filterwarnings("error")
def test_what_is_no_date_gives_nat():
    values = [np.nan, np.inf, -np.inf, 1e300, 0, 2022, 45322, 2022013, -20220131, 20220131.5]
    values += [202200, 202213, 20220100, 20220132, 20230229, 19000229, 18991231, 22000101]
    values += [2022013024, 202201310960, 20220131093060]
    assert np.isnat(from_digits(np.array(values))).all()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("dtype", ["Int64", "float64", "string"])
def test_a_column_asked_for_as_dates_may_hold_digits(tmp_path, suffix, dtype):
    path = tmp_path / f"table.{suffix}"
    cells = pd.Series([*DATES, None], dtype="Int64").astype(dtype)
    WRITERS[suffix](pd.DataFrame({"day": cells, "shop": "a"}), path)
    expected = np.append(TIMES, np.datetime64("NaT", "us"))
    for frame in (
        read_table(path, kinds={"day": Kind.DATE}),
        read_columns(path, {"day": Kind.DATE})[0],
    ):
        np.testing.assert_array_equal(frame["day"].to_numpy(), expected, strict=True)
    assert read_table(path)["day"].dtype == np.float64


def test_digits_may_stand_among_other_spellings(file):
    path = file("day,shop\n20220131,a\n2022-02-01,a\n20220202.0,a\n99999999,a\n")
    days = read_columns(path, {"day": Kind.DATE}, Hints(missing=["99999999"]))[0]["day"]
    assert days.tolist() == [*pd.date_range("2022-01-31", periods=3), pd.NaT]


def test_digits_that_are_no_date_are_reported_with_their_row(file):
    with pytest.raises(
        TableError, match="row 3 of column 'day' has '20220231', which is not a date"
    ):
        read_columns(file("day,shop\n20220131,a\n20220231,a\n"), {"day": Kind.DATE})
