import pytest

from jelm.tables import Kind, TableError, read_columns, read_table


@pytest.fixture
def later(file, caplog):
    """Read a cell for a model that was trained on another, under another spelling of the name."""

    def read(trained, cell):
        habits = read_table(file(f"net x,y\n{trained},a\n")).attrs["habits"]
        caplog.clear()
        path = file(f"Net_X,y\n{cell},a\n")
        return read_columns(path, {"net x": Kind.NUMBER}, habits=habits)[0].iloc[0, 0]

    return read


@pytest.mark.parametrize(
    ("trained", "cell", "message"),
    [
        ("45%", "50", "row 2 of column 'Net_X' has '50', but training had '%'.* 5000%"),
        ("1.5 kg", "50 lb", "is in 'lb', but was in 'kg'"),
        ("$3", "€3", "is in '€', but was in '[$]'"),
        ("1.5 ms", "2 m", "is in 'm', but was in 'ms'"),
        ("1.5 mW", "2 MW", "is in 'MW', but was in 'mW'"),
        ("1.5 kg", "5%", "is in '%', but was in 'kg'"),
    ],
)
def test_another_unit_is_refused(later, trained, cell, message):
    with pytest.raises(TableError, match=message):
        later(trained, cell)


@pytest.mark.parametrize(
    ("trained", "cell", "value", "note"),
    [
        ("45%", "50%", 0.5, "read as hundredths"),
        ("45%", "0.5", 0.5, "training had '%', so it is read as 50%"),
        ("1.5 kg", "50", 50, "has no unit, and is taken to be in 'kg'"),
        ("1.5 kg", "50 Kgs", 50, "is in 'Kgs', and is taken to be in 'kg'"),
        ("45", "50%", 0.5, "is in '%' but had no unit in training"),
    ],
)
def test_a_unit_that_may_be_the_same_is_named(later, caplog, trained, cell, value, note):
    assert later(trained, cell) == value
    assert note in caplog.text


@pytest.mark.parametrize(("trained", "cell"), [("45", "50"), ("45%", "0"), ("1.5 kg", "NA")])
def test_nothing_is_said_where_no_unit_is_needed(later, caplog, trained, cell):
    later(trained, cell)
    assert caplog.text == ""


def test_an_older_model_knows_no_units(file):
    assert read_columns(file("x,y\n50 lb,a\n"), {"x": Kind.NUMBER}, habits={})[0].iloc[0, 0] == 50
