from dataclasses import replace

import pytest

from experiments import command, compare, publish, reproduce
from experiments.claims import __main__ as claims
from experiments.datasets import DEV, PAPER
from experiments.methods import METHODS
from experiments.plans import REPRODUCTION
from experiments.store import COMMITTED, Store
from tests.experiments.records import add


def test_reproduce_sets_our_figure_beside_the_published_one_and_resumes(launch, out):
    flags = "--quick", "--sets", "cancer", "--methods", "svm,constant"
    code, printed, err = launch(reproduce, *flags)
    assert code == 0
    assert "[4/4]" in err
    runs = Store(out / "results").read("reproduction/svm").values()
    mean = sum(run["accuracy"] for run in runs) / 2
    (line,) = (line for line in printed.splitlines() if "SVM" in line)
    assert [cell.strip() for cell in line.split("|")[3:5]] == [f"{mean:.1f}", "91.6"]
    assert "91.6 (1.7)" in (out / "tables.md").read_text(encoding="utf-8")
    code, again, err = launch(reproduce, *flags)
    assert (code, again) == (0, printed)
    assert "Reusing 4 of 4" in err


def test_compare_names_the_peer_it_falls_back_on(launch, out):
    code, printed, _ = launch(compare, "--quick", "--sets", "cancer", "--methods", "extra-trees")
    assert code == 0
    assert "Extra trees = 1" in printed
    assert (out / "figures" / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("module", "flags", "message"),
    [
        (reproduce, ["--sets", "iris"], "--sets does not know 'iris'. Choose from: paper"),
        (reproduce, ["--sets", ""], "--sets does not know ''"),
        (reproduce, ["--methods", "gp,[red]"], "--methods does not know '[red]'"),
        (reproduce, ["--sets", "servo"], "servo.arff does not exist"),
        (reproduce, ["--out", str(COMMITTED.folder.parent)], "would overwrite the committed"),
        (compare, ["--methods", "svm"], "SVM gives no probabilities"),
        (compare, ["--methods", "ebm", "--quick"], "ebm runs on the everyday tables only"),
        (claims, ["--claims", "8"], "--claims does not know '8'"),
        (claims, ["--claims", "surplus", "--sets", "cancer"], "none of these claims uses"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(
    launch, out, monkeypatch, module, flags, message
):
    monkeypatch.setitem(METHODS, "ebm", METHODS["constant"])  # which is always installed
    code, printed, err = launch(module, *flags)
    assert (code, printed) == (1, "")
    assert message in err
    assert not out.exists()


def test_an_absent_peer_is_left_out_unless_it_was_asked_for(launch, monkeypatch):
    monkeypatch.setitem(METHODS, "catboost", replace(METHODS["catboost"], package="no_such_peer"))
    assert "catboost" not in command.narrow(REPRODUCTION, False, None, None).methods
    code, _, err = launch(reproduce, "--methods", "catboost")
    assert code == 1
    assert "catboost is not installed" in err


@pytest.fixture
def stores(tmp_path):
    return Store(tmp_path / "new"), Store(tmp_path / "published")


def losses(store, series):
    return [record["loss"] for record in store.read(series).values()]


def test_only_a_complete_series_replaces_published_results(stores):
    new, published = stores
    for series, splits in {"reproduction/gp": 10, "reproduction/svm": 9}.items():
        add(published, series, dict.fromkeys(PAPER, 1), splits=range(10))
        add(new, series, dict.fromkeys(PAPER, 2), splits=range(splits), commit="c2")
    publish.copy_complete(new, published)
    assert losses(published, "reproduction/gp") == [2] * 80
    assert losses(published, "reproduction/svm") == [1] * 80
    assert [each["commit"] for each in published.environments().values()] == ["c1", "c2"]


def test_a_suite_is_published_without_the_others_and_leaves_them_as_they_were(stores):
    new, published = stores
    add(published, "reproduction/elm", dict.fromkeys(PAPER, 1), splits=range(10))
    add(published, "runs/elm", dict.fromkeys([*PAPER, *DEV], 1), splits=range(3))
    add(new, "runs/elm", dict.fromkeys([*PAPER, "sonar"], 2), splits=range(3), commit="c2")
    publish.copy_complete(new, published)
    by_set = {name: run["loss"] for (name, _), run in published.read("runs/elm").items()}
    assert by_set == dict.fromkeys(PAPER, 2) | dict.fromkeys(DEV, 1)
    assert losses(published, "reproduction/elm") == [1] * 80


def test_results_of_jelm_are_published_only_from_one_commit(stores):
    new, published = stores
    for series in ("runs/elm", "runs/catboost"):
        add(new, series, dict.fromkeys(PAPER, 1), splits=range(3))
        add(new, series, {"servo": 1}, commit="c2")
    add(new, "reproduction/dt-elm", dict.fromkeys(PAPER, 1), splits=range(10))  # without OP-ELM
    publish.copy_complete(new, published)
    assert [file.stem for file in published.folder.glob("*/*")] == ["catboost"]


@pytest.mark.parametrize(("sets", "commit"), [(["bike"], "c1"), (["bike", "ames", "sick"], "c2")])
def test_an_ablation_is_published_only_if_it_has_every_published_set(stores, sets, commit):
    new, published = stores
    for store, names, made_at in ((published, ["bike", "ames"], "c1"), (new, sets, "c2")):
        result = {"environment": {"commit": made_at}, "sets": {name: {} for name in names}}
        store.add_ablation("pool-elm", result)
    publish.copy_complete(new, published)
    assert published.ablations()["pool-elm"]["environment"]["commit"] == commit
