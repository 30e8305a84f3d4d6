"""Exact nearest neighbours by brute force, for a few queries and one cell at a time.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest row.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import lockstep, small_tables
from jelm.core.indexing import ceil_div, cut, take
from jelm.core.neighbours import cells
from jelm.core.neighbours.cells import LANES, Cloud

Result = TypeVar("Result")

MOST_QUERIES = 512
NO_ROW = np.int32(2**31 - 1)


class Nearest(NamedTuple):
    """In each lane, the point nearest to each query, among the cells that were searched."""

    row: Int[Array, "q lanes"]
    distance: Float[Array, "q lanes"]
    runner_up: Float[Array, "q lanes"]  # the distance to the next nearest


class _Search(NamedTuple):
    found: Nearest
    edges: Int[Array, " 3"]  # where the next cell starts, and the ends of those searched
    bounds: Float[Array, "2 q"]  # on the distance to the points past either end
    unfinished: Bool[Array, ""]


def least(values: Array | Sequence[Array]) -> Array:
    """The minimum over a short first axis. Unrolled, it is several times quicker than `min`."""
    # `jnp.minimum` takes more instructions, to pass NaN on.
    return functools.reduce(lambda a, b: lax.select(a < b, a, b), values)


@jax.named_scope("searching")
def search(
    cloud: Cloud, size: Int[Array, ""], queries: Int[Array, " q"], enough: Int[Array, ""]
) -> tuple[Nearest, Float[Array, " q"]]:
    """Search outward from the queries until each has `enough` lanes nearer than any point skipped.

    The cloud has `size` axes, and the queries are points of it in rising order. The second result
    is a bound: no skipped point is nearer.
    """
    far = jnp.full((len(queries), LANES), jnp.inf, cloud.axes.dtype)
    nothing = Nearest(jnp.full(far.shape, NO_ROW), far, far)
    if not cloud.skips:
        return _with_cell(nothing, cloud, size, queries, jnp.int32(0)), far[:, 0]
    last_start = len(cloud.rows) - cloud.cell

    def widen(state: _Search) -> _Search:
        first, low, high = state.edges
        found = _with_cell(state.found, cloud, size, queries, first)
        low, high = jnp.minimum(low, first), jnp.maximum(high, first + cloud.cell)
        bounds = cells.bounds(cloud, queries, low, high)
        inside = (found.distance[None] < bounds[:, :, None]).astype(jnp.int32)
        lanes = functools.reduce(lax.add, jnp.split(inside, 4, axis=2)).sum(axis=2)
        before, after = jnp.any((lanes < enough) & (bounds < jnp.inf), axis=1)
        first = jnp.clip(jnp.where(after, high, low - cloud.cell), 0, last_start)
        return _Search(found, jnp.stack([first, low, high]), bounds, before | after)

    centred = (queries[0] + queries[-1] - cloud.cell + LANES) >> 1
    edges = jnp.full(3, jnp.clip(centred & -LANES, 0, last_start))
    state = _Search(nothing, edges, far[:, :2].T, jnp.array(True))
    state = lax.while_loop(lambda state: lockstep.greatest(state.unfinished), widen, state)
    return state.found, least(state.bounds)


def nearest_row(found: Nearest) -> Int[Array, " q"]:
    distance = _least_of_lanes(found.distance)[:, None]
    return _least_of_lanes(jnp.where(found.distance == distance, found.row, NO_ROW))


def near_rows(found: Nearest, count: int) -> tuple[Array, Array, Array]:
    """`count` near rows of each query, their distances, and the least distance to any other found.

    The best lanes each give their best. That is not quite the nearest `count`, but it is far
    cheaper than `top_k` over all points.
    """
    # With its lane written in the last bits, each value is unique, and a minimum finds both.
    bits = lax.bitcast_convert_type(found.distance.astype(jnp.float32), jnp.int32)
    keys = bits & -LANES | jnp.arange(LANES, dtype=jnp.int32)[None]

    def next_least(last: Array, _: None) -> tuple[Array, Array]:
        key = _least_of_lanes(jnp.where(keys > last[:, None], keys, NO_ROW))
        return key, key

    last, chosen = lax.scan(next_least, jnp.full_like(keys[:, 0], -1), length=count)
    places = LANES * jnp.arange(len(keys), dtype=jnp.int32)[:, None] + (chosen.T & (LANES - 1))
    others = _least_of_lanes(jnp.where(keys > last[:, None], found.distance, found.runner_up))
    return take(found.row.ravel(), places), take(found.distance.ravel(), places), others


def for_points(
    cloud: Cloud,
    wanted: Bool[Array, " n"],
    visit: Callable[[Int[Array, " q"], Result], Result],
    results: Result,
) -> Result:
    """Call `visit(queries, results)` on the points of the wanted rows, a few at a time.

    A point may come twice, and in lockstep so may one that is not wanted.
    """
    # A CPU wants their distances in cache. An accelerator pays the host a visit for each turn.
    size = min(MOST_QUERIES, len(wanted)) if cloud.on_accelerator else 12
    wanted, points = cloud.in_order(wanted), jnp.arange(len(wanted), dtype=jnp.int32)
    # Two products count up with a third of the kernels that `cumsum` takes.
    within = wanted.reshape(-1, LANES).astype(np.float32) @ np.tri(LANES, dtype=np.float32).T
    earlier = np.tri(len(within), k=-1, dtype=np.float32) @ within[:, -1:]
    seen = (earlier + within).ravel().astype(jnp.int32)
    slots = jnp.where(wanted, seen - 1, len(wanted))
    order = points.at[slots].set(points, mode="drop", wrap_negative_indices=False)

    def visit_block(block: Array, results: Result) -> Result:
        ranks = jnp.minimum(block * size + points[:size], jnp.maximum(seen[-1] - 1, 0))
        return visit(take(order, ranks), results)

    return lockstep.repeat(ceil_div(seen[-1], size), visit_block, results)


def _with_cell(found: Nearest, cloud: Cloud, size: Array, queries: Array, first: Array) -> Nearest:
    """Add the cell that starts at `first`. Points that were seen before change nothing."""
    distances = _distances(cloud, size, queries, first)
    rows = cut(cloud.rows, first, cloud.cell).reshape(-1, 1, LANES)

    def least_of(value: Callable[[Array, Array], Array], *others: Array) -> Array:
        """The least `value(distance, row)` of the points found so far and those of the cell."""
        if cloud.on_accelerator:
            tiles = [jax.vmap(value)(distances, rows).min(axis=0)]
        else:
            tiles = list(map(value, distances, rows))
        # With the old values last, XLA would write the result through a mask, which is slow.
        return least([*others, value(found.distance, found.row), *tiles])

    distance = least_of(lambda d, _: d)
    row = least_of(lambda d, r: jnp.where(d == distance, r, NO_ROW))
    runner_up = least_of(lambda d, r: jnp.where(r == row, jnp.inf, d), found.runner_up)
    return Nearest(row, distance, runner_up)


def _distances(
    cloud: Cloud, size: Array, queries: Array, first: Array
) -> Float[Array, "tiles q lanes"]:
    """Squared, to the points of the cell from `first`; ∞ within a query's own group."""
    small = len(cloud.rows) <= small_tables.MOST_ROWS and not cloud.on_accelerator
    # More than 4 axes overflow a CPU's registers, but on a small table each turn costs a copy.
    at_once = cells.SORTED_AXES if cloud.on_accelerator else 8 if small else 4

    def tiled(values: Array) -> Array:
        return values.reshape(-1, 1, LANES)

    def add_axes(turn: Array, total: Array) -> Array:
        slots = turn * at_once + np.arange(at_once, dtype=np.int32)
        own = take(cloud.axes, (slots[None], queries[:, None]))
        if small:
            total = small_tables.gathered(total, turn)
        for offset in range(at_once):  # cut as one slab, XLA does not vectorise them
            corner, shape = (turn * at_once + offset, first), (1, cloud.cell)
            axis = lax.dynamic_slice(cloud.axes, corner, shape, allow_negative_indices=False)
            total += lax.square(tiled(axis) - own[None, :, offset, None])
        return total

    itself = tiled(cut(cloud.group, first, cloud.cell)) == take(cloud.group, queries)[None, :, None]
    total = jnp.where(itself, jnp.inf, tiled(cut(cloud.barrier, first, cloud.cell)))
    return lockstep.repeat(ceil_div(size, at_once), add_axes, total)


def _least_of_lanes(values: Array) -> Array:
    """XLA takes the minimum of 32 numbers in one kernel, and of more in three."""
    return least(jnp.split(values, 4, axis=1)).min(axis=1)
