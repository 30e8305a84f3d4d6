import csv
import io

import pandas as pd
import pytest

from jelm.tables import write_csv


def written(frame):
    stream = io.BytesIO()
    write_csv(frame, stream)
    return list(csv.reader(io.StringIO(stream.getvalue().decode())))


@pytest.mark.parametrize(
    "text", ["=1+1", "+SUM(A1)", "-2+3", "-1+cmd|x", "-1A", "@A1", " =1", "\t1"]
)
def test_a_formula_stays_text_as_a_label_and_as_a_name(text):
    assert written(pd.DataFrame({text: [text]})) == [["'" + text]] * 2


@pytest.mark.parametrize("text", ["-1", "+1", "+", "-", "a=b", "007", 'x, "y"\nz', "Zürich"])
def test_other_labels_are_written_as_they_are(text):
    assert written(pd.DataFrame({"label": [text]}))[1] == [text]


@pytest.mark.parametrize(
    "text", ["-1.50", "-1,5", "-1,234.5", "-5.", "-12%", "-$3", " -2", "-1e-3"]
)
def test_a_negative_number_in_text_stays_a_number(text):
    assert written(pd.DataFrame({"kept": [text]}))[1] == [text]


def test_terminal_codes_are_spelled_out():
    assert written(pd.DataFrame({"label": ["\x1b[31mred"]}))[1] == ["\\x1b[31mred"]


def test_a_long_table_has_one_header_and_exact_numbers():
    frame = pd.DataFrame({"x": range(60_000)}) / -7
    header, *rows = written(frame)
    assert header == ["x"]
    assert [float(cell) for (cell,) in rows] == frame["x"].tolist()


def test_a_stream_that_takes_part_of_each_write_gets_everything():
    class Slow(io.BytesIO):
        def write(self, data):
            return super().write(data[:3])

    stream = Slow()
    write_csv(pd.DataFrame({"x": [10, 20, 30]}), stream)
    assert stream.getvalue() == b"x\n10\n20\n30\n"
