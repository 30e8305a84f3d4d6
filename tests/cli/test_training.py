import numpy as np
import pandas as pd
import pytest

from jelm.cli.evaluation.training import read_training
from jelm.cli.options import ColumnRoles, TaskName
from jelm.cli.output.messages import Refusal
from jelm.tables import Hints, TableError


@pytest.fixture
def training(csv):
    def read(target, task=None, z=0, **roles):
        x = np.random.default_rng(0).random(len(target))
        frame = pd.DataFrame({"x": x, "y": target, "z": z})
        return read_training(csv(frame), Hints(), ColumnRoles("y", task, **roles))

    return read


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["a", "b", "c"], ["a", "b", "c"]),
        (["+", "-"], ["+", "-"]),
        (["01", "02", "10"], ["01", "02", "10"]),
        (["TRUE", "false"], [True, False]),
        ([0.0, 1.0, 2.0], [0, 1, 2]),
        ([2, 4], [2, 4]),
        ([0.5, 2], ["0.5", "2"]),
    ],
)
def test_classes_keep_their_spelling(training, values, labels):
    found = training(values * 10)
    assert found.task is TaskName.CLASSIFICATION
    assert repr(found.rows.target.unique().tolist()) == repr(labels)


@pytest.mark.parametrize("values", [[0.5, 1, 1.5], [0, 10, 20], [3, 4, 5], list(range(11))])
def test_quantities_mean_regression(training, values):
    assert training(values * 10).task is TaskName.REGRESSION


def test_the_flag_overrides_the_task(training):
    assert training([0, 1] * 10, TaskName.REGRESSION).rows.target.dtype == np.float64
    assert training([3, 4, 5] * 10, TaskName.CLASSIFICATION).rows.target.dtype == np.int64
    with pytest.raises(TableError, match="row 2 of column 'y'"):
        training(["a", "b"] * 10, TaskName.REGRESSION)


def test_na_is_a_missing_label_unless_the_user_says_otherwise(training):
    values = ["EU", "US", "NA", "?"] * 10
    assert training(values).rows_without_target == 20
    assert training(values, text=["Y"]).rows_without_target == 10


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, 2.5, 3.5], "at least 10"),
        ([None] * 20, "in 0 rows"),
        (["a"] * 20, "'a' in every row"),
        (pd.date_range("2024-01-01", periods=20), "dates"),
    ],
)
def test_a_target_that_cannot_be_learnt(training, values, message):
    with pytest.raises(Refusal, match=message):
        training(values)


TARGET = np.arange(20) / 3


@pytest.mark.parametrize(
    ("role", "z", "message"),
    [
        ("group", "a", "has 1 group"),
        ("group", ["a", "b", None, None] * 5, "has 2 groups"),
        ("group", None, "has 0 groups"),
        ("time", "2024-01-01", "no two different values"),
        ("time", None, "no two different values"),
        ("time", ["spring", "autumn"] * 10, "dates or numbers.*'spring'"),
        ("weight", [1] * 19 + [None], "blank in 1 row, the first being row 21"),
        ("weight", [1, -2] * 10, "negative in 10 rows, the first being row 3"),
        ("weight", 0, "0 in every row"),
        ("weight", [1] * 5 + [0] * 15, "at least 10"),
        ("weight", [1, "heavy"] * 10, "row 3 of column 'z' has 'heavy'"),
        ("weight", [1, np.inf] * 10, "infinite"),
    ],
)
def test_a_column_that_cannot_play_its_role(training, role, z, message):
    with pytest.raises((Refusal, TableError), match=message):
        training(TARGET, z=z, **{role: "z"})


@pytest.mark.parametrize("role", ["group", "time", "weight"])
def test_the_target_has_no_other_role(training, role):
    with pytest.raises(Refusal, match=f"both --target and --{role}"):
        training(TARGET, **{role: "Y"})


@pytest.mark.parametrize(
    ("roles", "inputs"),
    [
        ({"group": "z"}, ["x"]),
        ({"weight": "z"}, ["x"]),
        ({"time": "z"}, ["x", "z"]),
        ({"time": "z", "drop": ["Z"]}, ["x"]),
        ({"time": "z", "group": "z", "drop": ["z"]}, ["x"]),
    ],
)
def test_only_the_time_stays_an_input(training, roles, inputs):
    rows = training(TARGET, z=np.arange(20) % 5 + 1, **roles).rows
    assert list(rows.inputs.columns) == inputs
    assert all(getattr(rows, role) is not None for role in roles.keys() - {"drop"})


def test_groups_are_told_apart_as_written_and_blanks_are_one(training, caplog):
    keys = ["7", "007", "A7", "90071992547409921", "90071992547409922", None, "?", "7", "7", "7"]
    rows = training(TARGET, z=keys * 2, group="z").rows
    assert rows.group.tolist() == [0, 1, 2, 3, 4, 5, 5, 0, 0, 0] * 2
    assert "blank in 4 rows, the first being row 7" in caplog.text


def test_a_row_without_a_target_needs_no_weight(training):
    rows = training([None, *TARGET], z=[None, 0, *[5] * 19], weight="z").rows
    assert rows.sample_weight.tolist() == [1] * 19
