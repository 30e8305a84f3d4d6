"""Run a method from Python: on every core, with progress, and open to Ctrl-C.

One compiled program cannot be interrupted, and keeps one core busy. So here each core gets a
thread, which calls the method's stages one by one and runs its loops in short bursts.
"""

import functools
import importlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from threadpoolctl import ThreadpoolController

from jelm.core.driver import Block, Driver, Result, blocks, on_block
from jelm.runtime import compiler
from jelm.runtime.compiler import holds_stacked, stack

Item = TypeVar("Item")
Job: TypeAlias = Callable[[Any], Result]  # of its driver
Progress: TypeAlias = Callable[[float], None]

_BURST_SECONDS = 0.1
_LARGE_SQUARE = 1024  # the side of a matrix that LAPACK decomposes sooner on several threads
_PURE = Driver()  # members in lockstep take all blocks in one program, and never visit the host
# Every setting that `with jax.<name>(value)` changes for one thread alone. `thread_guard` is left
# out, since its purpose is to refuse every thread but the one that entered it.
_PUBLIC = (value for name, value in vars(jax).items() if name != "thread_guard")
_CONTEXTS: list[Any] = [value for value in _PUBLIC if isinstance(value, type(jax.enable_x64))]


def run_jobs(jobs: Sequence[Job[Result]], workers: int, progress: Any = None) -> list[Result]:
    """Call each `job(driver)`. `progress` is called on this thread."""
    if workers > 1:
        _DryRun(workers).compile(jobs[0])
    with blas_limit(1):
        return _HostDriver(workers, workers, threading.Event()).in_threads(jobs, progress)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], workers: int) -> list[Result]:
    """Call `work` on each item, on threads that have the caller's JAX settings."""
    jobs: list[Any] = [lambda _, item=item: work(item) for item in items]
    return _HostDriver(workers, workers, threading.Event()).in_threads(jobs) if jobs else []


class _HostDriver(Driver):
    def __init__(self, workers: int, all_workers: int, cancelled: threading.Event) -> None:
        self.workers, self.all_workers, self.cancelled = workers, all_workers, cancelled
        self.fraction = 0.0

    def run(self, stage: Callable[..., Result], *arguments: Any, hot: bool = False) -> Result:
        program = compiler.compiled_stage(stage, arguments, hot)
        shapes = (shape for shape in map(np.shape, jax.tree.leaves(arguments)) if len(shape) == 2)
        if self.workers == self.all_workers > 1 and any(a == b > _LARGE_SQUARE for a, b in shapes):
            with blas_limit(self.workers):  # no other job is running
                return jax.block_until_ready(self._call(program, *arguments))  # type: ignore[no-any-return]
        return self._call(program, *arguments)  # type: ignore[no-any-return]

    def loop(self, running: Any, step: Any, shared: Any, state: Any, **options: Any) -> Any:
        done, steps, unfinished = options.pop("done", None), 1, True
        program = compiler.compiled(_burst, step, running, done, donate=1, **options)
        while unfinished:
            began = time.perf_counter()
            state, *status = self._call(program, shared, state, np.int32(steps))
            more, *fraction = map(np.asarray, jax.tree.leaves(status))  # in lockstep, each member's
            unfinished = bool(more.any())
            if fraction:
                self.report(float(fraction[0].mean()))
            speed_up = min(_BURST_SECONDS / (time.perf_counter() - began + 1e-6), 32)
            steps = min(max(int(steps * speed_up), 1), 2**20)
        return state

    def sum_rows(self, measure: Any, shared: Any, rows: Block) -> Any:
        if holds_stacked((shared, rows)):
            program = compiler.compiled(_PURE.sum_rows, measure, vectorise=True)
            return self._call(program, shared, rows)

        # A few blocks at a time bound the memory, and the order of the sum never changes.
        indices, turn = range(blocks(rows)[0]), 4 * self.workers
        turns = (indices[start : start + turn] for start in range(0, len(indices), turn))
        parts = (part for some in turns for part in self._on_blocks(measure, shared, rows, some))
        return functools.reduce(functools.partial(jax.tree.map, np.add), map(jax.device_get, parts))

    def map_rows(self, transform: Any, shared: Any, rows: Block) -> Any:
        if holds_stacked((shared, rows)):
            program = compiler.compiled(_PURE.map_rows, transform, vectorise=True)
            return self._call(program, shared, rows)
        count, size = blocks(rows)
        *parts, last = map(np.asarray, self._on_blocks(transform, shared, rows, range(count)))
        return np.concatenate([*parts, last[count * size - len(rows.x) :]])

    def map(self, jobs: Sequence[Callable[[Any, Driver], Any]], count: int) -> list[Any]:
        # One call of every job goes first, so that their programs compile side by side.
        calls = sorted(itertools.product(range(len(jobs)), range(count)), key=lambda c: c[1] > 0)
        bound = [functools.partial(jobs[job], np.int32(index)) for job, index in calls]
        results = dict(zip(calls, self.in_threads(bound, self.report), strict=True))
        return [stack([results[job, index] for index in range(count)]) for job in range(len(jobs))]

    def report(self, fraction: float) -> None:
        self.fraction = max(self.fraction, fraction)

    def in_threads(self, jobs: Sequence[Job[Result]], progress: Any = None) -> list[Result]:
        """Share the workers among `jobs`. This thread only waits, so it can hear Ctrl-C."""
        share = max(self.workers // len(jobs), 1)
        drivers = [_HostDriver(share, self.all_workers, self.cancelled) for _ in jobs]

        def run(job: Job[Result], driver: _HostDriver) -> Result:
            result: Result = jax.block_until_ready(job(driver))
            driver.report(1.0)
            return result

        pool = _thread_pool(min(self.workers, len(jobs)))
        try:
            futures = [pool.submit(run, *pair) for pair in zip(jobs, drivers, strict=True)]
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, _BURST_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if progress:
                    progress(sum(driver.fraction for driver in drivers) / len(drivers))
            pool.shutdown()
            return [future.result() for future in futures]
        except BaseException:
            self.cancelled.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _on_blocks(self, function: Any, shared: Any, rows: Block, indices: range) -> list[Any]:
        vectorise = hasattr(function, "elementwise") and len(rows.x) > compiler.FEW_ROWS
        program = compiler.compiled(on_block, function, vectorise=vectorise)

        def of_block(index: int, driver: _HostDriver) -> Any:
            return driver._call(program, shared, rows, np.int32(index))

        if self.workers == 1 or len(indices) == 1:
            return [jax.block_until_ready(of_block(index, self)) for index in indices]
        return self.in_threads([functools.partial(of_block, index) for index in indices])

    def _call(self, program: compiler.Program, *arguments: Any) -> Any:
        if self.cancelled.is_set():
            raise CancelledError
        return program(*arguments)


class _DryRun(_HostDriver):
    """Answers each stage with zeros once it is traced, so that a job's stages compile together."""

    def __init__(self, workers: int) -> None:
        super().__init__(1, workers, threading.Event())
        self.pool = _thread_pool(workers)
        self.cancelled.set()  # for the jobs of `map`, which compile together already

    def compile(self, job: Job[Any]) -> None:
        with suppress(Exception):  # a true fault comes again in the real run
            job(self)
        self.pool.shutdown(wait=False)

    def _call(self, program: compiler.Program, *arguments: Any) -> Any:
        types: Future[Any] = Future()
        compiling = self.pool.submit(program.executable, *arguments, on_trace=types.set_result)
        compiling.add_done_callback(lambda _: types.cancel())  # a known program ends the dry run
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), types.result())


