"""Where work runs: which device, how many cores, and whether a trace is under way."""

import functools
import multiprocessing
import numbers
import os
from typing import Any

import jax
import joblib
from jax.extend.core import find_top_trace
from joblib.externals.loky.backend.process import LokyProcess

_first_process = functools.cache(os.getpid)  # the one in which jelm first ran


def default_device() -> Any:
    """Unlike `jax.default_backend`, this follows `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def device_of(arrays: Any) -> Any:
    """The device to which JAX would send a computation on `arrays`."""
    for leaf in jax.tree.leaves(arrays):
        if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed:
            return min(leaf.devices(), key=lambda device: device.id)
    return default_device()


def is_accelerator(device: Any) -> bool:
    return bool(device.platform != "cpu")


def is_plain_call() -> bool:
    """Whether values are computed now, and not traced by `jit`, `vmap` or `grad`."""
    traced = type(find_top_trace(())).__name__ != "EvalTrace"
    return not traced and not jax.config.jax_disable_jit  # type: ignore[attr-defined]


def workers_for(n_jobs: Any) -> int:
    """As in joblib, −1 is every core and −2 all but one. None is joblib's setting, or else −1."""
    n_jobs = joblib.parallel.get_active_backend()[1] if n_jobs is None else n_jobs
    if n_jobs is None:
        return _cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return min(int(n_jobs), _cores()) if int(n_jobs) > 0 else max(_cores() + 1 + int(n_jobs), 1)


@functools.cache
def _cores() -> int:
    cores = int(joblib.cpu_count())  # it honours affinity and a container's quota
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib tells a worker its share
    if isinstance(multiprocessing.current_process(), LokyProcess) and share.isdecimal():
        return min(max(int(share), 1), cores)
    return cores


def refuse_after_fork() -> None:
    """A forked child has none of JAX's threads, and would wait for them for ever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "this process was forked after jelm had run, and JAX cannot work in it. Start workers "
            'with multiprocessing.get_context("spawn"), or with joblib.'
        )
