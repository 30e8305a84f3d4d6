"""Exact nearest neighbours by brute force, a few rows at a time.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest index.
"""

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
_MIN_GROUPS = 96  # with fewer, two near rows would often share a group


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
        return wide if self.on_accelerator else (16, 4)


def squared_distances(
    cloud: Cloud, queries: Int[Array, " q"], extra_axis: Float[Array, " n"] | None = None
) -> Float[Array, "q n"]:
    """From each query to every other point; ∞ within its own group."""
    _, at_once = cloud.block

    def add_axes(first: Array | int, total: Array) -> Array:
        own = take(cloud.axes, (first + np.arange(at_once, dtype=np.int32)[None], queries[:, None]))
        for offset in range(at_once):  # cut as one slab, XLA does not vectorise them
            total += lax.square(cut(cloud.axes, first + offset, 1) - own[:, offset, None])
        return total

    itself = cloud.group[None] == take(cloud.group, queries)[:, None]
    total = jnp.where(itself, jnp.inf, cloud.barrier[None])
    if extra_axis is not None:
        total += lax.square(extra_axis[None] - take(extra_axis, queries)[:, None])
    return lockstep.repeat(
        ceil_div(cloud.size, at_once) - 1,
        lambda turn, total: add_axes((turn + 1) * at_once, total),
        add_axes(0, total),
    )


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
