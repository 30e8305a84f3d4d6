from dataclasses import replace

import jax
import pytest

from experiments import environment, runner
from experiments.errors import StudyError
from experiments.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def jobs(calls, splits=range(4), stop_at=None):
    def measure(split, seed):
        if seed == stop_at:
            raise KeyboardInterrupt
        calls.append(seed)
        return {"rows": len(split.y_train), "call": len(calls)}

    return [runner.Job("runs/probe", "cancer", split, measure) for split in splits]


def test_an_interrupted_run_keeps_what_it_finished_and_resumes(store):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        runner.run(jobs(calls, stop_at=2), store)
    assert list(store.read("runs/probe")) == [("cancer", 0), ("cancer", 1)]
    runner.run(jobs(calls), store)
    assert calls == [0, 1, 2, 3]
    # Each process compiles anew, so neither's first fit may count as warm.
    assert [r["first"] for r in store.read("runs/probe").values()] == [True, False, True, False]


def test_fresh_measures_again_only_what_it_was_asked_for(store):
    calls = []
    runner.run(jobs(calls), store)
    runner.run(jobs(calls, splits=[1]), store, fresh=True)
    assert [record["call"] for record in store.read("runs/probe").values()] == [1, 5, 3, 4]


@pytest.mark.parametrize(("uses_jelm", "expected"), [(True, [0, 1, 0, 1, 2]), (False, [0, 1, 2])])
def test_another_commit_measures_jelm_again_but_not_a_peer(store, monkeypatch, uses_jelm, expected):
    calls = []
    for commit, splits in {"c1": 2, "c2": 3}.items():
        monkeypatch.setattr(environment, "_commit", lambda commit=commit: commit)
        runner.run([replace(job, uses_jelm=uses_jelm) for job in jobs(calls, range(splits))], store)
    assert calls == expected


def test_each_uncommitted_edit_counts_as_a_commit_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setattr(environment, "ROOT", tmp_path)
    (tmp_path / "jelm").mkdir()
    commits = []
    for text in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "jelm" / "edited.py").write_text(text)
        commits.append(environment.describe()["commit"])
    assert commits[0] == commits[2] != commits[1]


def test_a_result_records_its_seed_times_versions_and_hardware(store):
    runner.run(jobs([], splits=[3]), store)
    record = store.read("runs/probe")["cancer", 3]
    assert (record["seed"], record["rows"]) == (3, 379)
    assert {"cpu_seconds", "wall_seconds"} <= record.keys()
    machine = store.environments()[record["environment"]]
    assert {"jax", "numpy", "scikit-learn"} <= machine["packages"].keys()
    assert machine["cores"] >= 1


@pytest.mark.parametrize("timed", [True, False])
def test_a_run_has_either_times_or_the_cache_on_disk(store, timed):
    def measure(*_):
        return {"cached": jax.config.jax_enable_compilation_cache}

    runner.run([runner.Job("runs/probe", "cancer", 0, measure)], store, timed=timed)
    record = store.read("runs/probe")["cancer", 0]
    assert ("wall_seconds" in record, record["cached"]) == (timed, not timed)
    assert jax.config.jax_enable_compilation_cache


def test_missing_data_stops_the_run_before_anything_is_measured_or_thrown_away(store):
    calls = []
    runner.run(jobs(calls), store)
    unreachable = runner.Job("runs/probe", "stocks", 0, lambda *_: {})
    with pytest.raises(StudyError, match=r"stock\.arff"):
        runner.run([*jobs(calls), unreachable], store, fresh=True)
    assert len(calls) == len(store.read("runs/probe")) == 4


@pytest.mark.parametrize("line", [b'{"dataset": "can', b"[1]", b"{}", b"\xff\xfe\xfd"])
def test_a_damaged_results_file_is_reported_by_line(store, line):
    runner.run(jobs([], splits=[0]), store)
    with (store.folder / "runs" / "probe.jsonl").open("ab") as file:
        file.write(line)
    with pytest.raises(StudyError, match=r"line 2 of .*probe\.jsonl"):
        runner.run(jobs([]), store)


def test_a_result_that_is_not_finite_is_refused_by_name(store):
    job = runner.Job("runs/probe", "cancer", 0, lambda *_: {"loss": float("nan")})
    with pytest.raises(StudyError, match="runs/probe on cancer, split 0"):
        runner.run([job], store)
    assert store.read("runs/probe") == {}
