import decimal
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jelm.cli.options import ColumnRoles
from jelm.cli.training import read_training
from jelm.evaluation import TaskName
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
        ([10**17 + 1, 10**17 + 2, 7], ["100000000000000001", "100000000000000002", "7"]),
    ],
)
def test_classes_keep_their_spelling(training, values, labels):
    found = training(values * 10)
    assert found.task is TaskName.CLASSIFICATION
    assert repr(found.rows.target.unique().tolist()) == repr(labels)


@pytest.mark.parametrize(
    "values", [[0.5, 1, 1.5], [0, 10, 20], [3, 4, 5], list(range(11)), [1e20, 2e20, 3e20]]
)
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
    with pytest.raises(ValueError, match=message):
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
    with pytest.raises((ValueError, TableError), match=message):
        training(TARGET, z=z, **{role: "z"})


@pytest.mark.parametrize("role", ["group", "time", "weight"])
def test_the_target_has_no_other_role(training, role):
    with pytest.raises(ValueError, match=f"both --target and --{role}"):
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


LONG_LABELS = ["123456789012345678", "123456789012345679"]


@pytest.mark.parametrize("stored", ["arff", "xlsx", int, decimal.Decimal])
def test_long_labels_keep_their_digits_in_every_format(tmp_path, stored):
    path, frame = tmp_path / "table.xlsx", pd.DataFrame({"x": TARGET, "y": LONG_LABELS * 10})
    if stored == "arff":
        head = "@relation r\n@attribute x real\n@attribute y integer\n@data\n"
        path.write_text(head + frame.to_csv(index=False, header=False))
    elif stored == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.assign(y=frame.y.map(stored)).to_parquet(path)
    found = read_training(path, Hints(), ColumnRoles("y", None))
    assert found.rows.target.tolist() == LONG_LABELS * 10


def test_long_labels_in_a_pipe_need_a_flag():
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as stream:  # noqa: PTH123
        pd.DataFrame({"x": TARGET, "y": LONG_LABELS * 10}).to_csv(stream, index=False)
        stream.close()
        with pytest.raises(ValueError, match="'y' from a pipe needs --text"):
            read_training(Path(f"/dev/fd/{reader}"), Hints(), ColumnRoles("y", None))


def test_long_labels_are_predicted_and_scored_whole(run, csv, loans, tmp_path):
    labels = np.array(LONG_LABELS)[(loans["area"] > 0).to_numpy(int)]
    path, model = csv(loans.assign(income=labels)), tmp_path / "model.jelm"
    run("fit", path, "--target", "income", "--method", "elm", "--out", model, "--json").json()
    predicted = run("predict", model, path).table()["prediction"].astype(str)
    accuracy = run("score", model, path, "--json").json()["scores"]["model"]["accuracy"]
    assert accuracy == np.mean(predicted == labels) > 0.8


def test_seasons_give_the_time_by_their_first_years(training):
    found = training(TARGET, z=[f"{year}-{year - 1999:02}" for year in range(2000, 2020)], time="z")
    assert found.rows.time.tolist() == found.rows.inputs["z"].tolist() == list(range(2000, 2020))


@pytest.mark.parametrize(
    ("times", "as_number"),
    [(["007", "010"], True), (["1:02:03", "1:02:04"], True), (["01022024", "01032024"], False)],
)
def test_a_time_is_called_a_number_only_if_that_would_sort_it(training, times, as_number):
    with pytest.raises(ValueError, match="Write them as 2024-01-31") as refusal:
        training(TARGET, z=times * 10, time="z")
    assert ("--number" in str(refusal.value)) == as_number


@pytest.mark.parametrize(
    ("spelling", "refused"),
    [
        *(("{month:02}.{short}", True), ("{month}{year}", True), ("15{month:02}{year}", True)),
        *(("{year}.{month}", True), ("{year}.{month:02}", True), ("{year}{month:02}", False)),
        *(("{month}.5", False), ("{year}", False), ("{month:02}.{year}", False)),
    ],
)
def test_numbers_that_would_bend_time_are_refused(training, spelling, refused):
    months = pd.date_range("2020", periods=20, freq="MS")
    times = [spelling.format(month=t.month, year=t.year, short=t.year % 100) for t in months]
    if refused:
        with pytest.raises(ValueError, match="write them as 2024-01"):
            training(TARGET, z=times, time="z")
    else:
        assert training(TARGET, z=times, time="z").rows.time.notna().all()


@pytest.mark.filterwarnings("error")
def test_the_unit_of_the_weights_changes_no_score(run, csv, homes, tmp_path):
    def scores(unit):
        path = csv(homes.assign(w=unit / (1 + np.arange(len(homes)) % 3)))
        flags = "--target", "price", "--weight", "w", "--method", "elm", "--json"
        fitted = run("fit", path, *flags, "--out", tmp_path / "m").json()["scores"]
        scored = run("score", tmp_path / "m", path, "--weight", "w", "--json").json()["scores"]
        return [each["rmse"] for each in (*fitted.values(), *scored.values())]

    np.testing.assert_allclose([scores(1e308), scores(1e-308)], [scores(1)] * 2, rtol=1e-3)
