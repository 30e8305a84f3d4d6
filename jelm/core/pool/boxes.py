"""Box neurons: products of cuts along single inputs, drawn at random and kept if they help.

A grid of boxes is an oblivious tree. Grids are added one after another, each with a closed-form
readout of what the others left over, which is gradient boosting.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws
from jelm.core.driver import Driver, ceil_div
from jelm.core.pool.cuts import Cuts, box_of, choose
from jelm.core.pool.link import Link
from jelm.core.pool.table import SMALL_TABLE, Fitted, Table, num_folds
from jelm.core.settings import pytree, static
from jelm.core.types import Key

_BATCH = 32  # grids that predict together
_RECENT = 20  # grids whose cuts are tried again
_SKETCH = 3  # random directions of a many-column residual, which judge cuts in its place
_MARGIN = 1e-3  # between a cut and a column's extremes, so that rounding moves no tied rows
_IN_BOUNDS = "promise_in_bounds"


@pytree
class Grids:
    """Each fold's grids. The prediction is the mean over folds."""

    link: Link
    column: Int[Array, "folds capacity depth"]
    threshold: Float[Array, "folds capacity depth"]
    readout: Float[Array, "folds capacity boxes k"]
    num_grids: Int[Array, ""]

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        columns = lax.stop_gradient(x).T

        def grid(column: Array, threshold: Array, readout: Array) -> Array:
            return readout[box_of(columns, Cuts(column, threshold))]

        def add_batch(index: Array, scores: Array) -> Array:
            parts = self.column, self.threshold, self.readout
            batch = (lax.dynamic_slice_in_dim(part, index * _BATCH, _BATCH, 1) for part in parts)
            return scores + jax.vmap(jax.vmap(grid))(*batch).sum(axis=1)

        folds, capacity, _, outputs = self.readout.shape
        batches = ceil_div(jnp.minimum(self.num_grids, capacity), _BATCH)
        scores = lax.fori_loop(0, batches, add_batch, jnp.zeros((folds, len(x), outputs), x.dtype))
        return self.link(scores).mean(axis=0)


class _Sizes(NamedTuple):
    capacity: int  # the most grids
    depth: int  # cuts in a grid
    candidates: int  # cuts drawn for a grid
    window: int  # rows that fit a grid


