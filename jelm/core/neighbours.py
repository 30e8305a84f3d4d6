"""Exact nearest neighbours in a space that gains one axis at a time.

A new axis only lengthens distances. So each row keeps a list of near rows, and a bound: the least
distance to any row outside the list. While some listed row is still nearer than the bound was, the
nearest of them is the true nearest neighbour. Only the other rows need a search.

A search takes a few queries and one cell at a time. Points are kept in order along the direction in
which they spread most, and a cell is a run of points in that order. Two points are at least as far
apart as they are along any one direction, so no point past a cell's end is nearer to a query than
that end is, and far cells are skipped. An order made with fewer axes still gives true bounds.

Distances are sums of squared differences. The quicker ‖a‖² + ‖b‖² − 2ab cancels in float32 and
picks wrong neighbours. Ties go to the lowest row.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import lockstep
from jelm.core.indexing import ceil_div, cut, paste, round_up, take
from jelm.core.settings import pytree, static

UNKNOWN = -1  # in place of a neighbour
LIST_LENGTH = 12
_SURE_LENGTH = 8  # a search for a list goes on until it is sure of this many rows
_FEW_AXES = 4  # among which one more reshuffles every neighbour
_REBUILD_RATIO = 8  # a list this many times nearer than its bound gains nothing by rebuilding

# What each query adds to the Delta Test if each of the given rows is its nearest; never negative.
Terms: TypeAlias = Callable[[Int[Array, "q 1"], Int[Array, "q length"]], Float[Array, "q length"]]
# The rows whose neighbours are still wanted, given those that are known.
Wanted: TypeAlias = Callable[[Int[Array, " n"]], Bool[Array, " n"]]

LANES = 128  # point i is in lane i mod LANES; the number of points divides by this
_CELL = 6 * LANES  # points
SORTED_AXES = 16  # more axes than these seldom turn the direction
_FEW_POINTS = 1024  # up to which one cell holds them all
_LEVELS = 2**16  # of a position, which shares a 32-bit sort key with an index
MOST_QUERIES = 512
FEW_ROWS = 512  # up to which the growth loop is not vectorised, and so compiles in half the time
NO_ROW = np.int32(2**31 - 1)


@pytree
class Cloud:
    """Points stored an axis to a row. Unused axes are zero."""

    axes: Float[Array, "slots n"]
    rows: Int[Array, " n"]  # which row of the table each point is
    barrier: Float[Array, " n"]  # ∞ for a point that is nobody's neighbour, otherwise 0
    group: Int[Array, " n"]  # points of one group are not neighbours
    position: Float[Array, " n"]  # along the direction, rounded down to a multiple of the step
    step: Float[Array, ""]
    on_accelerator: bool = static()

    @property
    def cell(self) -> int:
        """The points in a cell. An accelerator takes them all sooner than it turns a loop."""
        points = len(self.rows)
        return points if self.on_accelerator or points <= _FEW_POINTS else _CELL

    @property
    def skips(self) -> bool:
        return self.cell < len(self.rows)

    def in_order(self, values: Array) -> Array:
        """A value for each point, from one for each row."""
        return take(values, self.rows) if self.skips else values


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
    """A space with no axes yet, and room for one more than `capacity`."""
    axes = jnp.zeros((round_up(capacity + 1, SORTED_AXES), len(group)), barrier.dtype)
    rows, position = jnp.arange(len(group), dtype=jnp.int32), jnp.zeros_like(barrier)
    zeros = jnp.zeros((LIST_LENGTH, len(group)), barrier.dtype)
    cloud = Cloud(axes, rows, barrier, group, position, position[0], on_accelerator)
    lists = Lists(jnp.zeros(zeros.shape, jnp.int32), zeros, zeros, jnp.zeros_like(barrier))
    return Neighbours(cloud, jnp.int32(0), lists, jnp.zeros(len(group), bool), jnp.array(False))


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
        cloud = with_axis(space.cloud, space.size, jnp.where(scanning, axis, 0))
        # An order may rest on the candidate only while there is no other axis, and never for long.
        is_due = doubled & ~scanning & (space.size <= SORTED_AXES)
        cloud = sort_if((space.size == 0) | is_due, cloud)
        nearest = _listed_nearest(space.lists, axis)
        unknown = wanted(nearest) & (nearest == UNKNOWN)
        unknown &= scanning | (space.near_bound & may_remake)
        visit = functools.partial(_search_block, cloud, space.size, index, terms)
        nearest, lists = for_points(cloud, unknown, visit, (nearest, space.lists))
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
    nearest = least(jnp.where(distances == distance[None], lists.rows, NO_ROW))
    return jnp.where(distance < lists.bound, nearest, UNKNOWN)


def _search_block(
    cloud: Cloud, size: Array, scanning: Int[Array, ""], terms: Terms, queries: Array, known: _Known
) -> _Known:
    """Overwrite the queries' `nearest` if `scanning` is 1, and their `lists` if it is 0."""
    (nearest, lists), enough = known, jnp.where(scanning == 1, 1, _SURE_LENGTH)
    found, skipped = search_cells(cloud, size + scanning, queries, enough)
    own = take(cloud.rows, queries) if cloud.skips else queries
    nowhere = jnp.full_like(own, len(nearest))

    # Each branch says where its results go, because a branch that wrote them would copy the lists.
    @jax.named_scope("choosing_lists")
    def remake() -> tuple[Array, Array, Array, Lists]:
        rows, distance, others = near_rows(found, LIST_LENGTH)
        fresh = Lists(rows, distance, terms(own[:, None], rows), jnp.minimum(others, skipped))
        return nowhere, own, own, fresh

    def scan() -> tuple[Array, Array, Array, Lists]:
        unused = jax.tree.map(lambda part: jnp.zeros_like(part.T[: len(own)]), lists)
        distance = _least_of_lanes(found.distance)[:, None]
        rows = _least_of_lanes(jnp.where(found.distance == distance, found.row, NO_ROW))
        return own, rows, nowhere, unused

    def write(places: Array, old: Array, new: Array) -> Array:
        return old.at[..., places].set(new.T, mode="drop", wrap_negative_indices=False)

    scanned, rows, remade, fresh = lax.switch(scanning, [remake, scan])
    return write(scanned, nearest, rows), jax.tree.map(lambda *a: write(remade, *a), lists, fresh)


