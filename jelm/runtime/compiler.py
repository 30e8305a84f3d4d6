"""Compile each program once, and no harder than it needs.

Compiling is most of a first fit. A loop is worth optimising, but a stage that runs once on a small
table compiles in a third of the time without, and still runs in microseconds.

Every new shape compiles again, so tables are padded to a few shapes. Padded rows have weight 0 and
padded columns are zero, so neither changes which neurons a key gives.

A `solve` only hands arrays from one stage to the next. So to solve members in lockstep, an array
that differs between them travels as a `Stacked`, and each program maps over those that it is given.
"""

import functools
import gc
import math
import operator
import re
import secrets
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import DTypeLike, NDArray

from jelm.core.driver import Result
from jelm.core.indexing import round_up
from jelm.core.settings import pytree, reproducible
from jelm.runtime import cache, devices

FEW_ROWS = 1024  # on which a stage does not repay the time to vectorise it
_SMALL = 2**19  # numbers in a stage's arguments
_FEW_ELEMENTS = 2**13  # the same for an `elementwise` one
_PROGRAMS_A_CHECK = 32  # between two looks at the memory mappings
_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # jelm has a job for every core, so XLA would only lose time by splitting kernels among them.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}
# Any setting of JAX may change a program, but for those that only watch it or store it.
_NO_EFFECT = re.compile("cache|_log|guard|jax_no_|traceback|default_device")
_settings = operator.itemgetter(*(n for n in jax.config.values if not _NO_EFFECT.search(n)))
# These run a function operation by operation, which a compiled program cannot.
_debugging = operator.itemgetter("jax_disable_jit", "jax_debug_nans", "jax_debug_infs")

_executables: dict[Any, Any] = {}
_compiling: dict[Any, threading.Lock] = {}
_tracing = threading.RLock()  # threads that trace in turn start compiling sooner


class Program(NamedTuple):
    """Like `settings.jit(partial(function, *parts))`, for calls from outside any trace."""

    function: Callable[..., Any]
    parts: tuple[Any, ...]  # functions that it takes first
    optimise: bool
    vectorise: bool = False  # XLA's older code generator takes half the time, but does not
    donate: int | None = None

    def __call__(self, *arguments: Any) -> Any:
        return self.executable(*arguments)(*arguments)

    def executable(self, *arguments: Any, on_trace: Callable[[Any], None] | None = None) -> Any:
        """The program for arguments of these types. To call it directly saves a look-up.

        If it has to be compiled, `on_trace` is first given the types of its results.
        """
        leaves, structure = jax.tree.flatten(arguments)
        signature = self, structure, tuple(map(_type_of, leaves)), _settings(jax.config.values)
        shardings = frozenset(a.sharding for a in leaves if getattr(a, "committed", False))
        device, mesh = devices.default_device(), jax.sharding.get_abstract_mesh()
        key = signature, device, shardings, mesh
        if (executable := _executables.get(key)) is None:
            with _compiling.setdefault(key, threading.Lock()):  # the first thread does the work
                if (executable := _executables.get(key)) is None:
                    _release_near_mapping_limit()
                    placed = shardings or not mesh.empty
                    entry = None if placed else cache.entry_for(self.name, signature, device)
                    on_trace = None if placed else on_trace  # zeros would not be placed alike
                    executable = self._compile(arguments, device, entry, on_trace)
                    _executables[key] = executable
        return executable

    @property
    def name(self) -> str:
        """For profiles, and for the files of the cache."""
        return self.parts[0].__name__ if self.parts else self.function.__name__

    def _compile(self, arguments: Any, device: Any, entry: Path | None, on_trace: Any) -> Any:
        # JAX remembers a trace for as long as its function lives, so each gets one of its own.
        def traced(*arguments: Any) -> Any:
            return _for_each_member(functools.partial(self.function, *self.parts), *arguments)

        if any(_debugging(jax.config.values)):
            return jax.jit(reproducible()(traced))
        if entry and (executable := cache.load(entry, arguments, device)):
            return executable
        # A program read from JAX's cache cannot be saved again, so give it a name not found there.
        traced.__name__ = f"{self.name}_{secrets.token_hex(4)}" if entry else self.name
        vectorise = self.vectorise and self.optimise
        options: dict[str, Any] = _OPTIONS | {
            "xla_backend_optimization_level": 2 if self.optimise else 0,
            "xla_cpu_parallel_codegen_split_count": devices.workers_for(-1) if self.optimise else 1,
            # Under `vmap`, the older generator can take exponential time and memory on one kernel.
            "xla_cpu_use_fusion_emitters": vectorise or holds_stacked(arguments),
        }
        with _tracing, reproducible():
            lowered = jax.jit(traced, donate_argnums=self.donate).lower(*arguments)
        if on_trace:
            on_trace(lowered.out_info)
        wanted = filter(_accepted, options.items()) if device.platform == "cpu" else ()
        executable = lowered.compile(dict(wanted))
        if entry:
            cache.save(entry, executable)
        return executable


