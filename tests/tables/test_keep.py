import csv
import datetime
import decimal
import io
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table, write_csv

X = {"x": Kind.NUMBER}
CELLS = ["007", "1.50", "NA", "12345678901234567890", "", " a ", "-1,5", 'say "hi"\nnow', "#N/A"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_kept_cells_pass_from_a_pipe_to_the_output_unchanged(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "Order ID"), *enumerate(CELLS)])
    reading, writing = os.pipe()
    os.write(writing, text.getvalue().encode())
    os.close(writing)
    inputs, kept = read_columns(f"/dev/fd/{reading}", X, keep=["order_id"])
    os.close(reading)
    assert inputs.to_dict("list") == {"x": list(range(len(CELLS)))}
    write_csv(kept, output := io.BytesIO())
    rows = csv.reader(io.StringIO(output.getvalue().decode()))
    assert [cell for (cell,) in rows] == ["Order ID", *CELLS]


def test_kept_rows_line_up_with_the_inputs(file):
    path = file('Title\nid, x\nunit, kg\na, 1\n\n"b\nb", 2\n,\n"c", "4"\nTotal, 7\n')
    inputs, kept = read_columns(path, X, Hints(skip_rows=[3]), keep=["x", "id", "ID"])
    assert inputs.index.tolist() == kept.index.tolist() == [4, 6, 7, 8]
    assert kept.to_dict("list") == {"x": ["1", "2", "", "4"], "id": ["a", "b\nb", "", "c"]}


def test_a_kept_input_is_still_read_as_its_kind(file):
    path = file("x;y\n1,50;a\n-999;b\n")
    inputs, kept = read_columns(path, X, habits={"missing": ["-999"]}, keep=["x"])
    assert inputs["x"].dropna().tolist() == [1.5]
    assert kept["x"].tolist() == ["1,50", "-999"]


def test_keeping_nothing_gives_no_columns_and_a_wrong_name_is_refused(file):
    assert read_columns(file("x,key\n1,2\n"), X, keep=[])[1].shape == (1, 0)
    with pytest.raises(TableError, match="Did you mean 'key'"):
        read_columns(file("x,key\n1,2\n"), X, keep=["keys"])


def test_parquet_values_are_kept_as_their_natural_text(tmp_path):
    columns = {
        "x": ([2.0, None], "2"),
        "id": ([2**60 + 1, None], "1152921504606846977"),
        "small": (pa.array([0.1, None], pa.float32()), "0.1"),
        "price": ([decimal.Decimal("1.50"), None], "1.50"),
        "day": ([datetime.date(2024, 1, 2), None], "2024-01-02"),
        "time": ([datetime.datetime(2024, 1, 2, 10, 30), None], "2024-01-02 10:30:00"),
        "label": (pa.array(["NA", None]).dictionary_encode(), "NA"),
        "raw": ([b"007", None], "007"),
    }
    pq.write_table(pa.table({name: c for name, (c, _) in columns.items()}), tmp_path / "t")
    _, kept = read_columns(tmp_path / "t", X, keep=list(columns))
    assert kept.to_dict("list") == {name: [text, ""] for name, (_, text) in columns.items()}


def test_workbook_values_are_kept_as_their_natural_text(tmp_path):
    ids = [12, "007", None, 1.5, datetime.date(2024, 1, 2)]
    pd.DataFrame({"x": range(5), "id": ids}).to_excel(tmp_path / "t.xlsx", engine="openpyxl")
    _, kept = read_columns(tmp_path / "t.xlsx", X, keep=["id", "x"])
    assert kept["id"].tolist() == ["12", "007", "", "1.5", "2024-01-02"]
    assert kept["x"].tolist() == list("01234")


def test_arff_values_are_kept_without_their_quotes(file):
    path = file("@attribute x real\n@attribute id string\n@data\n1.50,'a b'\n% gap\n007,?\n")
    _, kept = read_columns(path, X, keep=["x", "id"])
    assert kept.to_dict("list") == {"x": ["1.50", "007"], "id": ["a b", ""]}


def test_ids_read_as_text_stay_apart(file):
    ids = ["7", "007", "7.0", "NA", "12345678901234567890", "12345678901234567891"]
    path = file("id,x\n" + "".join(f"{cell},1\n" for cell in ids))
    assert read_table(path, kinds={"ID": Kind.TEXT})["id"].tolist() == ids


def test_a_target_of_unknown_kind_is_read_beside_the_inputs(file):
    frame = read_columns(file("y,x\ntrue,1\n,2\nfalse,3\n"), {**X, "Y": None})[0]
    assert frame["Y"].dropna().to_dict() == {2: True, 4: False}
