"""Exact nearest neighbours in a space that gains one axis at a time.

A new axis only lengthens distances. So each row keeps a list of its nearest rows, and a bound: the
nearest row outside the list. While some listed row is still nearer than the bound was, it is the
true nearest neighbour. Only the other rows need a scan.

Rows are ordered by distance and then by index, so a tie with the bound is settled too, and
duplicate rows are not scanned for ever.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import scan
from jelm.core.basis import next_slot
from jelm.core.driver import ceil_div

LIST_LENGTH = 16
UNKNOWN = -1


class Lists(NamedTuple):
    """Each row's nearest rows when it was last scanned. The final entry is the bound."""

    index: Int[Array, "length+1 n"]
    distance: Float[Array, "length+1 n"]  # kept up to date, except the bound's


class Neighbours(NamedTuple):
    cloud: scan.Cloud
    lists: Lists
    stale: Bool[Array, " n"]  # an axis has been added since the row's list was made


def start(x: Float[Array, "n d"], exists: Bool[Array, " n"], capacity: int) -> Neighbours:
    """A space with no axes yet, for points that are functions of the rows of `x`."""
    slots = ceil_div(capacity, scan.AXES_AT_ONCE) * scan.AXES_AT_ONCE
    barrier = jnp.where(_first_two_copies(x, exists), jnp.zeros(len(x), x.dtype), jnp.inf)
    shape = (LIST_LENGTH + 1, len(x))
    nothing_certain = jnp.zeros(shape, x.dtype).at[-1].set(-1)
    return Neighbours(
        cloud=scan.Cloud(jnp.zeros((slots, len(x)), x.dtype), jnp.int32(0), barrier),
        lists=Lists(jnp.zeros(shape, jnp.int32), nothing_certain),
        stale=jnp.zeros(len(x), bool),
    )


def certain(lists: Lists, candidates: Float[Array, "n c"]) -> Int[Array, "n c"]:
    """Each row's nearest neighbour under each candidate axis, or UNKNOWN if it needs a scan."""
    least = jnp.broadcast_to(lists.distance[-1][:, None], candidates.shape)
    bound = nearest = jnp.broadcast_to(lists.index[-1][:, None], candidates.shape)
    # Unrolled, this fuses into one pass that is vectorised over the candidates.
    for entry in range(LIST_LENGTH):
        index = lists.index[entry]
        distance = lists.distance[entry][:, None] + (_take(candidates, index) - candidates) ** 2
        nearer = (distance < least) | ((distance == least) & (index[:, None] < nearest))
        least = jnp.where(nearer, distance, least)
        nearest = jnp.where(nearer, index[:, None], nearest)
    return jnp.where(nearest == bound, UNKNOWN, nearest)


def add_axis(space: Neighbours, axis: Float[Array, " n"], accepted: Bool[Array, ""]) -> Neighbours:
    """Make `axis` part of the space if it is `accepted`."""
    cloud, (index, distance) = space.cloud, space.lists
    axes = cloud.axes.at[next_slot(cloud.size, accepted)].set(axis, mode="drop")
    grows = accepted & (jnp.arange(LIST_LENGTH + 1) < LIST_LENGTH)[:, None]
    distance = jnp.where(grows, distance + (_take(axis, index) - axis[None]) ** 2, distance)
    return Neighbours(
        cloud=cloud._replace(axes=axes, size=cloud.size + accepted.astype(jnp.int32)),
        lists=Lists(index, distance),
        stale=space.stale | accepted,
    )


def refresh(space: Neighbours, wanted: Bool[Array, " n"]) -> Neighbours:
    """Remake the lists of those wanted rows that are stale."""

    def visit(queries: Array, lists: Lists) -> Lists:
        distances = scan.squared_distances(space.cloud, queries)
        distance, index = scan.smallest(distances, LIST_LENGTH + 1)
        return Lists(
            lists.index.at[:, queries].set(index.T), lists.distance.at[:, queries].set(distance.T)
        )

    lists = scan.for_rows(wanted & space.stale, visit, space.lists)
    return Neighbours(space.cloud, lists, space.stale & ~wanted)


def _take(values: Array, index: Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _first_two_copies(x: Float[Array, "n d"], exists: Bool[Array, " n"]) -> Bool[Array, " n"]:
    """Drop the third and later copies of a row: they lose every tie, and would crowd the lists.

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