def _burst(step: Any, running: Any, done: Any, shared: Any, state: Any, steps: Array) -> Any:
    _, state = lax.while_loop(
        lambda carry: (carry[0] < steps) & running(shared, carry[1]),
        lambda carry: (carry[0] + 1, step(shared, carry[1])),
        (jnp.int32(0), state),
    )
    return state, running(shared, state), done and done(shared, state)


def _thread_pool(workers: int) -> ThreadPoolExecutor:
    """Threads that have the JAX settings which this thread has now."""
    settings = [(context, context.value) for context in _CONTEXTS]

    def inherit() -> None:
        for context, value in settings:
            if context.value != value:
                context(value).__enter__()  # for as long as the thread lives

    return ThreadPoolExecutor(workers, "jelm", inherit)


class _BlasLimit:
    """Limits the threads of the LAPACK that JAX calls. Idle ones spin, and take a core each.

    The limit belongs to the whole process, so calls that overlap share it: the largest request
    holds, and the last call to leave restores the caller's own. One thread makes every change,
    because threadpoolctl lets only the thread that set a limit undo it.
    """

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._requests: dict[object, int] = {}
        self._setter: ThreadPoolExecutor | None = None

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        request = object()
        try:
            with self._lock:
                self._requests[request] = count
                self._update()
            yield
        finally:
            with self._lock:
                self._requests.pop(request, None)
                self._update()

    def _update(self) -> None:
        setter = self._setter or ThreadPoolExecutor(1, "jelm")
        self._setter = setter if self._requests else None
        setter.submit(self._set, max(self._requests.values(), default=None)).result()
        if not self._requests:
            setter.shutdown()

    def _set(self, count: int | None) -> None:
        self._undo.close()
        if count is not None:
            allowed = [library["num_threads"] for library in _blas().info()]
            self._undo.enter_context(_blas().limit(limits=min([count, *allowed])))


blas_limit = _BlasLimit()


@functools.cache
def _blas() -> Any:
    importlib.import_module("scipy.linalg")  # JAX borrows SciPy's, and would load it later
    return ThreadpoolController().select(user_api="blas")