def with_axis(cloud: Cloud, slot: Int[Array, ""], axis: Float[Array, " n"]) -> Cloud:
    """Write an axis, which has a value for each row."""
    return replace(cloud, axes=paste(cloud.axes, slot, cloud.in_order(axis)[None]))


def _bounds(cloud: Cloud, queries: Array, low: Array, high: Array) -> Float[Array, "2 q"]:
    """The least squared distance from each query to any point before `low`, and from `high` on."""
    own, last = take(cloud.position, queries), len(cloud.rows) - 1
    before = jnp.where(low > 0, own - take(cloud.position, jnp.maximum(low - 1, 0)), jnp.inf)
    after = jnp.where(high <= last, take(cloud.position, jnp.minimum(high, last)) - own, jnp.inf)
    # One step for rounding the positions down, and two for the arithmetic.
    return lax.square(jnp.maximum(jnp.stack([before, after]) - 3 * cloud.step, 0))


@jax.named_scope("sorting")
def sort_if(wanted: Bool[Array, ""], cloud: Cloud) -> Cloud:
    """Put the points in order anew. The cloud has at most SORTED_AXES axes in use."""
    if not cloud.skips:
        return cloud

    def sort(_: Array, cloud: Cloud) -> Cloud:
        axes, places = cloud.axes[:SORTED_AXES], jnp.arange(len(cloud.rows), dtype=jnp.uint32)
        level, step = _levels(axes)
        keys = lax.sort(jnp.where(wanted, level, 0) * _LEVELS + places, is_stable=False)
        order = (keys % _LEVELS).astype(jnp.int32)
        axes = paste(cloud.axes, 0, take(axes, (slice(None), order)))
        rows, barrier, group = (take(a, order) for a in (cloud.rows, cloud.barrier, cloud.group))
        position = jnp.where(wanted, (keys // _LEVELS).astype(step.dtype) * step, cloud.position)
        step = jnp.where(wanted, step, cloud.step)
        return Cloud(axes, rows, barrier, group, position, step, cloud.on_accelerator)

    # Unlike `cond`, a loop of one turn or none does not copy the axes.
    return lockstep.repeat(wanted.astype(jnp.int32), sort, cloud)


def _levels(axes: Float[Array, "d n"]) -> tuple[Int[Array, " n"], Float[Array, ""]]:
    """Each point's position along the first principal direction in whole steps, and the step."""
    centred = axes - axes.mean(axis=1, keepdims=True)
    radius = jnp.sqrt((jnp.ones(len(axes), axes.dtype) @ centred**2).max())
    centred /= radius

    def power_step(_: Array, direction: Array) -> Array:
        product = centred @ (direction @ centred)
        return jnp.divide(product, jnp.linalg.norm(product))

    direction = lax.fori_loop(0, 8, power_step, jnp.ones(len(axes), axes.dtype))
    half = _LEVELS // 2 - 1
    level = (direction @ centred + 1) * half
    # Points that all coincide have no direction, and then every bound is zero.
    usable = jnp.isfinite(level).all()
    return jnp.where(usable, level, 0).astype(jnp.uint32), jnp.where(usable, radius / half, 0)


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
def search_cells(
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
        bounds = _bounds(cloud, queries, low, high)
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


def for_points(cloud: Cloud, wanted: Array, visit: Callable[..., _Known], known: _Known) -> _Known:
    """Call `visit(queries, known)` on the points of the wanted rows, a few at a time.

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

    def visit_block(block: Array, known: _Known) -> _Known:
        ranks = jnp.minimum(block * size + points[:size], jnp.maximum(seen[-1] - 1, 0))
        return visit(take(order, ranks), known)

    return lockstep.repeat(ceil_div(seen[-1], size), visit_block, known)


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


def _distances(cloud: Cloud, size: Array, queries: Array, first: Array) -> Float[Array, "t q l"]:
    """Squared, by tile, query and lane, to the cell from `first`; ∞ within a query's own group."""
    small = len(cloud.rows) <= FEW_ROWS and not cloud.on_accelerator
    # More than 4 axes overflow a CPU's registers, but on a small table each turn costs a copy.
    at_once = SORTED_AXES if cloud.on_accelerator else 8 if small else 4

    def tiled(values: Array) -> Array:
        return values.reshape(-1, 1, LANES)

    def add_axes(turn: Array, total: Array) -> Array:
        slots = turn * at_once + np.arange(at_once, dtype=np.int32)
        own = take(cloud.axes, (slots[None], queries[:, None]))
        if small:  # indices that XLA cannot see through keep it from writing over `total`, slowly
            total = take(total, jnp.arange(len(total), dtype=turn.dtype) + jnp.minimum(turn, 0))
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
