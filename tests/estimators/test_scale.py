"""Padding, blocks, batches and memory."""

import tracemalloc

import jax
import numpy as np
import pytest

import jelm
from jelm.core.model import Network
from jelm.core.neurons import sigmoid
from jelm.estimators import memory
from jelm.estimators.ensemble import Ensemble
from jelm.estimators.problems import padded_length


def test_padding_is_small_and_sizes_are_few():
    rows = np.arange(2, 200_000)
    padded = np.array([padded_length(int(count)) for count in rows])
    assert np.all(padded >= rows)
    assert np.all((padded - rows < 64) | (padded <= 1.25 * rows))
    assert np.all((padded <= 1.04 * rows)[rows > 8192])
    assert len(set(padded[rows <= 10_000])) < 60


@pytest.mark.parametrize("used", [0, 5, 33, 40])
def test_skipping_unused_slots_changes_nothing(used):
    rng = np.random.default_rng(0)
    neurons, readout, intercept, x = (
        rng.normal(size=shape).astype(np.float32)
        for shape in [(3, 40, 5), (3, 40, 2), (3, 2), (300, 4)]
    )
    readout[:, used:] = 0
    members, weights = Network(sigmoid, neurons, readout, intercept), np.float32([0.2, 0.3, 0.5])
    each = np.asarray(jax.vmap(lambda member: member(x))(members))
    for rows in (3, 300):
        mean, disagreement = Ensemble(members, weights)(x[:rows])
        np.testing.assert_allclose(mean, np.tensordot(weights, each, 1)[:rows], atol=1e-5)
        np.testing.assert_allclose(disagreement, each.std(axis=0)[:rows], atol=1e-5)


def test_one_row_agrees_with_a_batch(regressor, wave):
    x, y = wave()
    batch = regressor.fit(x, y).predict(x)
    np.testing.assert_allclose(regressor.predict(x[7:8]), batch[7:8], atol=1e-3)


def test_prediction_memory_does_not_grow_with_rows(wave):
    model, extra = jelm.ELMRegressor(num_neurons=40).fit(*wave()), []
    for rows in (40_000, 40_000, 400_000):
        x, y = wave(rows)
        tracemalloc.start()
        prediction = model.predict(x)
        extra.append(tracemalloc.get_traced_memory()[1] - prediction.nbytes)
        tracemalloc.stop()
        assert np.mean((prediction - y) ** 2) < 0.2
    assert extra[2] < 1.2 * extra[1]


def test_work_too_large_is_refused_with_its_size(regressor, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2 * 10**9)
    x = np.broadcast_to(0.0, (1_000_000, 5000))
    with pytest.raises(MemoryError, match=r"would need about [\d,.]+ GB .* 2.00 GB is available"):
        regressor.fit(x, x[:, 0])


def test_fewer_workers_run_when_not_all_fit(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**9)
    assert memory.affordable_workers(10**8, 4 * 10**8, wanted=8, work="this") == 2


@pytest.mark.parametrize(("root", "limit", "use", "cache"), memory._CGROUP_FILES)
def test_a_parent_cgroups_limit_counts(tmp_path, monkeypatch, root, limit, use, cache):
    for group, ceiling in [("job", "1000"), ("job/step", "max")]:
        (folder := tmp_path / root / group).mkdir(parents=True)
        for name, text in {limit: ceiling, use: "700", "memory.stat": f"{cache} 50\n"}.items():
            (folder / name).write_text(text)
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.available_bytes() == 350
