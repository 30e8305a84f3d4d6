"""A plain call: threads, progress and Ctrl-C, and that it gives what the pure program gives."""

import functools
import multiprocessing
import os
import sys
import threading

import jax
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.runtime import devices
from tests.samples import PUBLISHED, mostly_slow, table

KEY = jax.random.key(0)
DATA = jelm.Data(*table())


@pytest.mark.parametrize("make", mostly_slow(PUBLISHED, quick="dt_elm"))
def test_threads_give_the_ensemble_of_one_pure_program(x64, make):
    fractions = []
    model, info = jelm.fit_ensemble(KEY, DATA, make(), 3, progress=fractions.append)
    expected, expected_info = jax.jit(jelm.fit_ensemble, static_argnums=3)(KEY, DATA, make(), 3)
    assert_array_equal(info[:3], expected_info[:3])
    assert_allclose(jelm.predict(model, DATA.x), jelm.predict(expected, DATA.x), atol=1e-7)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("name", ["dt_elm", "op_elm"])
def test_the_number_of_threads_changes_no_bit(name):
    one, every = (jelm.fit_ensemble(KEY, DATA, PUBLISHED[name](), 3, n_jobs=n) for n in (1, -1))
    jax.tree.map(assert_array_equal, one, every)


@pytest.mark.parametrize(("members", "chunk_size"), [(3, 1), (3, 3), (1, 1)])
def test_members_that_would_run_for_hours_show_progress_and_stop_on_ctrl_c(members, chunk_size):
    data, workers, fractions = jelm.Data(np.ones_like(DATA.x), DATA.y), set(), set()
    fit = functools.partial(jelm.fit_ensemble, num_members=members, chunk_size=chunk_size)
    fit(KEY, data, jelm.loo_ielm())
    before = set(threading.enumerate())

    def press_ctrl_c(fraction):
        workers.update(set(threading.enumerate()) - before)
        fractions.add(fraction)
        if len(fractions) == 3:
            raise KeyboardInterrupt  # on the main thread, where a real one arrives

    endless = jelm.loo_ielm(patience=2**30)
    with pytest.raises(KeyboardInterrupt):
        fit(KEY, data, endless, progress=press_ctrl_c)
    assert 0 < max(fractions) < 0.5
    assert workers
    for worker in workers:
        worker.join(timeout=60)
        assert not worker.is_alive()


def test_a_plain_call_is_told_from_a_traced_one():
    """`is_plain_call` knows a private class of JAX by its name, so this fails if that changes."""
    plain = []

    def record(x):
        plain.append(devices.is_plain_call())
        return x.sum()

    for call in (record, jax.jit(record), jax.vmap(record), jax.grad(record)):
        call(np.ones(2))
    assert plain == [True, False, False, False]


def test_n_jobs_counts_as_in_joblib(monkeypatch):
    monkeypatch.setattr(devices, "_cores", lambda: 8)
    assert [devices.workers_for(n) for n in (None, 3, 99, -1, -2, -99)] == [8, 3, 8, 8, 7, 1]


def test_no_n_jobs_follows_joblibs_setting(monkeypatch):
    monkeypatch.setattr(devices, "_cores", lambda: 8)
    for setting, expected in (1, 1), (3, 3), (-2, 7), (None, 8):
        with joblib.parallel_config(n_jobs=setting):
            assert (devices.workers_for(None), devices.workers_for(5)) == (expected, 5)
    with joblib.parallel_config("threading"):
        assert devices.workers_for(None) == 8


def refuses_by_naming_spawn(call):
    try:
        call()
    except RuntimeError as error:
        os._exit(0 if "spawn" in str(error) else 1)
    os._exit(1)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    model, _ = jelm.fit(KEY, DATA, jelm.elm())
    for call in (
        lambda: jelm.fit(KEY, DATA, jelm.elm()),
        lambda: jelm.fit_ensemble(KEY, DATA, jelm.elm(), 3),
        lambda: jelm.predict(model, DATA.x),
    ):
        child = multiprocessing.get_context("fork").Process(
            target=refuses_by_naming_spawn, args=(call,)
        )
        child.start()
        child.join(timeout=60)
        child.kill()
        assert child.exitcode == 0
