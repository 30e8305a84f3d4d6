from dataclasses import replace

import pytest

from experiments import command, compare, publish, reproduce
from experiments.claims import __main__ as claims
from experiments.datasets import DEV, PAPER
from experiments.methods import METHODS
from experiments.plans import REPRODUCTION
from experiments.store import COMMITTED, Store


def test_reproduce_sets_our_figure_beside_the_published_one_and_resumes(launch, out):
    flags = "--quick", "--sets", "cancer", "--methods", "svm,constant"
    code, printed, err = launch(reproduce, *flags)
    assert code == 0
    assert "[4/4]" in err
    runs = Store(out / "results").read("runs/svm").values()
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
        (claims, ["--claims", "8"], "--claims does not know '8'"),
        (claims, ["--claims", "surplus", "--sets", "cancer"], "none of these claims uses"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(launch, out, module, flags, message):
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


def fill(store, series, sets, splits, loss):
    store.add_environment({"id": str(loss)})
    slots = [(name, split) for name in sets for split in range(splits)]
    fields = {"loss": loss, "environment": str(loss)}
    store.write(series, {s: {"dataset": s[0], "split": s[1], **fields} for s in slots})


def test_only_a_complete_series_replaces_published_results(tmp_path):
    new, published = Store(tmp_path / "new"), Store(tmp_path / "published")
    for series, splits in {"runs/gp": 10, "runs/svm": 9}.items():
        fill(published, series, PAPER, 10, loss=1)
        fill(new, series, PAPER, splits, loss=2)
    publish.adopt(new, published)
    assert [record["loss"] for record in published.read("runs/gp").values()] == [2] * 80
    assert [record["loss"] for record in published.read("runs/svm").values()] == [1] * 80
    assert set(published.environments()) == {"1", "2"}


def test_a_suite_is_published_without_the_others_and_leaves_them_as_they_were(tmp_path):
    new, published = Store(tmp_path / "new"), Store(tmp_path / "published")
    fill(published, "runs/pool-elm", [*PAPER, *DEV], 3, loss=1)
    fill(new, "runs/pool-elm", [*PAPER, "sonar"], 3, loss=2)
    publish.adopt(new, published)
    losses = {name: run["loss"] for (name, _), run in published.read("runs/pool-elm").items()}
    assert losses == dict.fromkeys(PAPER, 2) | dict.fromkeys(DEV, 1)
