"""Run methods from the host: on every core, with progress, and open to Ctrl-C.

A compiled loop cannot be interrupted and keeps one core busy. So each core gets a thread, which
runs the same steps as `fit` in bursts of about a tenth of a second.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jelm.core.code_memory import release_if_crowded
from jelm.core.driver import Driver, Shared, State
from jelm.core.fitting import solve
from jelm.core.types import Key, Method, Problem, Solution

_BURST_SECONDS = 0.1
_CPU_OPTIONS = {
    "xla_backend_optimization_level": 2,  # as fast as the default of 3, and compiles sooner
    "xla_cpu_prefer_vector_width": 512,
}
# With a job on every core, XLA only loses time by splitting one job's kernels between cores.
_ONE_CORE_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


def available_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def solve_on_host(
    method: Method,
    jobs: Sequence[tuple[Key, Problem]],
    progress: Callable[[float], None] | None = None,
    workers: int | None = None,
) -> list[Solution]:
    """Solve each (key, problem), calling `progress` on this thread with the fraction done."""
    cancelled, x64 = threading.Event(), jax.config.read("jax_enable_x64")
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    burst_steps: dict[Any, int] = {}
    workers = min(workers or available_cores(), len(jobs))
    burst = _compiled_burst(one_core=workers > 1 and workers >= available_cores())
    drivers = [_BurstDriver(burst, cancelled, burst_steps) for _ in jobs]

    def run(job: tuple[Key, Problem], driver: _BurstDriver) -> Solution:
        with jax.enable_x64(x64), jax.default_device(device):  # these are local to a thread
            solution: Solution = jax.block_until_ready(solve(*job, method, driver))
        driver.report(1.0)
        return solution

    pool, began = ThreadPoolExecutor(workers), time.perf_counter()
    try:
        futures = [pool.submit(run, job, driver) for job, driver in zip(jobs, drivers, strict=True)]
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, _BURST_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            if progress is not None:
                progress(sum(driver.fraction for driver in drivers) / len(drivers))
        if time.perf_counter() - began > 0.5:  # slow enough to have compiled, and to afford a look
            release_if_crowded()
        return [future.result() for future in futures]
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


class _Cancelled(Exception):
    pass


class _BurstDriver(Driver):
    def __init__(self, burst: Any, cancelled: threading.Event, burst_steps: dict[Any, int]) -> None:
        super().__init__()
        self.burst = burst
        self.cancelled = cancelled
        self.burst_steps = burst_steps  # learnt for each kind of loop, and shared by all jobs
        self.fraction = 0.0

    def loop(
        self,
        running: Callable[[Shared, State], Array],
        step: Callable[[Shared, State], State],
        shared: Shared,
        state: State,
    ) -> State:
        kind, unfinished = (step, jax.tree.structure(shared)), True
        while unfinished:
            self._stop_if_cancelled()
            steps, began = self.burst_steps.get(kind, 1), time.perf_counter()
            state, more, taken = self.burst(running, step, shared, state, np.int32(steps))
            unfinished = bool(more)
            pace = int(taken) * _BURST_SECONDS / (time.perf_counter() - began + 1e-6)
            self.burst_steps[kind] = max(1, min(int(pace), 4 * steps, 2**20))
        return state

    def report(self, fraction: float) -> None:
        self.fraction = fraction
        self._stop_if_cancelled()

    def _stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise _Cancelled


@functools.cache
def _compiled_burst(one_core: bool) -> Any:
    options: dict[str, Any] = _CPU_OPTIONS | (_ONE_CORE_OPTIONS if one_core else {})
    if jax.default_backend() != "cpu" or not _accepts(options):
        options = {}
    return jax.jit(_burst, static_argnums=(0, 1), donate_argnums=3, compiler_options=options)


def _accepts(options: dict[str, Any]) -> bool:
    """XLA's options are not a stable interface, and these only save time."""
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _burst(running: Any, step: Any, shared: Any, state: Any, steps: Array) -> tuple[Any, Any, Any]:
    taken, state = lax.while_loop(
        lambda carry: (carry[0] < steps) & running(shared, carry[1]),
        lambda carry: (carry[0] + 1, step(shared, carry[1])),
        (jnp.int32(0), state),
    )
    return state, running(shared, state), taken
