import datetime
import decimal
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jelm.tables import Kind, TableError, read_columns, read_table


@pytest.fixture
def path(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int32"),
            "price": [decimal.Decimal("1.234"), None],
            "grade": pd.Categorical(["1", None]),
            "code": ["007", None],
            "member": [True, None],
            "day": [datetime.date(2024, 1, 2), None],
            "time": pd.to_datetime(["2024-01-02 12:00+02:00", None]),
            "tags": [["a"], ["b", "c"]],
        },
        index=["x", "y"],
    )
    frame.to_parquet(tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_each_type_keeps_its_meaning(path):
    frame = read_table(path, drop=["tags"])
    times = [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 12:00+02:00")]
    assert frame.iloc[0].tolist() == [1, 1.234, "1", "007", True, *times]
    assert frame.iloc[1].isna().all()


def test_a_nested_column_is_refused_only_if_it_is_needed(path):
    with pytest.raises(TableError, match="--drop 'tags'"):
        read_table(path)
    assert read_columns(path, {"Count": Kind.TEXT})[0]["Count"].iloc[0] == "1"


def test_without_pyarrow_the_message_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    monkeypatch.delitem(sys.modules, "jelm.tables.parquet", raising=False)
    with pytest.raises(TableError, match="pip install pyarrow"):
        read_table(path)


def test_the_times_that_spark_writes_reach_the_year_9999(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    times.append(datetime.datetime(2024, 1, 2, 3, 4, 5, 6))
    path = tmp_path / "spark.parquet"
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"until": times}), path, **options)
    assert read_table(path)["until"].tolist() == times


def test_times_and_durations_are_seconds(tmp_path):
    columns = {"at": [datetime.time(1, 2, 3), None], "for": [datetime.timedelta(hours=30), None]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").dropna().to_numpy().tolist() == [[3723, 108_000]]


def test_long_ids_beside_a_gap_stay_distinct(tmp_path):
    pq.write_table(pa.table({"id": [2**60, 2**60 + 1, None]}), tmp_path / "t.parquet")
    ids = read_table(tmp_path / "t.parquet", kinds={"id": Kind.TEXT})["id"]
    assert ids.dropna().tolist() == [str(2**60), str(2**60 + 1)]
