import numpy as np
import pandas as pd
import pytest

from jelm.cli.messages import Refusal
from jelm.cli.options import TaskName
from jelm.cli.training import read_training
from jelm.tables import Hints, TableError


@pytest.fixture
def training(csv):
    def read(target, task=None, text=()):
        frame = pd.DataFrame({"x": np.random.default_rng(0).random(len(target)), "y": target})
        return read_training(csv(frame), Hints(), "y", task, drop=[], text=text, number=[])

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
    assert repr(found.target.unique().tolist()) == repr(labels)


@pytest.mark.parametrize("values", [[0.5, 1, 1.5], [0, 10, 20], [3, 4, 5], list(range(11))])
def test_quantities_mean_regression(training, values):
    assert training(values * 10).task is TaskName.REGRESSION


def test_the_flag_overrides_the_task(training):
    assert training([0, 1] * 10, TaskName.REGRESSION).target.dtype == np.float64
    assert training([3, 4, 5] * 10, TaskName.CLASSIFICATION).target.dtype == np.int64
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
