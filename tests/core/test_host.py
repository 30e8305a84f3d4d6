import threading

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core.fitting import combine
from jelm.core.host import solve_on_host
from jelm.core.scaling import checked, prepare
from tests.samples import METHODS, table

KEY = jax.random.key(0)
DATA = jelm.Data(*table())


@pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)
def test_bursts_on_threads_give_the_compiled_ensemble(x64, make):
    prepared, fractions = prepare(checked(DATA)), []
    jobs = [(key, prepared.problem) for key in jax.random.split(KEY, 3)]
    solutions = solve_on_host(make(), jobs, fractions.append)
    members = jax.tree.map(lambda *leaves: np.stack(leaves), *solutions)
    model, info = combine(prepared, members, jelm.equal_weights)
    expected, expected_info = jelm.fit_ensemble(KEY, DATA, make(), 3)
    assert_array_equal(info.num_neurons, expected_info.num_neurons)
    assert_allclose(jelm.predict(model, DATA.x), jelm.predict(expected, DATA.x), atol=1e-7)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_ctrl_c_stops_a_member_that_would_run_for_hours():
    endless = jelm.loo_ielm(patience=2**30)
    problem = prepare(checked(jelm.Data(np.ones_like(DATA.x), DATA.y))).problem
    solve_on_host(jelm.loo_ielm(), [(KEY, problem)])
    before, workers = set(threading.enumerate()), set()

    def press_ctrl_c(fraction):
        workers.update(set(threading.enumerate()) - before)
        raise KeyboardInterrupt  # on the main thread, where a real one arrives

    with pytest.raises(KeyboardInterrupt):
        solve_on_host(endless, [(KEY, problem)] * 4, press_ctrl_c)
    assert workers
    for worker in workers:
        worker.join(timeout=60)
        assert not worker.is_alive()
