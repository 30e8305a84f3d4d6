import pytest

from jelm.tables import Hints, Kind, TableError, read_table

UTFS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def labels(path, hints=None):
    return read_table(path, hints or Hints(), kinds={"a": Kind.TEXT})["a"].tolist()


@pytest.mark.parametrize("encoding", [*UTFS, "cp1252"])
@pytest.mark.parametrize("cells", [["~"], ["±"], ["£5", "NA"], ["½", "€3"], ["été", "25°C"] * 40])
def test_short_files_and_symbols_are_read_as_written(file, encoding, cells):
    assert labels(file("\n".join(["a", *cells, ""]).encode(encoding))) == cells


@pytest.mark.parametrize("encoding", UTFS)
def test_other_scripts(file, encoding):
    text = "a,price\n東京,1.5\nМосква,22.5\n"
    assert labels(file(text.encode(encoding))) == ["東京", "Москва"]


def test_one_late_accent_decides_the_encoding(file, caplog):
    assert labels(file(("a\n" + "tea\n" * 20_000 + "café\n").encode("cp1252")))[-1] == "café"
    assert "read as cp1252 (--encoding" in caplog.text


def test_a_wrong_encoding_is_refused_with_its_line(file):
    with pytest.raises(TableError, match="line 3 is not valid utf-8"):
        labels(file("a\ntea\ncafé\n".encode("cp1252")), Hints(encoding="utf-8"))


def test_a_nul_between_digits_gets_a_note(file, caplog):
    read_table(file("a,b\n1,2\n3\x004,5\n"))
    assert "NUL bytes, the first in line 3" in caplog.text


def test_nuls_that_pad_the_end_of_a_file_are_harmless(file, caplog):
    assert labels(file("a,b\nx,2\n\0\0\0")) == ["x"]
    assert caplog.text == ""
