"""The accelerator's schedule, forced on the CPU."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.fitting import fit_members
from jelm.runtime import devices
from tests.core.problems import problem_of
from tests.samples import PUBLISHED, ROWS, mostly_slow, table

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