@pytree
class Boxes:
    """Boosted grids of box neurons, added until the held rows stop improving."""

    rate: Array | float = 0.125  # the share of each grid's readout that is kept
    penalty: Array | float = 2.0  # on a box's readout, in rows
    retry_share: Array | float = 0.5  # of the candidates, which are recent cuts moved a little
    refit: Array | float = 1.0  # the weight of the held rows in the readouts that are kept
    patience: Array | float = 80.0
    max_grids: int = static(default=1024)
    reads_warped = True
    by_fold = True

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        job, state = _start(self, key, table)
        fitted: Fitted = _finish(table, driver.loop(_improving, _add_grid, job, state))
        return fitted

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        capacity, depth, candidates, window = self.sizes(rows, inputs)
        search = 2 * window * (candidates + 2**depth)
        each = 8 * rows * outputs + 2 * capacity * 2**depth * outputs + search
        return int(4 * (2 * rows * inputs + num_folds(rows) * each))

    def suited_to(self, rows: int) -> "Boxes":
        """A small table takes fewer and bolder steps, since the mean of its folds smooths them."""
        if rows > SMALL_TABLE:
            return self
        return replace(
            self,
            rate=1.5 * self.rate,
            penalty=self.penalty / 2,
            retry_share=self.retry_share / 2,
            patience=0.75 * self.patience,
        )

    def sizes(self, rows: int, inputs: int) -> _Sizes:
        return _Sizes(
            capacity=min(int(24 * rows**0.5), self.max_grids),
            depth=4 if rows <= 2048 else 5 if rows <= 8192 else 6,
            # With few rows, the best of many candidates is mostly luck.
            candidates=min(max(32, inputs), 512) // (2 if rows <= SMALL_TABLE else 1),
            window=min(rows, max(16_384, rows // 32)),
        )


class _Job(NamedTuple):
    settings: Boxes
    key: Key
    table: Table
    columns: Float[Array, "d n"]
    lowest: Float[Array, " d"]  # a cut between these parts some rows from others
    highest: Float[Array, " d"]

    @property
    def sizes(self) -> _Sizes:
        return self.settings.sizes(*self.table.problem.x.shape)


class _State(NamedTuple):
    cuts: Cuts  # (folds, capacity, depth)
    readout: Float[Array, "folds capacity boxes k"]
    # Each grid is read out twice: without the held rows, to judge, and with them, to keep.
    scores: Float[Array, "folds 2 n k"]
    num_grids: Int[Array, ""]
    best_error: Float[Array, ""]
    best_index: Int[Array, ""]


@jax.jit
def _start(settings: Boxes, key: Key, table: Table) -> tuple[_Job, _State]:
    x, y, weight, _ = table.problem
    settings = jax.tree.map(lambda number: jnp.asarray(number, x.dtype), settings.suited_to(len(x)))
    lowest = x.min(axis=0, where=weight[:, None] > 0, initial=jnp.inf) + _MARGIN
    highest = x.max(axis=0, where=weight[:, None] > 0, initial=-jnp.inf) - _MARGIN
    sizes, folds = settings.sizes(*x.shape), len(table.held)
    slots = folds, _BATCH * ceil_div(sizes.capacity, _BATCH)
    cuts = jnp.zeros((*slots, sizes.depth), x.dtype)
    return _Job(settings, key, table, x.T, lowest, highest), _State(
        cuts=Cuts(cuts.astype(jnp.int32), cuts),
        readout=jnp.zeros((*slots, 2**sizes.depth, y.shape[1]), x.dtype),
        scores=jnp.zeros((folds, 2, *y.shape), x.dtype),
        num_grids=jnp.int32(0),
        best_error=jnp.array(jnp.inf, x.dtype),
        best_index=jnp.int32(0),
    )


def _improving(job: _Job, state: _State) -> Bool[Array, ""]:
    waited = state.num_grids - state.best_index
    return (state.num_grids < job.sizes.capacity) & (
        waited.astype(job.columns.dtype) < job.settings.patience
    )


def _add_grid(job: _Job, state: _State) -> _State:
    table, sizes, index = job.table, job.sizes, state.num_grids
    # Every draw of the step comes from one call, since each call is slow to compile and to run.
    needed = 4 * sizes.candidates + _SKETCH * table.problem.y.shape[1]
    lots = draws.unit(jax.random.fold_in(job.key, index), (len(table.held), needed), jnp.float32)
    fit_folds = jax.vmap(_fit_grid, in_axes=(None, None, 0, 0, 0, 0))
    cuts, readout, scores = fit_folds(job, index, lots, table.held, state.cuts, state.scores)
    head = table.head()
    error = head.error(head.link(head.out_of_fold(scores[:, 0, : len(head.plain)])))
    better = error < state.best_error
    return _State(
        cuts=jax.tree.map(lambda kept, new: kept.at[:, index].set(new), state.cuts, cuts),
        readout=state.readout.at[:, index].set(readout),
        scores=scores,
        num_grids=index + 1,
        best_error=jnp.where(better, error, state.best_error),
        best_index=jnp.where(better, index, state.best_index),
    )


def _fit_grid(
    job: _Job, index: Array, lots: Array, held: Array, earlier: Cuts, scores: Array
) -> tuple[Cuts, Array, Array]:
    """One fold's next grid: its cuts, its readout, and the scores with it added."""
    settings, sizes, (problem, _, _, link) = job.settings, job.sizes, job.table
    start = _window_start(index, problem.num_rows.astype(jnp.int32), sizes.window)

    def window(array: Array, axis: int = 0) -> Array:
        return lax.dynamic_slice_in_dim(array, start, sizes.window, axis)

    def column_window(column: Array) -> Array:
        return lax.dynamic_slice(job.columns, (column, start), (1, sizes.window))[0]

    shares = jnp.where(window(held)[None], jnp.array([[0], [settings.refit]]), 1)
    weights = (shares * window(problem.weight)[None])[:, :, None]
    predicted = link(window(scores, axis=1))
    residuals = weights * (window(problem.y)[None] - predicted)

    cut_lots, sketch_lots = jnp.split(lots, [4 * sizes.candidates])
    drawn = _draw_cuts(job, cut_lots.reshape(4, -1), earlier, index)
    directions = 2 * sketch_lots.reshape(-1, _SKETCH).astype(scores.dtype) - 1
    chosen = choose(
        above=jax.vmap(column_window)(drawn.column) > drawn.threshold[:, None],
        residual=residuals[0] @ directions if len(directions) > _SKETCH else residuals[0],
        weight=weights[0, :, 0],
        penalty=settings.penalty,
        depth=sizes.depth,
    )
    cuts = Cuts(drawn.column[chosen], drawn.threshold[chosen])

    box = box_of(job.columns, cuts)
    terms = jnp.moveaxis(jnp.stack([residuals, weights * link.curvature(predicted)]), 2, 0)
    sums = jax.ops.segment_sum(terms, window(box), 2**sizes.depth, mode=_IN_BOUNDS)
    penalty = settings.penalty * jnp.where(link.classes, 0.25, 1)  # a row's greatest curvature
    readouts = (settings.rate * sums[:, 0] / (sums[:, 1] + penalty)).swapaxes(0, 1)  # Newton's step
    return cuts, readouts[1], scores + readouts.at[:, box].get(mode=_IN_BOUNDS)


def _window_start(index: Array, rows: Array, window: int) -> Int[Array, ""]:
    """Successive grids take turns along the rows that exist."""
    turns = jnp.maximum(ceil_div(rows, window), 2)
    return index % turns * jnp.maximum(rows - window, 0) // (turns - 1)


def _draw_cuts(job: _Job, lots: Float[Array, "4 q"], earlier: Cuts, index: Array) -> Cuts:
    """Cuts near random rows, and near the cuts of recent grids."""

    def pick(lot: Array, count: Array | int) -> Array:
        return (lot * jnp.asarray(count, lot.dtype)).astype(jnp.int32)

    column = pick(lots[0], len(job.columns))
    fresh = Cuts(column, job.columns[column, pick(lots[1], job.table.problem.num_rows)])
    grid = index - 1 - pick(lots[0], jnp.minimum(index, _RECENT))
    recent = Cuts(*(part[grid, pick(lots[1], part.shape[1])] for part in earlier))
    retry = (
        jnp.arange(len(column), dtype=job.columns.dtype) < job.settings.retry_share * len(column)
    ) & (index > 0)
    column, threshold = jax.tree.map(lambda a, b: jnp.where(retry, a, b), recent, fresh)
    side, reach = lots[2:].astype(threshold.dtype)
    threshold += jnp.sign(side - 0.5) * 0.5 * 0.01**reach  # log-uniform, 0.005 to 0.5
    return Cuts(column, jnp.clip(threshold, job.lowest[column], job.highest[column]))


@jax.jit
def _finish(table: Table, state: _State) -> Fitted:
    folds, _, boxes, _ = state.readout.shape
    network = Grids(table.link, *state.cuts, state.readout, state.num_grids)
    held_out = table.link(table.out_of_fold(state.scores[:, 0]))
    return Fitted(network, held_out, state.num_grids * folds * boxes)
