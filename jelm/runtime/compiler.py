"""Compile each program no harder than it needs, and ahead of its turn.

Compiling is most of a first fit. A loop is worth optimising, but a stage that runs once on a small
table compiles in a third of the time without, and still runs in microseconds.
"""

import functools
import gc
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from jelm.runtime import cache, devices

FEW_ROWS = 1024  # on which a stage does not repay the time to vectorise it
_SMALL = 2**19  # numbers in a stage's arguments
_FEW_ELEMENTS = 2**13  # the same for an `elementwise` one
_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # jelm has a job for every core, so XLA would only lose time by splitting kernels among them.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}
_jitted: dict[Any, Any] = {}
_compiled_ahead: set[Any] = set()


def compiled(
    function: Callable[..., Any],
    *,
    optimise: bool = True,
    vectorise: bool = False,
    donate: int | None = None,
) -> Any:
    """`jax.jit(function)` with options that suit it. Only for calls from outside any trace.

    XLA's older code generator takes half the time, but does not `vectorise` loops.
    """
    optimise &= not jax.config.read("jax_disable_most_optimizations")
    key = function, optimise, optimise and vectorise, devices.default_device().platform
    if key not in _jitted:
        options = _OPTIONS | {
            "xla_backend_optimization_level": 2 if optimise else 0,
            "xla_cpu_use_fusion_emitters": optimise and vectorise,
        }
        options = dict(filter(_accepted, options.items())) if key[-1] == "cpu" else {}
        _jitted[key] = jax.jit(function, donate_argnums=donate, compiler_options=options)
    return _jitted[key]


def compiled_stage(stage: Callable[..., Any], arguments: Any, hot: bool = False) -> Any:
    """`compiled`, as hard as the size of the `arguments` warrants."""
    size = sum(math.prod(getattr(leaf, "shape", ())) for leaf in jax.tree.leaves(arguments))
    vectorise = is_elementwise(stage) and size > _FEW_ELEMENTS
    return compiled(stage, optimise=hot or vectorise or size > _SMALL, vectorise=vectorise)


def is_elementwise(function: Callable[..., Any]) -> bool:
    return getattr(function, "elementwise", False)


class Ahead:
    """Compiles programs on spare threads. JAX keeps the results, and finds them at the call."""

    def __init__(self, workers: int) -> None:
        self.workers, self._pool = workers, ThreadPoolExecutor(workers)
        self._pending: dict[Any, list[Future[Any]]] = {}

    def submit(self, program: Any, *arguments: Any) -> Any:
        """Start on `program`, and return the shapes of its results."""
        lowered = program.lower(*arguments)
        self._pending.setdefault(program, []).append(self._pool.submit(lowered.compile))
        return lowered.out_info

    def wait_for(self, program: Any) -> None:
        for future in self._pending.get(program, ()):
            future.result()


@contextmanager
def ahead(compile_ahead: Callable[[Ahead], Any], signature: Any, workers: int) -> Iterator[Ahead]:
    """Let `compile_ahead` submit the programs that the block will call, the first time only."""
    compiling = Ahead(workers)
    leaves, structure = jax.tree.flatten(signature)
    key = structure, *map(jax.typeof, leaves), devices.default_device()
    if key in _compiled_ahead:
        yield compiling
        return
    _release_near_mapping_limit()
    try:
        with cache.replacing_corrupt_entries():
            with _without_collecting():
                compile_ahead(compiling)
            yield compiling
        _compiled_ahead.add(key)
    finally:
        compiling._pool.shutdown(wait=False, cancel_futures=True)


@functools.cache
def _accepted(option: tuple[str, Any]) -> bool:
    """XLA's options are not a stable interface, and these only save time."""
    try:
        _nothing().compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True


@functools.cache
def _nothing() -> Any:
    return jax.jit(lambda: None).lower()


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Tracing makes many objects, and Python would answer by searching all of pandas for cycles."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _release_near_mapping_limit() -> None:
    """Drop jelm's programs, and only if need be everyone's, before they crash the process.

    Every kernel takes a few memory mappings, of which Linux allows a process 65,530 by default.
    """
    if _mappings_used() > 0.5:
        _compiled_ahead.clear()
        for program in list(_jitted.values()):
            program.clear_cache()
        gc.collect()
        if _mappings_used() > 0.75:
            jax.clear_caches()


def _mappings_used() -> float:
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        return Path("/proc/self/maps").read_bytes().count(b"\n") / limit
    except OSError:  # another system, which has no such limit
        return 0.0
