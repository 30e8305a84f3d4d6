"""After any call, from any number of threads, the caller's process is as it was."""

import gc
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import pytest
import scipy.linalg  # noqa: F401 (its BLAS is the one that JAX calls)
from threadpoolctl import threadpool_info, threadpool_limits

from jelm.estimators.named import ESTIMATORS
from jelm.runtime import devices, host
from tests.estimators.settings import SMALL
from tests.samples import table


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture
def two_blas_threads():
    """Set from a thread that ends, since threadpoolctl reserves BLAS for the one that set it."""

    def set_limit(count):
        with ThreadPoolExecutor(1) as setter:
            setter.submit(threadpool_limits, count, "blas").result()

    before = max(blas_threads(), default=1)
    set_limit(2)
    if set(blas_threads()) != {2}:
        pytest.skip("this BLAS has no limit for the whole process")
    yield
    set_limit(before)


def snapshot():
    return {
        "warnings": (warnings.showwarning, list(warnings.filters)),
        "jax": jax.config.values,
        "blas": blas_threads(),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "environment": dict(os.environ),
    }


@pytest.mark.parametrize("method", ESTIMATORS)
def test_fits_and_predictions_on_several_threads_change_nothing(method, two_blas_threads):
    x, y = table()
    traces = []
    own = jax.jit(lambda value: traces.append(value) or value + 1)
    own(1.0)
    before, during, running = snapshot(), [], set(threading.enumerate())

    def work(seed):
        model = ESTIMATORS[method][0](**SMALL[method], random_state=seed)
        model.fit(x, y, progress=lambda _: during.append(snapshot()))
        for row in x[:20]:
            model.predict(row[None])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert snapshot() == before
    assert set(threading.enumerate()) <= running
    assert {(seen["warnings"][0], seen["collector"]) for seen in during} == {
        (before["warnings"][0], before["collector"])
    }
    own(1.0)
    assert len(traces) == 1


def test_limits_on_blas_may_end_in_any_order_and_never_raise_it(two_blas_threads):
    first, second, large = host.blas_limit(1), host.blas_limit(1), host.blas_limit(8)
    first.__enter__()
    with ThreadPoolExecutor(1) as other:
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert set(blas_threads()) == {1}
        with large:
            assert set(blas_threads()) == {2}
        assert set(blas_threads()) == {1}
        other.submit(second.__exit__, None, None, None).result()
    assert set(blas_threads()) == {2}


def test_workers_have_every_jax_setting_of_the_caller():
    with (
        jax.enable_x64(True),
        jax.default_device(jax.devices()[0]),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.default_prng_impl("rbg"),
        jax.debug_nans(True),
        jax.log_compiles(True),
        jax.checking_leaks(),
        jax.transfer_guard_device_to_device("log"),
        jax.default_matmul_precision("highest"),
    ):
        expected = jax.config.values
        assert host.in_threads(lambda _: jax.config.values, [0, 1], 2) == [expected] * 2


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core has no shares")
def test_a_worker_of_joblib_takes_its_share_of_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        taken = joblib.Parallel(2)([joblib.delayed(devices.workers_for)(None)])
    assert (taken, devices.workers_for(None)) == ([1], joblib.cpu_count())
