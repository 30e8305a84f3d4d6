import numpy as np
import pandas as pd
import pytest

from jelm.tables import Hints, TableError, read_table

HEADER = """% a comment
@RELATION 'two words'
@attribute 'the size' integer [1,10]
@attribute grade { 2, 1, 'very good'} % best last
@Attribute\tprice REAL
@data
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1,1,?\n0,2,2.5\n3,'very good',0\n",
        "1 1 ?\r\n0\t2  2.5\r\n3 'very good' 0\r\n",
        '1, 1, ?,\n% skipped\n\n0, 2, 2.5,\n3, "very good", 0, % why\n',
        "{0 1, 1 1, 2 ?}\n{2 2.5}\n{0 3,1 'very good'}\n",
    ],
    ids=["commas", "spaces", "untidy", "sparse"],
)
def test_every_layout_of_rows(file, rows):
    frame = read_table(file(HEADER + rows, "table.arff"))
    assert frame["the size"].tolist() == [1, 0, 3]
    assert frame["grade"].tolist() == ["1", "2", "very good"]
    assert frame["grade"].cat.categories.tolist() == ["2", "1", "very good"]
    np.testing.assert_array_equal(frame["price"], [np.nan, 2.5, 0])


def test_strings_and_dates(file):
    frame = read_table(
        file(
            "@relation r\n@attribute s string\n@attribute d date \"dd/MM/yyyy'T'HH:mm\"\n"
            "@attribute iso date\n@data\n"
            "'it\\'s, \"50%\"',01/02/2024T10:30,2024-03-04T05:06:07\n12,?,?\n"
        )
    )
    assert frame["s"].tolist() == ['it\'s, "50%"', "12"]
    assert frame["d"].tolist() == [pd.Timestamp("2024-02-01 10:30"), pd.NaT]
    assert frame["iso"].iloc[0] == pd.Timestamp("2024-03-04 05:06:07")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,1", "line 8 has 2 values for 3 attributes"),
        ("1,7,2", "line 8 gives 'grade' the value '7'"),
        ("1,1,abc", "row 8 of column 'price' has 'abc'"),
        ("{3 1}", "line 8 is not a sparse row"),
        ("{0 1", "line 8 is not a sparse row"),
        ("1,1,2,{5}", "line 8 gives its row a weight"),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_can_be_skipped(file, row, message):
    path = file(f"{HEADER}1,1,2\n{row}\n")
    with pytest.raises(TableError, match=message):
        read_table(path)
    assert read_table(path, Hints(skip_rows=[8])).index.tolist() == [7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@relation r\n@attribute a real\n", "no @data"),
        ("@relation r\n@data\n1\n", "no attributes"),
        ("@relation r\n@attribute bag relational\n@data\n", "'relational'"),
        (HEADER, "no rows"),
    ],
)
def test_a_bad_header_is_refused(file, text, message):
    with pytest.raises(TableError, match=message):
        read_table(file(text))


@pytest.mark.parametrize("stray", ["was wrapped by a mailer", "1,2,3", "@inproceedings{cite,"])
def test_a_stray_line_among_the_comments_is_refused_with_its_line(file, stray):
    path = file(f"% a comment that\n{stray}\n{HEADER}1,1,2\n")
    with pytest.raises(TableError, match=r"line 2 is not an ARFF declaration.*--skip-row 2"):
        read_table(path)
    assert read_table(path, Hints(skip_rows=[2]))["price"].tolist() == [2]


def test_a_row_on_the_data_line_is_not_lost(file):
    with pytest.raises(TableError, match="line 2 has more after @data"):
        read_table(file("@attribute a real\n@data 1\n2\n"))


@pytest.mark.parametrize("rows", ["'?',1\n?,2\nNA,?\n", "{1 1}\n{0 ?, 1 2}\n{0 NA, 1 ?}\n"])
def test_a_declared_question_mark_is_a_label_and_a_bare_one_is_missing(file, rows):
    frame = read_table(file("@attribute a {'?', NA}\n@attribute b real\n@data\n" + rows))
    assert frame["a"].dropna().to_dict() == {4: "?", 6: "NA"}
    assert frame["b"].dropna().tolist() == [1, 2]
