"""The one place that runs a method's long loops.

A method hands its steps to a `Driver`. This one traces them into `lax.while_loop`; the one in
`host.py` runs the same steps in short compiled bursts. Steps are module-level functions whose
inputs all arrive as arguments, so that each compiles once.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jax.tree_util import Partial
from jaxtyping import Array

Shared = TypeVar("Shared")
State = TypeVar("State")
Rows = TypeVar("Rows")
Result = TypeVar("Result")

BLOCK_ROWS = 4096


class Driver:
    """Runs loops inside the compiled program. Given a mesh, it spreads rows over the devices."""

    def __init__(self, mesh: Mesh | None = None) -> None:
        self.mesh = mesh

    def loop(
        self,
        running: Callable[[Shared, State], Array],
        step: Callable[[Shared, State], State],
        shared: Shared,
        state: State,
    ) -> State:
        """Repeat `state = step(shared, state)` while `running`. The first state is used up."""
        result: State = lax.while_loop(Partial(running, shared), Partial(step, shared), state)
        return result

    def report(self, fraction: float) -> None:
        """Hear how much of a solve is done. Compiled code has nobody to tell."""

    def sum_rows(
        self, measure: Callable[[Shared, Rows], Result], shared: Shared, rows: Rows
    ) -> Result:
        """Add up `measure(shared, block)` over blocks of `rows`, which are padded with zeros."""
        if self.mesh is not None:
            return _spread(self.mesh, measure, shared, rows, summed=True)
        job, state = _start_blocks(Partial(measure, shared), rows, summed=True)
        total: Result = self.loop(_blocks_left, _add_block, job, state).result
        return total

    def map_rows(
        self, transform: Callable[[Shared, Rows], Result], shared: Shared, rows: Rows
    ) -> Result:
        """Join `transform(shared, block)` over blocks of `rows`, along the leading axis."""
        if self.mesh is not None:
            return _spread(self.mesh, transform, shared, rows, summed=False)
        job, state = _start_blocks(Partial(transform, shared), rows, summed=False)
        joined: Result = _join(self.loop(_blocks_left, _store_block, job, state).result, _len(rows))
        return joined


def pad_rows(rows: Rows, length: int) -> Rows:
    """Extend the leading axis of every array to `length` with zeros."""

    def pad(array: Array) -> Array:
        return jnp.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))

    padded: Rows = jax.tree.map(pad, rows)
    return padded


def ceil_div(total: Any, size: int) -> Any:
    """How many pieces of `size` cover `total`, which may be traced."""
    if isinstance(total, jax.Array):  # `//` would compile extra kernels for negative numbers
        return lax.div(total + (size - 1), jnp.asarray(size, total.dtype))
    return (total + size - 1) // size


class _Job(NamedTuple):
    function: Callable[[Any], Any]
    blocks: Any  # the rows, shaped (blocks, rows in a block, ...)

    def run(self, index: Array | int) -> Any:
        return self.function(jax.tree.map(lambda array: array[index], self.blocks))


class _Progress(NamedTuple):
    done: Array
    result: Any


def _len(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])


@functools.partial(jax.jit, static_argnames="summed")
def _start_blocks(function: Callable[[Any], Any], rows: Any, summed: bool) -> tuple[_Job, Any]:
    count = ceil_div(_len(rows), BLOCK_ROWS)
    size = ceil_div(_len(rows), count)
    padded = pad_rows(rows, count * size)
    job = _Job(function, jax.tree.map(lambda a: a.reshape(count, size, *a.shape[1:]), padded))
    lead = () if summed else (count,)
    shapes = jax.eval_shape(lambda: job.run(0))
    zeros = jax.tree.map(lambda like: jnp.zeros(lead + like.shape, like.dtype), shapes)
    return job, _Progress(jnp.int32(0), zeros)


def _blocks_left(job: _Job, state: _Progress) -> Array:
    return state.done < _len(job.blocks)


def _add_block(job: _Job, state: _Progress) -> _Progress:
    return _Progress(state.done + 1, jax.tree.map(jnp.add, state.result, job.run(state.done)))


def _store_block(job: _Job, state: _Progress) -> _Progress:
    stored = jax.tree.map(
        lambda whole, part: whole.at[state.done].set(part), state.result, job.run(state.done)
    )
    return _Progress(state.done + 1, stored)


@functools.partial(jax.jit, static_argnames="length")
def _join(blocks: Any, length: int) -> Any:
    return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:length], blocks)


def _spread(
    mesh: Mesh, function: Callable[[Any, Any], Result], shared: Any, rows: Any, summed: bool
) -> Result:
    """Give each device an equal share of the rows."""
    axes, length = mesh.axis_names, _len(rows)

    def on_device(shared: Any, share: Any) -> Any:
        if summed:
            return lax.psum(Driver().sum_rows(function, shared, share), axes)
        part = Driver().map_rows(function, shared, share)
        return jax.tree.map(lambda a: lax.all_gather(a, axes, tiled=True)[:length], part)

    specs = PartitionSpec(), PartitionSpec(axes)
    spread = jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )
    result: Result = spread(shared, pad_rows(rows, ceil_div(length, mesh.size) * mesh.size))
    return result
