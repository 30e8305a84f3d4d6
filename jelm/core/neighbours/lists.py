"""Exact nearest neighbours in a space that gains one axis at a time.

A new axis only lengthens distances. So each row keeps a list of near rows, and a bound: the least
distance to any row outside the list. While some listed row is still nearer than the bound was, the
nearest of them is the true nearest neighbour. Only the other rows need a search.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import take
from jelm.core.neighbours import brute_force
from jelm.core.neighbours.brute_force import SORTED_AXES, Cloud, least

UNKNOWN = -1  # in place of a neighbour
LIST_LENGTH = 12
_SURE_LENGTH = 8  # a search for a list goes on until it is sure of this many rows
_FEW_AXES = 4  # among which one more reshuffles every neighbour
_REBUILD_RATIO = 8  # a list this many times nearer than its bound gains nothing by rebuilding

# What each query adds to the Delta Test if each of the given rows is its nearest; never negative.
Terms: TypeAlias = Callable[[Int[Array, "q 1"], Int[Array, "q length"]], Float[Array, "q length"]]
# The rows whose neighbours are still wanted, given those that are known.
Wanted: TypeAlias = Callable[[Int[Array, " n"]], Bool[Array, " n"]]


class Lists(NamedTuple):
    """Rows that were near each row when its list was made."""

    rows: Int[Array, "length n"]
    distance: Float[Array, "length n"]  # kept up to date
    term: Float[Array, "length n"]
    bound: Float[Array, " n"]  # no row outside the list is nearer


_Known: TypeAlias = tuple[Int[Array, " n"], Lists]  # each row's nearest, and its list


class Neighbours(NamedTuple):
    cloud: Cloud
    size: Int[Array, ""]  # accepted axes; the cloud's next one is the last candidate
    lists: Lists
    near_bound: Bool[Array, " n"]  # new axes have brought the row's list close to its bound
    stalled: Bool[Array, ""]  # the last candidate was rejected


def start(
    barrier: Float[Array, " n"], group: Int[Array, " n"], capacity: int, on_accelerator: bool
) -> Neighbours:
    """A space with no axes yet."""
    zeros = jnp.zeros((LIST_LENGTH, len(group)), barrier.dtype)
    return Neighbours(
        cloud=brute_force.empty_cloud(barrier, group, capacity, on_accelerator),
        size=jnp.int32(0),
        lists=Lists(jnp.zeros(zeros.shape, jnp.int32), zeros, zeros, jnp.zeros_like(barrier)),
        near_bound=jnp.zeros(len(group), bool),
        stalled=jnp.array(False),
    )


@jax.named_scope("checking_lists")
def least_terms(lists: Lists, candidates: Float[Array, "n c"]) -> Float[Array, "n c"]:
    """Under each candidate axis, each row's term if its list settles it, or a lower bound."""
    # Unrolled, this fuses into one pass that is vectorised over the candidates.
    distances = [
        known[:, None] + lax.square(take(candidates, rows) - candidates)
        for rows, known in zip(lists.rows, lists.distance, strict=True)
    ]
    nearest = least(distances)
    terms = [
        jnp.where(distance == nearest, term[:, None], jnp.inf)
        for distance, term in zip(distances, lists.term, strict=True)
    ]
    return jnp.where(nearest < lists.bound[:, None], least(terms), 0)


