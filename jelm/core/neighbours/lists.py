"""Exact nearest neighbours in a space that gains one axis at a time.

A new axis only lengthens distances. So each row keeps a list of near rows, and a bound: the least
distance to any row outside the list. While some listed row is still nearer than the bound was, the
nearest of them is the true nearest neighbour. Only the other rows need a search.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import round_up, take, write_if
from jelm.core.neighbours import brute_force, window
from jelm.core.neighbours.brute_force import UNKNOWN

LIST_LENGTH = 12
_WORN = 8  # a list this many times nearer than its bound is as good as new


class Lists(NamedTuple):
    """Rows that were near each row when its list was made."""

    rows: Int[Array, "length n"]
    distance: Float[Array, "length n"]  # kept up to date
    bound: Float[Array, " n"]  # no row outside the list is nearer


class Neighbours(NamedTuple):
    cloud: brute_force.Cloud
    lists: Lists
    worn: Bool[Array, " n"]  # new axes have brought the row's list close to its bound
    stalled: Bool[Array, ""]  # the last candidate was rejected


def start(barrier: Float[Array, " n"], group: Int[Array, " n"], capacity: int) -> Neighbours:
    """A space with no axes yet."""
    slots, x = round_up(capacity, brute_force.AXES_AT_ONCE), barrier
    zeros, shape = jnp.zeros(len(x), x.dtype), (LIST_LENGTH, len(x))
    return Neighbours(
        cloud=brute_force.Cloud(jnp.zeros((slots, len(x)), x.dtype), jnp.int32(0), barrier, group),
        lists=Lists(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, x.dtype), bound=zeros),
        worn=jnp.zeros(len(x), bool),
        stalled=jnp.array(False),
    )


@jax.named_scope("checking_lists")
def certain(lists: Lists, candidates: Float[Array, "n c"]) -> Int[Array, "n c"]:
    """Each row's nearest neighbour under each candidate axis, or UNKNOWN if it needs a search."""
    least = jnp.broadcast_to(lists.bound[:, None], candidates.shape)
    nearest = jnp.full(candidates.shape, UNKNOWN, jnp.int32)  # below any index: it wins a tie
    # Unrolled, this fuses into one pass that is vectorised over the candidates.
    for rows, known in zip(lists.rows, lists.distance, strict=True):
        distance = known[:, None] + (take(candidates, rows) - candidates) ** 2
        nearer = (distance < least) | ((distance == least) & (rows[:, None] < nearest))
        least = jnp.where(nearer, distance, least)
        nearest = jnp.where(nearer, rows[:, None], nearest)
    return nearest


def search(
    space: Neighbours, axis: Float[Array, " n"], wanted: Bool[Array, " n"]
) -> tuple[Int[Array, " n"], Neighbours]:
    """The wanted rows' nearest neighbours under one candidate axis, by the cheapest sure way.

    The space comes back with the worn lists that failed made anew.
    """
    cloud, nearest = space.cloud, _certain_of_one(space.lists, axis, axis)
    few_axes = cloud.size <= window.MAX_AXES

    @jax.named_scope("remaking_lists")
    def remake(queries: Array, carry: tuple[Lists, Array]) -> Any:
        rows, distance, bound = brute_force.near_rows(
            brute_force.squared_distances(cloud, queries), LIST_LENGTH
        )
        fresh = Lists(rows.T, distance.T, bound)
        found = _certain_of_one(fresh, axis, take(axis, queries))
        return jax.tree.map(lambda old, new: old.at[..., queries].set(new), carry, (fresh, found))

    # Among the first few axes a new list is soon useless, unless growth has stalled there.
    remade = wanted & (nearest == UNKNOWN) & space.worn & (space.stalled | ~few_axes)
    lists, nearest = brute_force.for_rows(remade, remake, (space.lists, nearest))
    if len(axis) >= window.MIN_ROWS:
        worthwhile = few_axes & (8 * jnp.sum(wanted & (nearest == UNKNOWN)) > len(axis))
        by_sorting = lax.cond(worthwhile, window.nearest, lambda *_: nearest, cloud, axis)
        nearest = jnp.maximum(nearest, by_sorting)
    nearest = brute_force.fill_nearest(cloud, wanted & (nearest == UNKNOWN), nearest, axis)
    return nearest, space._replace(lists=lists, worn=space.worn & ~remade)


def commit(space: Neighbours, axis: Float[Array, " n"], accepted: Bool[Array, ""]) -> Neighbours:
    """Make `axis` part of the space if it is `accepted`."""
    cloud, lists = space.cloud, space.lists

    def lengthen() -> tuple[Array, Array]:
        distance = lists.distance + (take(axis, lists.rows) - axis[None]) ** 2
        return distance, _WORN * functools.reduce(jnp.minimum, distance) >= lists.bound

    distance, worn = lax.cond(accepted, lengthen, lambda: (lists.distance, space.worn))
    cloud = cloud._replace(
        axes=write_if(accepted, cloud.axes, cloud.size, axis),
        size=cloud.size + accepted.astype(jnp.int32),
    )
    return Neighbours(cloud, lists._replace(distance=distance), worn, stalled=~accepted)


def _certain_of_one(lists: Lists, axis: Float[Array, " n"], own: Float[Array, " q"]) -> Array:
    """`certain` for a single candidate, where there is nothing to gain by unrolling."""
    distance = lists.distance + (take(axis, lists.rows) - own[None]) ** 2
    least = distance.min(axis=0)
    nearest = jnp.where(distance == least[None], lists.rows, len(axis)).min(axis=0)
    return jnp.where(least < lists.bound, nearest, UNKNOWN)
