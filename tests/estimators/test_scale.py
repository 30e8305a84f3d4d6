"""Blocks, threads and memory."""

import tracemalloc

import numpy as np
import pytest

import jelm
from jelm.runtime import devices


def test_one_row_agrees_with_a_batch(regressor, wave):
    x, y = wave()
    batch = regressor.fit(x, y).predict(x)
    np.testing.assert_allclose(regressor.predict(x[7:8]), batch[7:8], atol=1e-3)


def test_prediction_memory_does_not_grow_with_rows(wave):
    model, extra = jelm.ELMRegressor(num_neurons=40, n_jobs=1).fit(*wave()), []
    for rows in (70_000, 70_000, 400_000):
        x, y = wave(rows)
        tracemalloc.start()
        prediction = model.predict(x)
        extra.append(tracemalloc.get_traced_memory()[1] - prediction.nbytes)
        tracemalloc.stop()
        assert np.mean((prediction - y) ** 2) < 0.2
    assert extra[2] < 1.5 * extra[1]  # for 5.7 times the rows


def test_work_too_large_is_refused_with_its_size(regressor, monkeypatch):
    monkeypatch.setattr(devices, "available_bytes", lambda: 2 * 10**9)
    x = np.broadcast_to(0.0, (1_000_000, 5000))
    with pytest.raises(MemoryError, match=r"would need about [\d,.]+ GB .* 2.00 GB is available"):
        regressor.fit(x, x[:, 0])


def test_threads_and_large_blocks_change_no_prediction(wave):
    model, (x, _) = jelm.ELMRegressor(num_neurons=40).fit(*wave()), wave(70_000)
    alone = model.set_params(n_jobs=1).predict_interval(x)
    np.testing.assert_array_equal(model.set_params(n_jobs=2).predict_interval(x), alone)
    np.testing.assert_allclose(model.predict_interval(x[-99:]), np.array(alone)[:, -99:], atol=1e-3)