def search(
    space: Neighbours, axis: Float[Array, " n"], wanted: Wanted, terms: Terms
) -> tuple[Int[Array, " n"], Neighbours]:
    """The wanted rows' nearest neighbours under one candidate axis. Other rows may stay UNKNOWN.

    A first pass rebuilds the lists that fail and are near their bounds. A second scans for the rows
    that are still unknown, with the candidate. They share a loop so that both compile as one.
    """
    # Among the first few axes a new list is soon useless, unless growth has stalled there.
    may_remake = space.stalled | (space.size > _FEW_AXES)
    doubled = ~space.stalled & (lax.population_count(space.size) == 1)

    def one_pass(index: Array, carry: tuple[Array, Neighbours]) -> tuple[Array, Neighbours]:
        (_, space), scanning = carry, index == 1
        cloud = brute_force.with_axis(space.cloud, space.size, jnp.where(scanning, axis, 0))
        # An order may rest on the candidate only while there is no other axis, and never for long.
        is_due = doubled & ~scanning & (space.size <= SORTED_AXES)
        cloud = brute_force.sort_if((space.size == 0) | is_due, cloud)
        nearest = _listed_nearest(space.lists, axis)
        unknown = wanted(nearest) & (nearest == UNKNOWN)
        unknown &= scanning | (space.near_bound & may_remake)
        visit = partial(_search_block, cloud, space.size, index, terms)
        nearest, lists = brute_force.for_points(cloud, unknown, visit, (nearest, space.lists))
        near_bound = space.near_bound & (scanning | ~unknown)
        return nearest, space._replace(cloud=cloud, lists=lists, near_bound=near_bound)

    return lax.fori_loop(jnp.int32(0), jnp.int32(2), one_pass, (space.cloud.rows, space))  # type: ignore[no-any-return]


def commit(space: Neighbours, axis: Float[Array, " n"], accepted: Bool[Array, ""]) -> Neighbours:
    """Keep `axis`, the candidate that was last searched under, if it is `accepted`."""
    lists = space.lists

    def lengthen() -> tuple[Array, Array]:
        distance = lists.distance + (take(axis, lists.rows) - axis[None]) ** 2
        return distance, _REBUILD_RATIO * least(distance) >= lists.bound

    distance, near_bound = lax.cond(accepted, lengthen, lambda: (lists.distance, space.near_bound))
    size, lists = space.size + accepted.astype(jnp.int32), lists._replace(distance=distance)
    return Neighbours(space.cloud, size, lists, near_bound, stalled=~accepted)


def _listed_nearest(lists: Lists, axis: Float[Array, " n"]) -> Int[Array, " n"]:
    """Each row's nearest neighbour under a candidate axis, or UNKNOWN if it needs a search."""
    distances = lists.distance + (take(axis, lists.rows) - axis[None]) ** 2
    distance = least(distances)
    nearest = least(jnp.where(distances == distance[None], lists.rows, brute_force.NO_ROW))
    return jnp.where(distance < lists.bound, nearest, UNKNOWN)


def _search_block(
    cloud: Cloud, size: Array, scanning: Int[Array, ""], terms: Terms, queries: Array, known: _Known
) -> _Known:
    """Overwrite the queries' `nearest` if `scanning` is 1, and their `lists` if it is 0."""
    (nearest, lists), enough = known, jnp.where(scanning == 1, 1, _SURE_LENGTH)
    found, skipped = brute_force.search(cloud, size + scanning, queries, enough)
    own = take(cloud.rows, queries) if cloud.skips else queries
    nowhere = jnp.full_like(own, len(nearest))

    # Each branch says where its results go, because a branch that wrote them would copy the lists.
    @jax.named_scope("choosing_lists")
    def remake() -> tuple[Array, Array, Array, Lists]:
        rows, distance, others = brute_force.near_rows(found, LIST_LENGTH)
        fresh = Lists(rows, distance, terms(own[:, None], rows), jnp.minimum(others, skipped))
        return nowhere, own, own, fresh

    def scan() -> tuple[Array, Array, Array, Lists]:
        unused = jax.tree.map(lambda part: jnp.zeros_like(part.T[: len(own)]), lists)
        return own, brute_force.nearest_row(found), nowhere, unused

    def write(places: Array, old: Array, new: Array) -> Array:
        return old.at[..., places].set(new.T, mode="drop", wrap_negative_indices=False)

    scanned, rows, remade, fresh = lax.switch(scanning, [remake, scan])
    return write(scanned, nearest, rows), jax.tree.map(lambda *a: write(remade, *a), lists, fresh)
