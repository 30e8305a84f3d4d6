"""The accelerator's schedule, forced on the CPU."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.fitting import fit_members, most_on_accelerator
from jelm.runtime import devices, host
from tests.core.problems import problem_of
from tests.samples import METHODS, PUBLISHED, ROWS, mostly_slow, table

KEY = jax.random.key(0)
DATA = jelm.Data(*table())


@pytest.mark.parametrize("make", mostly_slow(PUBLISHED, quick="dt_elm"))
def test_members_in_lockstep_are_the_members_in_turn(x64, make):
    model, info = jelm.fit_ensemble(KEY, DATA, make(), 3, chunk_size=2)
    expected, expected_info = jelm.fit_ensemble(KEY, DATA, make(), 3)
    assert_array_equal(info[:3], expected_info[:3])
    assert_allclose(jelm.predict(model, DATA.x), jelm.predict(expected, DATA.x), atol=1e-7)


@pytest.mark.slow
def test_an_accelerators_large_blocks_give_the_same_neurons(x64, monkeypatch):
    data = jelm.Data(*table(rows=1100))  # more than one block, and enough for a CPU to sort
    fit = functools.partial(jelm.fit_ensemble, KEY, data, jelm.dt_elm(patience=100), 3)
    _, expected = fit()
    assert_array_equal(fit(chunk_size=3)[1][:3], expected[:3])
    monkeypatch.setattr(devices, "is_accelerator", lambda device: True)
    jax.tree.map(assert_allclose, fit()[1], expected)


@pytest.mark.slow
def test_pools_in_lockstep_are_as_good_as_pools_in_turn(x64):
    fit = functools.partial(jelm.fit_ensemble, KEY, DATA, METHODS["pool_elm"](), 2)
    together, in_turn = (jelm.predict(fit(chunk_size=size)[0], DATA.x) for size in (2, 1))
    assert_allclose(together, in_turn, atol=0.02)  # its training magnifies rounding


def test_an_accelerator_takes_as_many_members_as_its_own_memory_allows():
    def device(gigabytes):
        return SimpleNamespace(
            process_index=0, memory_stats=lambda: {"bytes_limit": gigabytes << 30}
        )

    rows = jelm.Data(*(np.broadcast_to(np.float32(0), (10**6, width)) for width in (20, 1)))
    each = jelm.dt_elm().working_bytes(10**6, 20, 1)
    for gigabytes in (12, 60, 600):
        most = most_on_accelerator(jelm.dt_elm(), rows, device(gigabytes))
        assert most == 1 or (gigabytes << 30) / 8 < most * each <= (gigabytes << 30) / 4
    assert most > 20


@pytest.mark.parametrize("chunk_size", [None, 1])
def test_the_hosts_cores_start_no_more_members_than_the_device_holds(monkeypatch, chunk_size):
    def run_jobs(jobs, workers, progress):
        raise InterruptedError(workers, len(jobs))

    monkeypatch.setattr(devices, "is_accelerator", lambda device: True)
    monkeypatch.setattr(devices, "_cores", lambda: 16)
    monkeypatch.setattr(devices, "accelerator_bytes", lambda device: 1000)
    monkeypatch.setattr(host, "run_jobs", run_jobs)
    with pytest.raises(InterruptedError) as started:
        jelm.fit_ensemble(KEY, DATA, jelm.loo_ielm(), 20, chunk_size=chunk_size)
    assert started.value.args == (1, 20)


def test_members_in_lockstep_keep_their_own_rows(x64):
    problems = [problem_of(*DATA)] * 3
    for i in (0, 1):
        weight = np.where(np.arange(ROWS) % 3 == i, 0.0, 1)
        problems[i] = problems[i]._replace(weight=weight, num_rows=weight.sum())
    fit = functools.partial(fit_members, KEY, problems, jelm.elm())
    assert_allclose(fit(chunk_size=3)[2], fit(chunk_size=1)[2], atol=1e-7)


@pytest.mark.parametrize("accelerator", [False, True])
def test_the_schedule_follows_the_device(monkeypatch, accelerator):
    monkeypatch.setattr(devices, "is_accelerator", lambda device: accelerator)
    fit = functools.partial(jelm.fit, data=DATA, method=jelm.loo_ielm())
    batched = jax.make_jaxpr(jax.vmap(fit))(jax.random.split(KEY, 7))
    ensemble = jax.make_jaxpr(lambda key: jelm.fit_ensemble(key, DATA, jelm.loo_ielm(), 7))(KEY)
    for program in (batched, ensemble):  # seven bases at once, or one at a time
        assert ("f32[7,544,150]" in str(program)) == accelerator
