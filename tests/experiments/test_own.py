"""A user's own table and method, with no file of the project edited."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from experiments import command, compare, datasets, reproduce
from experiments.methods import METHODS
from experiments.plans import COMPARISON
from experiments.store import Store

MODULE = """
import jelm
from sklearn.dummy import DummyClassifier as GuessClassifier, DummyRegressor as GuessRegressor
from sklearn.tree import DecisionTreeRegressor

tree = DecisionTreeRegressor(max_depth=2)
number = 3

def waves():
    return jelm.elm(neurons=jelm.waves(), direct_links=True)

def broken():
    raise KeyError("oops")
"""


@pytest.fixture(autouse=True)
def table(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size, m²": rng.normal(size=90),
            "sold": pd.date_range("2024-01-01", periods=90),
            "town": rng.choice(["Espoo", "Oulu"], 90),
        }
    )
    frame["price"] = 3 * frame["size, m²"] + (frame["town"] == "Oulu") + rng.normal(0, 0.1, 90)
    frame.to_csv(tmp_path / "my.csv", index=False)
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield frame
    sys.modules.pop("mine", None)


def losses(out, method):
    (file,) = (out / "results").glob(f"*/{method}*")
    runs = Store(out / "results").read(f"{file.parent.name}/{file.stem}")
    return [run["loss"] for run in runs.values()]


@pytest.mark.parametrize(
    ("study", "report"), [(compare, "comparison.md"), (reproduce, "tables.md")]
)
def test_both_reports_take_them_beside_ours(launch, out, table, study, report):
    flags = "--sets", "cancer,my.csv,my.csv:Town", "--methods", "mine:Guess,extra-trees"
    code, printed, _ = launch(study, "--quick", *flags)
    assert code == 0
    page = (out / report).read_text(encoding="utf-8")
    assert "mine:Guess" in printed
    assert all(name in page for name in ("mine:Guess", "cancer", " my-"))
    train, test = np.split(
        table["price"].to_numpy()[np.random.RandomState(0).permutation(90)], [60]
    )
    assert pytest.approx(np.mean((test - train.mean()) ** 2)) in losses(out, "mine.Guess")


@pytest.mark.slow
def test_a_function_that_returns_a_jelm_method_is_fitted(launch, out):
    flags = "--sets", "my.csv", "--methods", "mine.py:waves,constant", "--untimed"
    assert launch(compare, "--quick", *flags)[0] == 0
    assert max(losses(out, "mine.waves")) < 0.05 * min(losses(out, "constant"))


@pytest.mark.usefixtures("launch")
def test_alone_a_method_joins_the_usual_ones_and_gets_each_seed():
    plan = replace(COMPARISON, methods=("pool-elm", "dt-elm", "extra-trees", "ebm"))
    own, *others = command.narrow(plan, False, "my.csv", "mine:tree").methods
    assert others == ["pool-elm", "dt-elm", "extra-trees"]
    assert [METHODS[own].regressor(seed)[-1].random_state for seed in (0, 1)] == [0, 1]


def test_an_edited_table_or_method_is_measured_again(launch, table, tmp_path):
    flags = "--quick", "--sets", "my.csv", "--methods", "mine:tree,constant"
    launch(reproduce, *flags)
    assert "Reusing 4 of 4" in launch(reproduce, *flags)[2]
    (tmp_path / "mine.py").write_text(MODULE.replace("depth=2", "depth=3"))
    assert "Reusing 2 of 4" in launch(reproduce, *flags)[2]
    table[1:].to_csv("my.csv", index=False)
    assert "Reusing" not in launch(reproduce, *flags)[2]


@pytest.mark.usefixtures("launch")
def test_dates_become_seconds_and_text_stays_text(tmp_path):
    x, _ = datasets.load(datasets.add_file(tmp_path / "my.csv"))
    assert set(x["sold"].diff().dropna()) == {86400}
    assert set(x["town"]) == {"Espoo", "Oulu"}


@pytest.mark.parametrize(
    ("sets", "methods", "message"),
    [
        ("absent.csv", "constant", "absent.csv: No such file"),
        ("my.csv:cost", "constant", "cost"),
        ("my.csv:sold", "constant", "the target is a date"),
        ("my.csv", "no_such_module:x", "could not import 'no_such_module'"),
        ("my.csv", "absent.py:x", "absent.py does not exist"),
        ("my.csv", "mine:absent", "mine has nothing named 'absent'"),
        ("my.csv", "mine:number", "is of type int"),
        ("my.csv", "mine:broken", "KeyError: 'oops'"),
        ("my.csv,cancer", "mine:tree,constant", "mine:tree has no classifier, which cancer needs"),
    ],
)
def test_a_mistake_is_refused_before_any_fit(launch, out, sets, methods, message):
    code, _, err = launch(compare, "--sets", sets, "--methods", methods)
    assert (code, out.exists()) == (1, False)
    assert message in err


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t[:10], "needs 15 rows, and there are 10"),
        (lambda t: t[["price"]], "no other column"),
        (lambda t: t.assign(price=1.5), "never changes"),
        (lambda t: t.assign(price=t["price"].mask(t.index == 3)), "missing in 1 of the rows"),
        (lambda t: t.assign(price=[f"id {i}x" for i in t.index]), "a class of their own"),
        (lambda t: t.assign(price=t["price"].mask(t.index == 3, np.inf)), "inf"),
    ],
)
def test_a_table_that_cannot_be_scored_is_refused(launch, out, table, corrupt, message):
    corrupt(table).to_csv("my.csv", index=False)
    code, _, err = launch(reproduce, "--sets", "my.csv", "--methods", "constant")
    assert (code, out.exists()) == (1, False)
    assert message in err
