"""Exact nearest neighbours by brute force, a few rows at a time.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest index.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import ceil_div, positions, take

Carry = TypeVar("Carry")

AXES_AT_ONCE = 4
ROW_MULTIPLE = 64
UNKNOWN = -1  # in place of a neighbour
_QUERIES = 16  # their distances to 8,192 rows stay in cache
_MIN_GROUPS = 144  # with fewer, two near rows would often share a group


class Cloud(NamedTuple):
    """Points stored an axis to a row. Unused axes are zero."""

    axes: Float[Array, "slots n"]  # slots divide by AXES_AT_ONCE, and n by ROW_MULTIPLE
    size: Int[Array, ""]  # axes in use
    barrier: Float[Array, " n"]  # ∞ for a point that is nobody's neighbour, otherwise 0
    group: Int[Array, " n"]  # points of one group are not neighbours


def squared_distances(
    cloud: Cloud, queries: Int[Array, " q"], extra_axis: Float[Array, " n"] | None = None
) -> Float[Array, "q n"]:
    """From each query to every other point; ∞ within its own group."""

    def along(axis: Array) -> Array:
        return (axis[None] - take(axis, queries)[:, None]) ** 2

    def add_axes(step: Array | int, total: Array) -> Array:
        for offset in range(AXES_AT_ONCE):  # cut as one slab, XLA does not vectorise them
            total += along(cloud.axes[step * AXES_AT_ONCE + offset])
        return total

    itself = cloud.group[None] == take(cloud.group, queries)[:, None]
    total = jnp.where(itself, jnp.inf, cloud.barrier[None])
    if extra_axis is not None:
        total += along(extra_axis)
    steps = ceil_div(cloud.size, AXES_AT_ONCE)
    distances: Array = lax.fori_loop(jnp.int32(1), steps, add_axes, add_axes(0, total))
    return distances


def argmin(distances: Float[Array, "q n"]) -> Int[Array, " q"]:
    """XLA's minimum is many times quicker than its arg-min, so first find the right group."""
    groups = distances.reshape(len(distances), -1, ROW_MULTIPLE)
    group = _first_least(groups.min(axis=2))
    return group * ROW_MULTIPLE + _first_least(take(groups, (jnp.arange(len(groups)), group)))


def near_rows(distances: Float[Array, "q n"], count: int) -> tuple[Array, Array, Array]:
    """`count` near columns of each row, their distances, and the least distance to any other.

    The columns are dealt into groups, and the best groups each give their best. That is not quite
    the nearest `count`, but it is far cheaper than `top_k` over all of them.
    """
    depth = 1
    while depth < ROW_MULTIPLE and 2 * depth * _MIN_GROUPS <= distances.shape[1]:
        depth *= 2
    dealt = distances.reshape(len(distances), depth, -1)
    negated, groups = lax.top_k(-dealt.min(axis=1), count)  # slicing this turns it into a sort
    least = -negated
    members = jnp.take_along_axis(dealt, groups[:, None], axis=2, mode="promise_in_bounds")
    places = jnp.arange(depth, dtype=jnp.int32)[None, :, None]
    place = jnp.where(members == least[:, None], places, depth).min(axis=1)
    others = jnp.where(places == place[:, None], jnp.inf, members).min(axis=(1, 2))
    return place * dealt.shape[2] + groups, least, jnp.minimum(others, least.max(axis=1))


def _first_least(values: Float[Array, "q m"]) -> Int[Array, " q"]:
    return lax.top_k(-values, 1)[1].ravel()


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


@jax.named_scope("scanning")
def fill_nearest(
    cloud: Cloud,
    wanted: Bool[Array, " n"],
    nearest: Int[Array, " n"],
    extra_axis: Float[Array, " n"] | None = None,
) -> Int[Array, " n"]:
    """Overwrite `nearest` at the wanted rows with each one's nearest other point."""

    def visit(queries: Array, nearest: Array) -> Array:
        return nearest.at[queries].set(argmin(squared_distances(cloud, queries, extra_axis)))

    return for_rows(wanted, visit, nearest)
