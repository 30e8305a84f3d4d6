import gzip
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table


def test_reading_does_not_load_jax():
    code = "import sys, jelm.tables; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_one_row_is_read_as_the_kinds_of_the_model(file):
    kinds = {"Code": Kind.TEXT, "size": Kind.TEXT, "gap": Kind.TEXT, "n": Kind.NUMBER}
    kinds |= {"when": Kind.DATE, "is_new": Kind.BOOLEAN}
    frame = read_columns(file("IS NEW,when,n,gap,size,code\n1,,007,,1.50,007\n"), kinds)[0]
    assert list(frame.columns) == list(kinds)
    assert frame.dtypes.astype(str).tolist() == [
        *["category"] * 3,
        *("float64", "datetime64[us]", "boolean"),
    ]
    assert frame.dropna(axis=1).iloc[0].tolist() == ["007", "1.50", 7, True]


@pytest.mark.parametrize("label", ["007", "1.50", "1e3", "true", "TRUE", "-nan", "inf", "1_0"])
def test_a_label_that_recurs_keeps_its_spelling(file, label):
    frame = read_columns(file("a,b\n" + f"{label},x\n" * 3), {"a": Kind.TEXT})[0]
    assert frame["a"].tolist() == [label] * 3


def test_extra_columns_may_hold_anything(file):
    text = "a;stray;day;mark;huge;stray\n1;1;01/02/2024;1.234;inf;\n2;x;03/04/2024;1,234;1;\n"
    assert read_columns(file(text), {"a": Kind.NUMBER})[0]["a"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("cell", "kind", "message"),
    [
        ("cheap", Kind.NUMBER, "not a number"),
        ("45322", Kind.DATE, "not a date"),
        ("2", Kind.BOOLEAN, "not true or false"),
        ("01/02/2024", Kind.DATE, "--day-first"),
        ("1,234", Kind.NUMBER, "--decimal"),
    ],
)
def test_a_cell_that_is_not_clearly_of_its_kind_is_refused(file, cell, kind, message):
    with pytest.raises(TableError, match=f"row 2 of column 'a'.*{message}"):
        read_columns(file(f"a;b\n{cell};x\n"), {"a": kind})


def test_the_training_file_settles_only_what_the_new_one_cannot(file):
    training = read_table(file("n;d\n0,5;31/01/2024\n"), Hints(missing=["-999"]))
    kinds, habits = {"n": Kind.NUMBER, "d": Kind.DATE}, training.attrs["habits"]

    def row(text):
        number, date = read_columns(file(text), kinds, habits=habits)[0].iloc[0]
        return number, date.month

    assert row("n;d\n1.234;01/02/2024\n") == (1234, 2)
    assert row("n,d\n1.234,01/02/2024\n1,01/31/2024\n") == (1.234, 1)
    assert np.isnan(row("n,d\n-999,2024-01-01\n")[0])


def test_a_row_of_missing_values_is_still_a_row_to_predict(file):
    both = dict.fromkeys("ab", Kind.NUMBER)
    assert read_columns(file("a,b\n1,2\n,\n\n3,4\nNA,NA\n"), both)[0].index.tolist() == [2, 3, 5, 6]
    one = read_columns(file('a\n1\n\n3\n""\n'), {"a": Kind.NUMBER})[0]
    np.testing.assert_array_equal(one["a"], [1, np.nan, 3, np.nan])


def test_the_names_of_a_model_settle_the_layout(file):
    frame = read_columns(file("sold on\n2024-01-02 10:30\n"), {"sold on": Kind.DATE})[0]
    assert frame["sold on"].tolist() == [pd.Timestamp("2024-01-02 10:30")]
    assert read_columns(file("450,700\n1,2\n"), {"700": Kind.NUMBER})[0]["700"].tolist() == [2]


def test_a_mistyped_name_gets_the_nearest(file):
    path = file("price,prize,weight\n1,2,3\n")
    with pytest.raises(TableError, match=r"no column 'pricee'. Did you mean 'price' or 'prize'\?"):
        read_table(path, drop=["pricee"])
    with pytest.raises(TableError, match="The columns are 'price', 'prize', 'weight'"):
        read_columns(path, {"colour": Kind.TEXT})


def test_an_exact_name_wins_and_a_loose_one_must_be_unique(file):
    path = file("ab,Ab\n1,2\n")
    assert read_columns(path, {"Ab": Kind.NUMBER})[0]["Ab"].tolist() == [2]
    with pytest.raises(TableError, match="could mean any of"):
        read_columns(path, {"AB": Kind.NUMBER})


def test_a_dropped_column_is_not_read(file):
    assert list(read_table(file("a,b\n1,1\n2,2\n3,x\n"), drop=["B"]).columns) == ["a"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b\n", "no rows"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "compressed"),
        (bytes(range(256)) * 4, "not a table"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0 cut short", "damaged"),
        (b"PAR1\x15 cut short", "damaged"),
    ],
)
def test_a_file_without_a_table_is_refused_by_name(file, contents, message):
    with pytest.raises(TableError, match=f"table.csv: .*{message}"):
        read_table(file(contents))


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(TableError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(TableError, match="directory"):
        read_table(tmp_path)


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, b"a,b\n1,2\n")
    os.close(writing)
    assert read_table(f"/dev/fd/{reading}").to_dict("list") == {"a": [1], "b": [2]}
    os.close(reading)


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        (Hints(sheet="1"), "--sheet does not apply"),
        (Hints(skip_rows=[9]), "--skip-row 9"),
        (Hints(header_row=9), "--header-row is 9"),
        (Hints(encoding="klingon"), "not a known encoding"),
    ],
)
def test_no_hint_is_ignored(file, hints, message):
    with pytest.raises(TableError, match=message):
        read_table(file("a,b\n1,2\n"), hints)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "arff": lambda frame, path: path.write_text(
        "".join(f"@attribute {name} real\n" for name in frame)
        + f"@data\n{frame.to_csv(index=False, header=False)}"
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("limit", "what"),
    [("ROWS", "rows"), ("COLUMNS", "columns"), ("CELLS", "cells"), ("BYTES", "bytes")],
)
def test_limits_are_checked_before_a_frame_is_built(tmp_path, monkeypatch, suffix, limit, what):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](pd.DataFrame(np.ones((6, 6)), columns=list("abcdef")), path)
    assert read_table(path).shape == (6, 6)
    monkeypatch.setattr(f"jelm.tables.types.MAX_{limit}", 5)
    monkeypatch.delattr(pd, "read_csv")
    monkeypatch.delattr(pd, "DataFrame")
    with pytest.raises(TableError, match=f"{what}, and the limit is 5"):
        read_table(path)


def test_the_stated_limits_on_rows_and_columns(file):
    with pytest.raises(TableError, match="10,001 columns"):
        read_table(file("a," * 10_000 + "a\n" + "1," * 10_000 + "1\n"))
    with pytest.raises(TableError, match="rows, and the limit is 10,000,000"):
        read_table(file("a\n" + "1\n" * 10_001_000))
