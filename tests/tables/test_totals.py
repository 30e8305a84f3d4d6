import pytest

from jelm.tables import Kind, read_columns, read_table

SHOPS = "shop,a,b\nu,1,20\nv,4,10\nw,2,70\nx,9,30\ny,3,50\nz,6,45\n"
NUMBERS = "a,b\n1,20\n4,10\n2,70\n9,30\n3,50\n6,45\n"


@pytest.mark.parametrize(
    "summary",
    [
        *("Total,25,225", "TOTAL (EUR):,25,", "Grand Total,25,225", "Sum,25,225", "All,25,225"),
        *("Average,4.17,37.5", "mean,4.1666666667,37.5", "Avg.,4.2,38", "Mittelwert,,37.5"),
        *(",25,225", ",,225", ",25,37.5"),
        "Total,25,225\nAverage,4.17,37.5",
        "Min,1,10\nMax,9,70\nMean,4.17,37.5\nStd,2.9,21.9",
        ",25,225\n,4.17,37.5",
    ],
)
def test_rows_that_sum_up_the_table_are_left_out(file, caplog, summary):
    path = file(f"{SHOPS}{summary}\n")
    assert read_table(path)["shop"].tolist() == list("uvwxyz")
    assert "left out row 8, which holds the totals" in caplog.text
    assert read_columns(path, {"a": Kind.NUMBER})[0]["a"].tolist() == [1, 4, 2, 9, 3, 6]


@pytest.mark.parametrize(
    "text",
    [
        NUMBERS + "25,225\n",
        SHOPS.replace(",", ";").replace("0\n", ",5 €\n").replace("45", "45 €") + ";25;65,5 €\n",
    ],
)
def test_totals_without_a_label_are_found_however_numbers_are_written(file, text):
    assert read_table(file(text))["a"].tolist() == [1, 4, 2, 9, 3, 6]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (SHOPS + "Average,7,7\n", 8),
        (SHOPS + "Median,3.5,37.5\n", 8),
        (SHOPS + ",4.17,37.5\n", 8),
        (SHOPS + "Итого,25,225\n", 8),
        (SHOPS.replace("w,", "Subtotal,5,30\nw,"), 4),
        (SHOPS.replace("u,", "Average,4.17,37.5\nu,"), 2),
        ("a,b\n1,2\n3,4\n4,6\n", 4),
        ("n,bytes\n" + "".join(f"{2**i},{8 * 2**i}\n" for i in range(15)), 16),
    ],
)
def test_a_doubtful_row_is_kept_with_a_note(file, caplog, text, row):
    assert len(read_table(file(text))) == text.count("\n") - 1
    assert f"row {row} " in caplog.text
    assert "is read as data (see --skip-row)" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        SHOPS + "Max Miller,9,70\n",
        SHOPS + ",5,\n",
        "rating,a\ngood,1\naverage,3\npoor,2\naverage,2\n",
        "year,one\n2009,1\n2011,1\n2010,1\n2008,1\n2013,1\n2012,1\n2010,1\n",
    ],
)
def test_an_ordinary_last_row_gets_no_note(file, caplog, text):
    assert len(read_table(file(text))) == text.count("\n") - 1
    assert caplog.text == ""
