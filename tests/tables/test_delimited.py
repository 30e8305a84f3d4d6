import csv
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jelm.tables import Hints, Kind, TableError, read_table
from jelm.tables.delimited import count_cells

HEADER = "city,price,sold on,member\n"
BODY = "Zürich,1234.5,2024-01-15,true\nNew York,,2024-02-03,false\nOslo,-17.25,2024-03-25,true\n"
CLEAN = HEADER + BODY
SEMICOLONS = CLEAN.replace(",", ";")

VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("-17.25", '"-17,25"'),
    "spaces": 'city  price "sold on" member\n Zürich 1234.5 2024-01-15 true \n'
    '"New York" NA\t2024-02-03 false\nOslo   -17.25 2024-03-25 true\n',
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "no-break space": CLEAN.replace("New York", "New\xa0York"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sales in 2024\n\n" + CLEAN,
    "title with a comma": "Sales, 2024\n" + SEMICOLONS,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-05-01\nRows,3\n" + CLEAN,
    "comments": "# a, b, c\n# made by a script\n" + CLEAN,
    "group names": "Place,Sale,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "blank rows": "\n" + HEADER + "\n" + BODY.replace("false\n", "false\n,,,\n  \n") + ",,,\n\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends the data rows": HEADER + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER.replace("\n", ",\n") + BODY,
    "totals": CLEAN + "Total,1217.25,,\n",
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    **{f"missing {mark}": CLEAN.replace(",,", f",{mark},") for mark in ("NA", "?", "-", " n/a ")},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_table(file, variant):
    frame = read_table(file(VARIANTS[variant]))
    assert list(frame.columns) == ["city", "price", "sold on", "member"]
    assert frame.dtypes.astype(str).tolist() == ["category", "float64", "datetime64[us]", "boolean"]
    assert frame["city"].tolist() == ["Zürich", "New York", "Oslo"]
    np.testing.assert_array_equal(frame["price"], [1234.5, np.nan, -17.25])
    assert frame["sold on"].dt.day_of_year.tolist() == [15, 34, 85]
    assert frame["member"].tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a, b;c, d\n1,5;2,5\n3,5;4,5\n", {"a, b": [1.5, 3.5], "c, d": [2.5, 4.5]}),
        ("a b\n1,5 2,5\n3,5 4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("# a b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("# a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("Readings from the lab\na b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("home town\nNew York\nSan José\n", {"home town": ["New York", "San José"]}),
        ("tags,n\na;b;c,1\nd;e;f,2\n", {"tags": ["a;b;c", "d;e;f"], "n": [1, 2]}),
        ("my tag,my n\nx 1,1\ny 2,2\n", {"my tag": ["x 1", "y 2"], "my n": [1, 2]}),
        (",a\n0,5\n1,6\n", {"column1": [0, 1], "a": [5, 6]}),
        ("a,,c,d\n1,2,3,4\n5,6,7,8\n", {"a": [1, 5], "column2": [2, 6], "c": [3, 7], "d": [4, 8]}),
        ("a,,c\nx,y,z\nu,v,w\n", {"a": ["x", "u"], "column2": ["y", "v"], "c": ["z", "w"]}),
        ("0,1,2\n5,3,9\n4,4,1\n", {"0": [5, 4], "1": [3, 4], "2": [9, 1]}),
        ("a,a,a.2\n1,2,3\n", {"a": [1], "a.3": [2], "a.2": [3]}),
        ('a,b\n5",3"\n8",2"\n', {"a": ['5"', '8"'], "b": ['3"', '2"']}),
        ('"a\nb",c\n"x\ny",1\nz,2\n', {"a b": ["x\ny", "z"], "c": [1, 2]}),
        ("a\tb\n1.234\t2.500\n", {"a": [1.234], "b": [2.5]}),
        ("a;b\n1.234;0,5\n", {"a": [1234], "b": [0.5]}),
        ("a;b\n1.234;0.5\n", {"a": [1.234], "b": [0.5]}),
    ],
)
def test_awkward_layouts(file, text, expected):
    assert read_table(file(text)).to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "message", "hints", "expected"),
    [
        ("a;b\n1.234;2\n", "row 2 of column 'a'.*--decimal", Hints(decimal=","), [1234]),
        ("a;b\n1,234;2\n", "--decimal", Hints(decimal=","), [1.234]),
        ("a\tb\n1.234\t2\n567\t3\n", "--decimal", Hints(decimal="."), [1.234, 567]),
        ("a,b;c\nx,y;z\n", "--delimiter", Hints(delimiter=","), ["x"]),
        ("5,1.5\n7,2.5\n", "--header-row 0", Hints(header_row=0), [5, 7]),
        ("5,1.5\n7,2.5\n", "--header-row 1", Hints(header_row=1), [7]),
        ("a,b\n1,2\n3\n5,6\n", "row 3 has 1 cell,.*--skip-row 3", Hints(skip_rows=[3]), [1, 5]),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells", Hints(skip_rows=[3]), [1, 6]),
        ("a,b\nkg,m\n1,2\n3,4\n", "row 2 .* 'kg'.*--skip-row 2", Hints(skip_rows=[2]), [1, 3]),
        ("a,b\nЃ,12\n".encode("cp1251"), "--encoding", Hints(encoding="cp1251"), ["Ѓ"]),
    ],
)
def test_the_flag_that_a_message_names_settles_it(file, text, message, hints, expected):
    with pytest.raises(TableError, match=message):
        read_table(file(text))
    assert read_table(file(text), hints).iloc[:, 0].tolist() == expected


