"""Exact nearest neighbours by brute force, a few rows at a time.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest index.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.draws import positions
from jelm.core.driver import ceil_div

Carry = TypeVar("Carry")

AXES_AT_ONCE = 4
ROW_MULTIPLE = 64
_QUERIES = 16


class Cloud(NamedTuple):
    """Points stored an axis to a row. Unused axes are zero."""

    axes: Float[Array, "slots n"]  # slots divide by AXES_AT_ONCE, and n by ROW_MULTIPLE
    size: Int[Array, ""]  # axes in use
    barrier: Float[Array, " n"]  # ∞ for a point that is nobody's neighbour, otherwise 0


def squared_distances(
    cloud: Cloud, queries: Int[Array, " q"], extra_axis: Float[Array, " n"] | None = None
) -> Float[Array, "q n"]:
    """From each query to every other point; ∞ to itself."""

    def along(axis: Array) -> Array:
        return (axis[None] - axis[queries][:, None]) ** 2

    def add_axes(step: Array | int, total: Array) -> Array:
        for axis in lax.dynamic_slice_in_dim(cloud.axes, step * AXES_AT_ONCE, AXES_AT_ONCE):
            total += along(axis)
        return total

    itself = jnp.arange(len(cloud.barrier), dtype=jnp.int32)[None] == queries[:, None]
    total = jnp.where(itself, jnp.inf, cloud.barrier[None])
    if extra_axis is not None:
        total += along(extra_axis)
    steps = ceil_div(cloud.size, AXES_AT_ONCE)
    distances: Array = lax.fori_loop(jnp.int32(1), steps, add_axes, add_axes(0, total))
    return distances


def smallest(distances: Float[Array, "q n"], count: int) -> tuple[Array, Int[Array, "q count"]]:
    """The `count` least distances of each row, in order, and their columns.

    A plain minimum is many times quicker than an arg-min or `top_k`, so it first finds the few
    groups of columns that can hold the answer.
    """
    width = ROW_MULTIPLE if count == 1 else ROW_MULTIPLE // 4
    groups = distances.reshape(len(distances), -1, width)
    _, chosen = lax.top_k(-groups.min(axis=2), min(count, groups.shape[1]))
    chosen = jnp.sort(chosen, axis=1)  # `top_k` breaks ties by position
    finalists = jnp.take_along_axis(groups, chosen[:, :, None], axis=1, mode="promise_in_bounds")
    negated, place = lax.top_k(-lax.collapse(finalists, 1, 3), count)
    group = jnp.take_along_axis(chosen, place // width, axis=1, mode="promise_in_bounds")
    return -negated, group * width + place % width


def for_rows(
    wanted: Bool[Array, " n"], visit: Callable[[Int[Array, " q"], Carry], Carry], carry: Carry
) -> Carry:
    """Call `visit` on blocks of the wanted rows. The last block may repeat its last row."""
    order, count = positions(wanted)

    def visit_block(block: Array, carry: Carry) -> Carry:
        ranks = block * _QUERIES + jnp.arange(_QUERIES, dtype=jnp.int32)
        return visit(order[jnp.minimum(ranks, count - 1)], carry)

    result: Carry = lax.fori_loop(jnp.int32(0), ceil_div(count, _QUERIES), visit_block, carry)
    return result


def fill_nearest(
    cloud: Cloud,
    wanted: Bool[Array, " n"],
    nearest: Int[Array, " n"],
    extra_axis: Float[Array, " n"] | None = None,
) -> Int[Array, " n"]:
    """Overwrite `nearest` at the wanted rows with each one's nearest other point."""

    def visit(queries: Array, nearest: Array) -> Array:
        _, found = smallest(squared_distances(cloud, queries, extra_axis), 1)
        return nearest.at[queries].set(found[:, 0])

    return for_rows(wanted, visit, nearest)
