"""Exact nearest neighbours by brute force, a few rows at a time.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest index.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import lockstep
from jelm.core.indexing import ceil_div, cut, positions, take
from jelm.core.settings import pytree, static

Result = TypeVar("Result")

AXIS_MULTIPLE = 16
ROW_MULTIPLE = 64
UNKNOWN = -1  # in place of a neighbour
MOST_QUERIES = 512
_LANES = 128  # points in a tile


@pytree
class Cloud:
    """Points stored an axis to a row. Unused axes are zero."""

    axes: Float[Array, "slots n"]  # slots divide by AXIS_MULTIPLE, and n by ROW_MULTIPLE
    size: Int[Array, ""]  # axes in use
    barrier: Float[Array, " n"]  # ∞ for a point that is nobody's neighbour, otherwise 0
    group: Int[Array, " n"]  # points of one group are not neighbours
    on_accelerator: bool = static()

    @property
    def block(self) -> tuple[int, int]:
        """The queries and the axes that one turn of a loop takes.

        A CPU wants their distances in cache. An accelerator pays the host a visit for each turn.
        """
        wide = min(MOST_QUERIES, len(self.barrier)), AXIS_MULTIPLE
        return wide if self.on_accelerator else (16, 8)


def squared_distances(
    cloud: Cloud, queries: Int[Array, " q"], extra_axis: Float[Array, " n"] | None = None
) -> Float[Array, "tiles q lanes"]:
    """From each query to every other point; ∞ within its own group.

    The points are cut into tiles, so that one stays in the fastest cache while every query uses it.
    """
    (_, at_once), lanes = cloud.block, math.gcd(len(cloud.barrier), _LANES)

    def tiled(values: Array) -> Array:
        return values.reshape(-1, 1, lanes)

    def add_axes(first: Array | int, total: Array) -> Array:
        own = take(cloud.axes, (first + np.arange(at_once, dtype=np.int32)[None], queries[:, None]))
        for offset in range(at_once):  # cut as one slab, XLA does not vectorise them
            total += lax.square(
                tiled(cut(cloud.axes, first + offset, 1)) - own[None, :, offset, None]
            )
        return total

    itself = tiled(cloud.group) == take(cloud.group, queries)[None, :, None]
    total = jnp.where(itself, jnp.inf, tiled(cloud.barrier))
    if extra_axis is not None:
        total += lax.square(tiled(extra_axis) - take(extra_axis, queries)[None, :, None])
    return lockstep.repeat(
        ceil_div(cloud.size, at_once) - 1,
        lambda turn, total: add_axes((turn + 1) * at_once, total),
        add_axes(0, total),
    )


def argmin(distances: Float[Array, "tiles q lanes"]) -> Int[Array, " q"]:
    """XLA's minimum is many times quicker than its arg-min, so first find the right tile."""
    _, queries, lanes = distances.shape
    tile = _first_least(distances.min(axis=2), axis=0)
    return tile * lanes + _first_least(take(distances, (tile, jnp.arange(queries))), axis=1)


def near_rows(distances: Float[Array, "tiles q lanes"], count: int) -> tuple[Array, Array, Array]:
    """`count` near points of each query, their distances, and the least distance to any other.

    The best lanes each give their best. That is not quite the nearest `count`, but it is far
    cheaper than `top_k` over all points.
    """
    tiles, queries, lanes = distances.shape
    least = distances.min(axis=0)
    best, passed_over = _least_lanes(least, count)
    places = jnp.arange(queries, dtype=jnp.int32)[None], best
    members = distances.at[:, *places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    members = members.reshape(tiles, -1)
    tile = _first_least(members, axis=0)
    is_listed = jnp.arange(tiles, dtype=jnp.int32)[:, None] == tile[None]
    others = jnp.where(is_listed, jnp.inf, members).min(axis=0).reshape(best.shape).min(axis=0)
    rows = tile.reshape(best.shape) * lanes + best
    return rows, take(least, places), jnp.minimum(others, passed_over)


def _least_lanes(least: Float[Array, "q lanes"], count: int) -> tuple[Array, Array]:
    """About the least `count` lanes of each query, and the least value in the others.

    With its lane written in the last bits, each value is unique, and a minimum finds both.
    """
    bits = lax.bitcast_convert_type(least.astype(jnp.float32).clip(1e-30, 1e30), jnp.int32)
    lane = jnp.arange(least.shape[1], dtype=jnp.int32)[None]
    keys = lax.bitcast_convert_type(bits & -_LANES | lane, jnp.float32)

    def next_least(last: Array, _: None) -> tuple[Array, Array]:
        found = jnp.where(keys > last[:, None], keys, jnp.inf).min(axis=1)
        return found, found

    last, found = lax.scan(next_least, jnp.zeros_like(keys[:, 0]), length=count)
    passed_over = jnp.where(keys > last[:, None], least, jnp.inf).min(axis=1)
    return lax.bitcast_convert_type(found, jnp.int32) & (_LANES - 1), passed_over


def _first_least(values: Array, axis: int) -> Int[Array, " q"]:
    places = lax.broadcasted_iota(values.dtype, values.shape, axis)
    is_least = values == values.min(axis, keepdims=True)
    return jnp.where(is_least, places, values.shape[axis] - 1).min(axis).astype(jnp.int32)


def for_rows(
    cloud: Cloud,
    wanted: Bool[Array, " n"],
    visit: Callable[[Int[Array, " q"]], Result],
    results: Result,
) -> Result:
    """Overwrite the wanted rows of `results`, on the last axis, with `visit` of a few at a time."""
    (order, count), (size, _) = positions(wanted), cloud.block

    def visit_block(block: Array, results: Result) -> Result:
        ranks = block * size + jnp.arange(size, dtype=jnp.int32)
        queries = take(order, jnp.minimum(ranks, len(order) - 1))
        places = jnp.where(ranks < count, queries, len(order))

        def write(old: Array, new: Array) -> Array:
            return old.at[..., places].set(new, mode="drop", wrap_negative_indices=False)

        return jax.tree.map(write, results, visit(queries))  # type: ignore[no-any-return]

    return lockstep.repeat(ceil_div(count, size), visit_block, results)


@jax.named_scope("scanning")
def fill_nearest(
    cloud: Cloud,
    wanted: Bool[Array, " n"],
    nearest: Int[Array, " n"],
    extra_axis: Float[Array, " n"] | None = None,
) -> Int[Array, " n"]:
    """Overwrite `nearest` at the wanted rows with each one's nearest other point."""

    def visit(queries: Array) -> Array:
        return argmin(squared_distances(cloud, queries, extra_axis))

    return for_rows(cloud, wanted, visit, nearest)