def compiled(function: Any, *parts: Any, optimise: bool = True, **options: Any) -> Program:
    """`options` are the other fields of `Program`."""
    optimise &= not jax.config.read("jax_disable_most_optimizations")
    return Program(function, parts, optimise, **options)


def compiled_stage(stage: Callable[..., Any], arguments: Any, hot: bool = False) -> Program:
    """`compiled`, as hard as the size of the `arguments` warrants."""
    size = sum(math.prod(getattr(leaf, "shape", ())) for leaf in jax.tree.leaves(arguments))
    vectorise = hasattr(stage, "elementwise") and size > _FEW_ELEMENTS
    return compiled(stage, optimise=hot or vectorise or size > _SMALL, vectorise=vectorise)


def _type_of(leaf: Any) -> Any:
    """What `jax.typeof` would tell, in a tenth of the time."""
    if hasattr(leaf, "shape"):
        return leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)
    return type(leaf)


@functools.cache
def _accepted(option: tuple[str, Any]) -> bool:
    """XLA's options are not a stable interface, and these only save time."""
    try:
        jax.jit(lambda: None).lower().compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _release_near_mapping_limit() -> None:
    """Drop jelm's programs before they crash the process. The caller's own stay.

    Every kernel takes a few memory mappings, of which Linux allows a process 65,530 by default.
    """
    if len(_executables) % _PROGRAMS_A_CHECK == _PROGRAMS_A_CHECK - 1 and _mappings_used() > 0.5:
        _executables.clear()
        _compiling.clear()
        gc.collect()


def _mappings_used() -> float:
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        return Path("/proc/self/maps").read_bytes().count(b"\n") / limit
    except OSError:  # another system, which has no such limit
        return 0.0


def padded_length(rows: int) -> int:
    """Round up by under 128 rows, or else by at most a quarter, falling to 3% on large tables."""
    if rows <= 8192:
        return round_up(rows, 128 if rows <= 1024 else 256 if rows <= 2048 else 512)
    return round_up(rows, 2 ** (rows.bit_length() - (4 if rows < 2**16 else 6)))


def padded_width(inputs: int) -> int:
    """Round up by under 8 inputs, or else by at most a quarter."""
    return round_up(inputs, max(8, 2 ** (inputs.bit_length() - 3)))


def padded(array: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """`array` in the leading corner of zeros."""
    result = aligned_zeros(shape, dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """On a CPU, JAX takes such an array without copying it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


@pytree
class Stacked:
    """One array for each member, along a leading axis."""

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one member's array."""
        return tuple(self.array.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]


def _for_each_member(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, for each member if any argument holds a `Stacked`."""
    if not holds_stacked(arguments):
        return function(*arguments)
    leaves, structure = jax.tree.flatten(arguments, _is_stacked)

    def of_member(own: dict[int, Array]) -> Result:
        merged = [own.get(i, leaf) for i, leaf in enumerate(leaves)]
        return function(*jax.tree.unflatten(structure, merged))

    stacked = {i: leaf.array for i, leaf in enumerate(leaves) if _is_stacked(leaf)}
    return jax.tree.map(Stacked, jax.vmap(of_member)(stacked))  # type: ignore[no-any-return]


def holds_stacked(tree: Any) -> bool:
    return any(map(_is_stacked, jax.tree.leaves(tree, _is_stacked)))


def stack(trees: Sequence[Any]) -> Any:
    """Join pytrees along a new leading axis, in NumPy, which has nothing to compile."""

    def join(*leaves: Any) -> Any:
        if _is_stacked(leaves[0]):
            return Stacked(np.stack([leaf.array for leaf in leaves], axis=1))
        return np.stack([np.asarray(leaf) for leaf in leaves])

    return jax.tree.map(join, *trees, is_leaf=_is_stacked)


def to_numpy(tree: Any, members: int) -> Any:
    """`tree` on the host, with a leading axis of members on every array."""
    leaves, structure = jax.tree.flatten(tree, _is_stacked)
    fetched = [np.asarray(a.array if _is_stacked(a) else [a] * members) for a in leaves]
    return jax.tree.unflatten(structure, fetched)


def _is_stacked(node: Any) -> bool:
    return isinstance(node, Stacked)
