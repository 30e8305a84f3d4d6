import pytest

from jelm.tables import Hints, Kind, TableError, read_columns, read_table


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize(
    "first",
    [
        *("1.5,?,3,4", "1.5,,3,4", "NA,2,3,4", "1,2,3,null", "1,#DIV/0!,-,4", "?,?,?,?"),
        *("NA,NA,NA,NA", "1.5,,,", ",,,7", "2024-01-02,NaN,3,4"),
    ],
)
def test_a_first_row_of_values_and_gaps_is_not_the_header(file, first, delimiter):
    path = file(f"{first}\n?,2,7,1\n?,5,1,8\n".replace("?,2", "NA,2").replace(",", delimiter))
    with pytest.raises(TableError, match="--header-row 0"):
        read_table(path)
    assert read_table(path, Hints(header_row=0)).shape == (3, 4)


def test_a_word_that_the_user_calls_missing_is_a_gap_in_the_first_row(file):
    with pytest.raises(TableError, match="--header-row 0"):
        read_table(file("1.5,unknown,3\n2,4,6\n"), Hints(missing=["unknown"]))


@pytest.mark.parametrize("text", ["1.5,n.d.,3\n2,4,6\n", "red,,x\nred,1,y\nblue,2,x\n"])
def test_a_header_like_the_rows_below_it_gets_a_note(file, caplog, text):
    read_table(file(text))
    assert "--header-row 0" in caplog.text


def test_a_name_may_be_spelled_like_a_gap(file, caplog):
    assert list(read_table(file("glass,Na\nfloat,13.6\nlamp,13.9\n")).columns) == ["glass", "Na"]
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("text", "row_names"),
    [
        ('"a" "b"\n"1" 1.5 "x y"\n"2" NA "z"\n"3" 4 "z"\n', [1, 2, 3]),
        ('"a","b"\n"Fiat",1.5,"x y"\n"Audi",NA,"z"\n"Kia",4,"z"\n', ["Fiat", "Audi", "Kia"]),
        ("a\tb\nFiat\t1.5\tx y\nAudi\tNA\tz\nKia\t4\tz\n", ["Fiat", "Audi", "Kia"]),
        ("# from R\na;b\n7;1,5;x y\n2;NA;z\n5;4;z\n", [7, 2, 5]),
    ],
)
def test_the_header_of_write_table_is_one_name_short(file, caplog, text, row_names):
    frame = read_table(file(text))
    assert frame["column1"].tolist() == row_names
    assert frame["a"].dropna().tolist() == [1.5, 4]
    assert frame["b"].tolist() == ["x y", "z", "z"]
    assert "one name short" in caplog.text
    assert read_columns(file(text), {"a": Kind.NUMBER})[0]["a"].iloc[0] == 1.5


@pytest.mark.parametrize(
    "text",
    [
        "id,price\n1,2,5\n2,3,75\n",
        "name age\nAda Lovelace 36\nAlan Turing 41\n",
        "a\tb\n1\t2\t3\n1\t5\t6\n",
    ],
)
def test_an_extra_cell_that_may_be_no_row_name_is_refused(file, text):
    with pytest.raises(TableError, match="--header-row"):
        read_table(file(text))


def test_a_short_line_above_a_true_header_is_a_title(file):
    frame = read_table(file('"Author","Ada"\n"x","y","z"\n"a",2,3\n'))
    assert list(frame.columns) == ["x", "y", "z"]
