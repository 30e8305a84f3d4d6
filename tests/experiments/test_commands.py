import sys
from dataclasses import replace

import pytest

from experiments import command, compare, publish, reproduce
from experiments.claims import __main__ as claims
from experiments.errors import StudyError
from experiments.methods import METHODS
from experiments.plans import COMPARISON, REPRODUCTION
from experiments.reports.comparison import relative_time
from experiments.store import COMMITTED, Store


@pytest.fixture
def launch(monkeypatch, capsys, tmp_path):
    def run(module, *flags):
        monkeypatch.setattr(sys, "argv", ["study", "--out", str(tmp_path), *flags])
        with pytest.raises(SystemExit) as stop:
            command.launch(module.main)
        return stop.value.code, *capsys.readouterr()

    return run


def test_reproduce_sets_our_figure_beside_the_published_one_and_resumes(launch, tmp_path):
    flags = "--quick", "--sets", "cancer", "--methods", "svm,constant"
    code, out, err = launch(reproduce, *flags)
    assert code == 0
    assert "[4/4]" in err
    runs = Store(tmp_path / "results").read("runs/svm").values()
    mean = sum(run["accuracy"] for run in runs) / 2
    (line,) = (line for line in out.splitlines() if "svm" in line)
    assert [cell.strip() for cell in line.split("|")[3:5]] == [f"{mean:.1f}", "91.6"]
    assert "91.6 (1.7)" in (tmp_path / "tables.md").read_text(encoding="utf-8")
    code, again, err = launch(reproduce, *flags)
    assert (code, again) == (0, out)
    assert "Reusing 4 of 4" in err


def test_compare_names_the_peer_it_falls_back_on(launch, tmp_path):
    code, out, _ = launch(compare, "--quick", "--sets", "cancer", "--methods", "extra-trees")
    assert code == 0
    assert "Extra trees = 1" in out
    assert (tmp_path / "figures" / "loss-against-time.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("module", "flags", "message"),
    [
        (reproduce, ["--sets", "iris"], "--sets does not know 'iris'. Choose from: ailerons"),
        (reproduce, ["--sets", ""], "--sets does not know ''"),
        (reproduce, ["--methods", "gp,[red]"], "--methods does not know '[red]'"),
        (reproduce, ["--sets", "servo"], "servo.arff does not exist"),
        (reproduce, ["--out", str(COMMITTED.folder.parent)], "would overwrite the committed"),
        (compare, ["--methods", "svm"], "svm is not in the comparison"),
        (claims, ["--claims", "8"], "--claims does not know '8'"),
        (claims, ["--claims", "surplus", "--sets", "cancer"], "none of these claims uses"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(launch, tmp_path, module, flags, message):
    code, out, err = launch(module, *flags)
    assert (code, out) == (1, "")
    assert message in err
    assert list(tmp_path.iterdir()) == []


def test_an_absent_peer_is_left_out_unless_it_was_asked_for(launch, monkeypatch):
    monkeypatch.setitem(METHODS, "catboost", replace(METHODS["catboost"], package="no_such_peer"))
    assert "catboost" not in command.narrow(REPRODUCTION, False, None, None).methods
    code, _, err = launch(reproduce, "--methods", "catboost")
    assert code == 1
    assert "catboost is not installed" in err


def test_only_a_complete_series_replaces_published_results(tmp_path):
    def fill(store, series, splits, loss):
        store.add_environment({"id": str(loss)})
        slots = [(name, split) for name in REPRODUCTION.sets for split in range(splits)]
        fields = {"loss": loss, "environment": str(loss)}
        store.write(series, {s: {"dataset": s[0], "split": s[1], **fields} for s in slots})

    new, published = Store(tmp_path / "new"), Store(tmp_path / "published")
    for series, splits in {"runs/gp": 10, "runs/svm": 9}.items():
        fill(published, series, 10, loss=1)
        fill(new, series, splits, loss=2)
    publish.adopt(new, published)
    assert [record["loss"] for record in published.read("runs/gp").values()] == [2] * 80
    assert [record["loss"] for record in published.read("runs/svm").values()] == [1] * 80
    assert set(published.environments()) == {"1", "2"}


@pytest.mark.parametrize("processor", ["the same", "another"])
def test_a_time_is_divided_by_the_reference_of_its_own_run(tmp_path, processor):
    def fill(store, method, run, seconds):
        store.add_environment({"id": run, "processor": processor if run == "new" else "the same"})
        fields = {"loss": 1, "cpu_seconds": seconds, "environment": run}
        slots = [(name, split) for name in COMPARISON.sets for split in range(3)]
        records = {s: {"dataset": s[0], "split": s[1], "first": s[1] == 0, **fields} for s in slots}
        store.write(f"runs/{method}", records)

    new, published = Store(tmp_path / "new"), Store(tmp_path / "published")
    fill(published, "catboost", "old", 4)
    fill(published, "elm", "old", 1)
    fill(new, "catboost", "new", 20)
    fill(new, "pool-elm", "new", 10)
    plan = replace(COMPARISON, methods=("pool-elm", "elm", "catboost"))
    publish.adopt(new, published)
    if processor == "another":
        with pytest.raises(StudyError, match="catboost-in-new"):
            relative_time(plan, published, "warm_cpu")
    publish.adopt_reference(new, published)
    assert relative_time(plan, published, "warm_cpu").loc["servo"].tolist() == [0.5, 0.25, 1]