def test_rows_are_numbered_as_a_spreadsheet_shows_them(file):
    assert read_table(file('Title\n\na,b\n1,"x\ny"\n\n3,z\n')).index.tolist() == [4, 6]


def test_whatever_is_left_out_is_reported(file, caplog):
    read_table(file("Title\na,b,c\nx,1,2\n\ny,3,4\nTotal,4,6\n,,\n"))
    for report in ("1 row above", "1 blank row, from row 4", "row 6, which", "1 empty row at"):
        assert report in caplog.text


def test_a_row_labelled_total_that_adds_nothing_up_is_kept(file):
    assert len(read_table(file("brand,litres\nShell,1\nEsso,3\nTotal,7\n"))) == 3


def test_a_known_name_finds_a_header_that_looks_like_the_rows_above_it(file):
    frame = read_table(file("Author,Ada\nx,y\n1,2\n"), kinds={"Y": None})
    assert frame.to_dict("list") == {"x": [1], "y": [2]}


@pytest.mark.parametrize(
    ("early", "late", "value"),
    [("1", "2,5", 2.5), ("1", "2.5", 2.5), ("0,5", "1.234,0", 1234), ("0.5", "1,234.0", 1234)],
)
def test_a_spelling_first_seen_far_down_is_read_like_any_other(file, early, late, value):
    frame = read_table(file("a;b\n" + f"{early};x\n" * 1000 + f"{late};x\n"))
    assert frame["a"].iloc[[0, -1]].tolist() == [float(early.replace(",", ".")), value]


def test_a_text_column_may_be_empty_for_a_long_stretch(file):
    frame = read_table(file("a,b\n" + "1,x\n" * 2 + "1,\n" * 600_000))
    assert frame["b"].value_counts().to_dict() == {"x": 2}


def test_blocks_join_up_to_the_same_table(file, monkeypatch):
    rows = ["1,red,0.5\n"] * 300 + ["\n", "2.5,007,NA\n"] * 30 + ['NA,"a,b","1,234.5"\n']
    path = file("a,b,c\n" + "".join(rows))
    whole = read_table(path)
    assert whole["b"].value_counts().to_dict() == {"red": 300, "007": 30, "a,b": 1}
    monkeypatch.setattr("jelm.tables.delimited._BYTES_PER_COLUMN", 2)
    monkeypatch.setattr("jelm.tables.delimited._COUNTING_BYTES", 50)
    pd.testing.assert_frame_equal(read_table(path), whole)


def test_cells_are_counted_wherever_a_line_ends_within_a_word_of_64_bits():
    lines = b"".join(b"," * commas + b"\n" for commas in range(300))
    assert count_cells(lines, ",")[0].tolist() == list(range(1, 301))


def test_text_that_looks_like_numbers_or_truths_stays_text_through_a_long_block(file):
    frame = read_table(file("a,b\n" + "007,TRUE\n" * 300_000), kinds={"b": Kind.TEXT})
    assert frame["a"].cat.categories.tolist() == ["007"]
    assert frame["b"].cat.categories.tolist() == ["TRUE"]


def test_a_stray_word_far_down_is_reported_with_its_row(file):
    path = file("a,b\n" + "1.5,2\n" * 300_000 + "oops,2\n")
    with pytest.raises(TableError, match="row 300002 of column 'a' has 'oops'"):
        read_table(path)
    assert read_table(path, kinds={"a": Kind.TEXT})["a"].iloc[-1] == "oops"


@pytest.mark.parametrize("text", ['a,b\n1,2\n3,"x\n5,6\n', '"a,b\n1,2\n'])
def test_an_unclosed_quote_is_refused(file, text):
    with pytest.raises(TableError, match="quote"):
        read_table(file(text))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('a,"\n', max_size=30))
def test_the_quick_count_of_cells_agrees_with_the_csv_module(body):
    text = f"x,y\n{body}\n"
    expected = [len(row) or 1 for row in csv.reader(io.StringIO(text))]
    assert count_cells(text.encode(), ",")[0].tolist() == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.lists(
        st.tuples(st.floats(-1e12, 1e12), st.text('xy ,;"\n|', max_size=5).map("w{}w".format)),
        min_size=1,
        max_size=6,
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, dialect):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    written = pd.DataFrame([*rows, (0.5, "w")], columns=["number", "text"])
    written.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    frame = read_table(path)
    np.testing.assert_allclose(frame["number"], written["number"], rtol=1e-14, atol=1e-300)
    assert frame["text"].tolist() == written["text"].tolist()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('ab1.,; \t"\n-/é', max_size=40))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes(text.encode())
    try:
        rows = len(read_table(path))
    except TableError:
        return
    assert 1 <= rows <= text.count("\n")
