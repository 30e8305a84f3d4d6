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

from jelm.core import scan, window
from jelm.core.basis import next_slot
from jelm.core.driver import ceil_div
from jelm.core.scan import UNKNOWN

LIST_LENGTH = 12
_WORN = 8  # a list this many times nearer than its bound is as good as new


class Lists(NamedTuple):
    """Rows that were near each row when its list was made."""

    rows: Int[Array, "length n"]
    distance: Float[Array, "length n"]  # kept up to date
    bound: Float[Array, " n"]  # no row outside the list is nearer


class Neighbours(NamedTuple):
    cloud: scan.Cloud
    lists: Lists
    worn: Bool[Array, " n"]  # new axes have brought the row's list close to its bound
    stalled: Bool[Array, ""]  # the last candidate was rejected


def start(x: Float[Array, "n d"], exists: Bool[Array, " n"], capacity: int) -> Neighbours:
    """A space with no axes yet, for points that are functions of the rows of `x`."""
    slots = ceil_div(capacity, scan.AXES_AT_ONCE) * scan.AXES_AT_ONCE
    zeros, shape = jnp.zeros(len(x), x.dtype), (LIST_LENGTH, len(x))
    barrier = jnp.where(_first_two_copies(x, exists), zeros, jnp.inf)
    return Neighbours(
        cloud=scan.Cloud(jnp.zeros((slots, len(x)), x.dtype), jnp.int32(0), barrier),
        lists=Lists(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, x.dtype), bound=zeros),
        worn=jnp.zeros(len(x), bool),
        stalled=jnp.array(False),
    )


@jax.named_scope("checking_lists")
def certain(lists: Lists, candidates: Float[Array, "n c"]) -> Int[Array, "n c"]:
    """Each row's nearest neighbour under each candidate axis, or UNKNOWN if it needs a scan."""
    least = jnp.broadcast_to(lists.bound[:, None], candidates.shape)
    nearest = jnp.full(candidates.shape, UNKNOWN, jnp.int32)  # below any index: it wins a tie
    # Unrolled, this fuses into one pass that is vectorised over the candidates.
    for rows, known in zip(lists.rows, lists.distance, strict=True):
        distance = known[:, None] + (scan.take(candidates, rows) - candidates) ** 2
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
        rows, distance, bound = scan.near_rows(scan.squared_distances(cloud, queries), LIST_LENGTH)
        fresh = Lists(rows.T, distance.T, bound)
        found = _certain_of_one(fresh, axis, scan.take(axis, queries))
        return jax.tree.map(lambda old, new: old.at[..., queries].set(new), carry, (fresh, found))

    # Among the first few axes a new list is soon useless, unless growth has stalled there.
    remade = wanted & (nearest == UNKNOWN) & space.worn & (space.stalled | ~few_axes)
    lists, nearest = scan.for_rows(remade, remake, (space.lists, nearest))
    if len(axis) >= window.MIN_ROWS:
        worthwhile = few_axes & (8 * jnp.sum(wanted & (nearest == UNKNOWN)) > len(axis))
        by_sorting = lax.cond(worthwhile, window.nearest, lambda *_: nearest, cloud, axis)
        nearest = jnp.maximum(nearest, by_sorting)
    nearest = scan.fill_nearest(cloud, wanted & (nearest == UNKNOWN), nearest, axis)
    return nearest, space._replace(lists=lists, worn=space.worn & ~remade)


def settle(space: Neighbours, axis: Float[Array, " n"], accepted: Bool[Array, ""]) -> Neighbours:
    """Make `axis` part of the space if it is `accepted`."""
    cloud, lists = space.cloud, space.lists

    def lengthen() -> tuple[Array, Array]:
        distance = lists.distance + (scan.take(axis, lists.rows) - axis[None]) ** 2
        return distance, _WORN * functools.reduce(jnp.minimum, distance) >= lists.bound

    distance, worn = lax.cond(accepted, lengthen, lambda: (lists.distance, space.worn))
    cloud = cloud._replace(
        axes=cloud.axes.at[next_slot(cloud.size, accepted)].set(axis, mode="drop"),
        size=cloud.size + accepted.astype(jnp.int32),
    )
    return Neighbours(cloud, lists._replace(distance=distance), worn, stalled=~accepted)


def _certain_of_one(lists: Lists, axis: Float[Array, " n"], own: Float[Array, " q"]) -> Array:
    """`certain` for a single candidate, where there is nothing to gain by unrolling."""
    distance = lists.distance + (scan.take(axis, lists.rows) - own[None]) ** 2
    least = distance.min(axis=0)
    nearest = jnp.where(distance == least[None], lists.rows, len(axis)).min(axis=0)
    return jnp.where(least < lists.bound, nearest, UNKNOWN)


def _first_two_copies(x: Float[Array, "n d"], exists: Bool[Array, " n"]) -> Bool[Array, " n"]:
    """Drop the third and later copies of a row: they lose every tie.

    Left in, they would fill the lists and tie with the bound, so that no list was ever certain.
    Copies meet in a hash table. A collision only leaves some of them in.
    """
    rows = jnp.arange(len(x), dtype=jnp.int32)
    bits = lax.bitcast_convert_type(x.astype(jnp.float32), jnp.uint32)
    odd = 2 * jnp.arange(x.shape[1], dtype=jnp.uint32)[None] + 1
    mixed = (bits ^ (bits >> 15)) * odd * jnp.uint32(0x9E3779B1)
    buckets = 16 * len(x) + 1
    bucket = (jnp.sum(mixed ^ (mixed >> 13), axis=1, dtype=jnp.uint32) % buckets).astype(jnp.int32)

    def earliest(among: Array) -> Array:
        table = jnp.full(buckets, len(x), jnp.int32)
        return table.at[bucket].min(jnp.where(among, rows, len(x)))[bucket]

    first = earliest(exists)
    later_copy = exists & (rows > first) & jnp.all(x == x[first], axis=1)
    return exists & ~(later_copy & (rows > earliest(later_copy)))
