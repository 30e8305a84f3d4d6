"""Exact nearest neighbours in a space that gains one axis at a time.

A new axis only lengthens distances. So each row keeps a list of near rows, and a bound: the least
distance to any row outside the list. While some listed row is still nearer than the bound was, the
nearest of them is the true nearest neighbour. Only the other rows need a search.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import lockstep
from jelm.core.indexing import round_up, take, write_if
from jelm.core.neighbours import brute_force, window
from jelm.core.neighbours.brute_force import UNKNOWN, Cloud

LIST_LENGTH = 12
_REBUILD_RATIO = 8  # a list this many times nearer than its bound gains nothing by rebuilding

# What each query adds to the Delta Test if each of the given rows is its nearest; never negative.
Terms: TypeAlias = Callable[[Int[Array, " q"], Int[Array, "length q"]], Float[Array, "length q"]]


class Lists(NamedTuple):
    """Rows that were near each row when its list was made."""

    rows: Int[Array, "length n"]
    distance: Float[Array, "length n"]  # kept up to date
    term: Float[Array, "length n"]
    bound: Float[Array, " n"]  # no row outside the list is nearer


class Neighbours(NamedTuple):
    cloud: Cloud
    lists: Lists
    near_bound: Bool[Array, " n"]  # new axes have brought the row's list close to its bound
    stalled: Bool[Array, ""]  # the last candidate was rejected


def start(
    barrier: Float[Array, " n"], group: Int[Array, " n"], capacity: int, on_accelerator: bool
) -> Neighbours:
    """A space with no axes yet."""
    axes = jnp.zeros((round_up(capacity, brute_force.AXIS_MULTIPLE), len(group)), barrier.dtype)
    zeros = jnp.zeros((LIST_LENGTH, len(group)), barrier.dtype)
    return Neighbours(
        cloud=Cloud(axes, jnp.int32(0), barrier, group, on_accelerator),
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
    least = functools.reduce(lax.min, distances)
    terms = [
        jnp.where(distance == least, term[:, None], jnp.inf)
        for distance, term in zip(distances, lists.term, strict=True)
    ]
    return jnp.where(least < lists.bound[:, None], functools.reduce(lax.min, terms), 0)


def search(
    space: Neighbours, axis: Float[Array, " n"], wanted: Bool[Array, " n"], terms: Terms
) -> tuple[Int[Array, " n"], Neighbours]:
    """The wanted rows' nearest neighbours under one candidate axis, by the cheapest sure way.

    A list that fails and is near its bound is rebuilt, in the space that is returned.
    """
    cloud, nearest = space.cloud, _listed_nearest(space.lists, axis, axis)
    few_axes = cloud.size <= window.MAX_AXES

    @jax.named_scope("remaking_lists")
    def remake(queries: Array) -> tuple[Lists, Array]:
        distances = brute_force.squared_distances(cloud, queries)
        rows, distance, bound = brute_force.near_rows(distances, LIST_LENGTH)
        fresh = Lists(rows, distance, terms(queries, rows), bound)
        return fresh, _listed_nearest(fresh, axis, take(axis, queries))

    # Among the first few axes a new list is soon useless, unless growth has stalled there.
    remade = wanted & (nearest == UNKNOWN) & space.near_bound & (space.stalled | ~few_axes)
    lists, nearest = brute_force.for_rows(cloud, remade, remake, (space.lists, nearest))
    if len(axis) >= window.MIN_ROWS and not cloud.on_accelerator:
        worthwhile = few_axes & (8 * jnp.sum(wanted & (nearest == UNKNOWN)) > len(axis))
        found = lax.cond(
            lockstep.greatest(worthwhile), window.nearest, lambda *_: nearest, cloud, axis
        )
        nearest = jnp.where(worthwhile & (nearest == UNKNOWN), found, nearest)
    nearest = brute_force.fill_nearest(cloud, wanted & (nearest == UNKNOWN), nearest, axis)
    return nearest, space._replace(lists=lists, near_bound=space.near_bound & ~remade)


def commit(space: Neighbours, axis: Float[Array, " n"], accepted: Bool[Array, ""]) -> Neighbours:
    """Make `axis` part of the space if it is `accepted`."""
    cloud, lists = space.cloud, space.lists

    def lengthen() -> tuple[Array, Array]:
        distance = lists.distance + (take(axis, lists.rows) - axis[None]) ** 2
        return distance, _REBUILD_RATIO * functools.reduce(jnp.minimum, distance) >= lists.bound

    distance, near_bound = lax.cond(accepted, lengthen, lambda: (lists.distance, space.near_bound))
    cloud = replace(
        cloud,
        axes=write_if(accepted, cloud.axes, cloud.size, axis),
        size=cloud.size + accepted.astype(jnp.int32),
    )
    return Neighbours(cloud, lists._replace(distance=distance), near_bound, stalled=~accepted)


def _listed_nearest(lists: Lists, axis: Float[Array, " n"], own: Float[Array, " q"]) -> Array:
    """Each row's nearest neighbour under a candidate axis, or UNKNOWN if it needs a search."""
    distance = lists.distance + (take(axis, lists.rows) - own[None]) ** 2
    least = distance.min(axis=0)
    nearest = jnp.where(distance == least[None], lists.rows, len(axis)).min(axis=0)
    return jnp.where(least < lists.bound, nearest, UNKNOWN)
