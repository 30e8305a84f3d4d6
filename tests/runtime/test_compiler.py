import gc
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.runtime import compiler, host
from tests.samples import PUBLISHED, mostly_slow, table

KEY = jax.random.key(0)
DATA = jelm.Data(*table())


@pytest.mark.parametrize("make", mostly_slow(PUBLISHED, quick="dt_elm"))
def test_optimised_programs_agree_with_the_plain_ones_that_tests_use(x64, make):
    def fitted(plain):
        before = jax.config.read("jax_disable_most_optimizations")
        jax.config.update("jax_disable_most_optimizations", plain)
        try:
            model, info = jelm.fit_ensemble(KEY, DATA, make(), 3)
            return info[:3], jelm.predict(model, DATA.x)
        finally:
            jax.config.update("jax_disable_most_optimizations", before)

    (sizes, prediction), (expected_sizes, expected) = fitted(False), fitted(True)
    assert_array_equal(sizes, expected_sizes)
    assert_allclose(prediction, expected, atol=1e-6)


@pytest.fixture
def compiled_programs():
    compiler.compiled(lambda x: x)(1)  # the first program finds which options this XLA lacks
    names = []

    def listen(event, seconds, fun_name=None, **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("make", [jelm.op_elm, jelm.loo_ielm])
def test_each_program_is_compiled_once(make, compiled_programs):
    method = make(max_neurons=13)
    jelm.fit(KEY, DATA, method)
    assert 0 < len(compiled_programs) == len(set(compiled_programs))
    compiled_programs.clear()
    jelm.fit(KEY, jelm.Data(*table(seed=1)), make(max_neurons=13, scale=2))
    assert compiled_programs == []


def test_a_new_job_compiles_its_stages_in_a_dry_run_and_a_known_one_has_none(compiled_programs):
    def double(x):
        return 2 * x

    def negate(x):
        return -x

    def job(driver):
        seen.append(int(doubled := driver.run(double, np.int32(3))))
        return driver.run(negate, doubled)

    seen = []
    assert [int(host.run_jobs([job], workers=2)[0]) for _ in range(2)] == [-6, -6]
    assert seen == [0, 6, 6]
    assert sorted(compiled_programs) == ["jit(double)", "jit(negate)"]


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    monkeypatch.setitem(compiler._OPTIONS, "xla_no_such_option", True)
    assert compiler.compiled(lambda x: x + 1)(1) == 2
    assert not compiler._accepted(("xla_no_such_option", True))
    assert compiler._accepted(("xla_backend_optimization_level", 0))


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_when_code_crowds_the_process_only_jelms_programs_go(monkeypatch, compiled_programs):
    def mappings():
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    monkeypatch.setattr(compiler, "_executables", {})
    monkeypatch.setattr(compiler, "_PROGRAMS_A_CHECK", 11)
    ours, theirs = compiler.compiled(lambda x: jax.lax.sin(x)), jax.jit(lambda x: x + 1)
    for length in range(1, 11):
        ours(np.ones(length)).block_until_ready()
    theirs(1.0)
    before = mappings()
    monkeypatch.setattr(compiler, "_mappings_used", lambda: 0.99)
    ours(np.ones(11)).block_until_ready()
    assert mappings() <= before - 10
    compiled_programs.clear()
    theirs(1.0)
    assert compiled_programs == []


def test_a_setting_that_changes_a_program_is_not_answered_with_the_old_one():
    program, x = compiler.compiled(lambda x: x[None] + x), np.ones(2)
    assert program(x).dtype == np.float32
    with jax.enable_x64(True):
        assert program(x).dtype == np.float64
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank"):
        program(x)


def test_a_program_follows_jaxs_settings_for_debugging():
    program, x = compiler.compiled(lambda x: jax.lax.log(x)), np.array([1.0, -1.0])
    with jax.disable_jit():
        assert program(x)[0] == 0
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="log"):
        program(x)


def test_padding_makes_few_shapes_and_wastes_little():
    rows = np.arange(1, 10_000)
    lengths = np.array([compiler.padded_length(int(count)) for count in rows])
    assert len(set(lengths)) <= 26
    assert np.all((rows <= lengths) & (lengths <= np.maximum(rows + 127, 1.25 * rows)))
    assert compiler.padded_length(1_000_000) < 1_030_000
    assert all(d <= compiler.padded_width(d) <= max(d + 7, 1.25 * d) for d in range(1, 3000))
