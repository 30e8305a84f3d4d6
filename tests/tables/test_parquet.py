import datetime
import decimal
import sys

import pandas as pd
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
    times = [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 10:00")]
    assert frame.iloc[0].tolist() == [1, 1.234, "1", "007", True, *times]
    assert frame.iloc[1].isna().all()


def test_a_nested_column_is_refused_only_if_it_is_needed(path):
    with pytest.raises(TableError, match="--drop 'tags'"):
        read_table(path)
    assert read_columns(path, {"Count": Kind.TEXT})["Count"].iloc[0] == "1"


def test_without_pyarrow_the_message_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(TableError, match="pip install pyarrow"):
        read_table(path)
