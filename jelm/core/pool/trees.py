"""Gradient boosting of oblivious trees, whose cuts are the best few of some drawn at random."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.draws import hashed, pick, uniforms
from jelm.core.driver import Driver
from jelm.core.equations import epsilon
from jelm.core.indexing import ceil_div, paste, round_up, take
from jelm.core.pool.folds import SMALL_TABLE, LayerFit, Link, Shuffled, out_of_fold
from jelm.core.settings import pytree, static

_BATCH = 32  # trees that predict together
_LONG_TABLE, _HUGE_TABLE = 4096, 2**19  # rows
_SEARCH = 2**19  # rows times candidate cuts for one tree, within bounds
_RECENT = 20  # trees whose cuts are tried again
_SKETCH = 3  # random directions of a many-column residual, which judge cuts in its place
_MARGIN = 1e-3  # between a cut and a column's extremes, so that rounding moves no tied rows


class Cuts(NamedTuple):
    """A row lies above a cut if x[column] + slope · x[other] > threshold. Most slopes are 0."""

    column: Int[Array, "..."]
    threshold: Float[Array, "..."]
    other: Int[Array, "..."]
    slope: Float[Array, "..."]

    def above(self, columns: Float[Array, "d n"]) -> Bool[Array, "... n"]:
        height = take(columns, self.column) + self.slope[..., None] * take(columns, self.other)
        return height > self.threshold[..., None]

    def at(self, index: Array | tuple[Array, ...]) -> "Cuts":
        return Cuts(*(take(part, index) for part in self))


def leaf_of(columns: Float[Array, "d n"], cuts: Cuts) -> Int[Array, " n"]:
    """Each row's leaf: a bit for each cut that the row lies above."""
    bits = [
        jnp.where(Cuts(*cut).above(columns), jnp.int32(2**level), 0)
        for level, cut in enumerate(zip(*cuts, strict=True))
    ]
    return sum(bits[1:], bits[0])


def leaf_sums(leaf: Int[Array, " n"], terms: Float[Array, "n t"], leaves: int) -> Array:
    """The sum of `terms` in each leaf. On an accelerator a scatter's additions would collide."""
    return lax.platform_dependent(  # type: ignore[no-any-return]
        cpu=lambda: jax.ops.segment_sum(terms, leaf, leaves, mode="promise_in_bounds"),
        default=lambda: jax.nn.one_hot(leaf, leaves, dtype=terms.dtype, axis=0) @ terms,
    )


def choose(
    columns: Float[Array, "d n"],
    candidates: Cuts,
    residual: Float[Array, "n k"],
    weight: Float[Array, " n"],
    penalty: Array | float,
    depth: int,
) -> Cuts:
    """Choose candidates one by one, each the best at halving every leaf made so far.

    A leaf explains (Σ residual)² / (Σ weight + penalty), and `residual` is already weighted. The
    sums are matrix products, which are quick on every backend. `sides` is their left factor, since
    a CPU would copy it for each product if it were the right one.
    """
    sides = candidates.above(columns).astype(weight.dtype)
    terms = jnp.concatenate([residual.T, weight[None]])
    # For each term and leaf: its sum above each candidate, and over the whole leaf.
    upper, whole = (sides @ terms.T)[..., None], terms.sum(axis=1)[None, :, None]
    leaf, chosen = jnp.zeros(len(weight), jnp.int32), []

    def explained(sums: Float[Array, "q k+1 leaves"]) -> Float[Array, " q"]:
        return jnp.sum(sums[:, :-1] ** 2 / (jnp.abs(sums[:, -1:]) + penalty), axis=(1, 2))

    for level in range(depth):
        gain = explained(upper) + explained(whole - upper)
        # Many cuts part the rows alike, and rounding must not be what picks among them.
        best = jnp.argmax(gain >= gain.max() * (1 - 64 * epsilon(gain.dtype)))
        chosen.append(best)
        if level + 1 < depth:  # sum over the upper halves, and subtract for the lower
            leaf += candidates.at(best).above(columns).astype(jnp.int32) << level
            inside = leaf[None] == jnp.arange(2**level, 2 ** (level + 1), dtype=leaf.dtype)[:, None]
            halves = sides @ jnp.where(inside[None], terms[:, None], 0).reshape(-1, len(leaf)).T
            above, halves = take(upper, best)[None], halves.reshape(upper.shape)
            whole = jnp.concatenate([whole - above, above], axis=-1)
            upper = jnp.concatenate([upper - halves, halves], axis=-1)
    return candidates.at(jnp.stack(chosen))


@pytree
class Forest:
    """Each fold's trees. The prediction is the mean over folds."""

    link: Link
    column: Int[Array, "folds capacity depth"]
    threshold: Float[Array, "folds capacity depth"]
    readout: Float[Array, "folds capacity leaves k"]
    num_grids: Int[Array, ""]  # the most trees in a fold
    other: Int[Array, "folds capacity depth"] | None = None  # both None in older model files
    slope: Float[Array, "folds capacity depth"] | None = None

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        columns, other = lax.stop_gradient(x).T, self.column if self.other is None else self.other
        slope = jnp.zeros_like(self.threshold) if self.slope is None else self.slope
        parts = self.readout, self.column, self.threshold, other, slope

        def tree(readout: Array, *cuts: Array) -> Array:
            return take(readout, leaf_of(columns, Cuts(*cuts)))

        def add_batch(index: Array, scores: Array) -> Array:
            batch = (lax.dynamic_slice_in_dim(part, index * _BATCH, _BATCH, 1) for part in parts)
            return scores + jax.vmap(jax.vmap(tree))(*batch).sum(axis=1)

        folds, capacity, _, outputs = self.readout.shape
        batches = ceil_div(jnp.minimum(self.num_grids, capacity), _BATCH)
        start = jnp.zeros((folds, x.shape[0], outputs), x.dtype)
        return self.link(lax.fori_loop(0, batches, add_batch, start)).mean(axis=0)


class _TreeSizes(NamedTuple):
    capacity: int  # the most trees
    depth: int  # cuts in a tree
    candidates: int  # cuts drawn for a tree
    window: int  # rows that fit a tree


class _Grown(NamedTuple):
    cuts: Cuts  # (capacity, depth)
    readout: Float[Array, "capacity leaves k"]
    # Each tree is read out twice: without the held-out rows, to judge, and with them, to keep.
    scores: Float[Array, "2 n k"]
    num_trees: Int[Array, ""]
    excess: Float[Array, ""]  # of the held-out loss over its least so far
    waited: Int[Array, ""]  # trees since that least


@pytree
class Boosted:
    """Trees are added until the held-out rows stop improving."""

    rate: Array | float = 0.11  # the share of each tree's readout that is kept
    penalty: Array | float = 1.0  # on a leaf's readout, in rows
    retry_share: Array | float = 0.35  # of the candidates, which are recent cuts moved a little
    pair_share: Array | float = 0.35  # of the candidates, which cut across two inputs
    refit: Array | float = 1.0  # the weight of the held-out rows in the readouts that are kept
    patience: Array | float = 80.0
    max_trees: int = static(default=1024)
    reads_warped = True

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> _Grown:
        settings, bounds, state = driver.run(_start_boosting, self, rows)
        job = _Boosting(settings, rows, fold, bounds)
        vectorise = len(rows.y) <= _HUGE_TABLE  # past it, that saves no time and takes 100 MB
        return driver.loop(_improving, _add_tree, job, state, vectorise=vectorise)

    def join(self, rows: Shuffled, plain: Array, fitted: _Grown) -> LayerFit:
        cuts, most = fitted.cuts._asdict(), fitted.num_trees.max()
        forest = Forest(rows.link, readout=fitted.readout, num_grids=most, **cuts)
        leaves = fitted.num_trees.sum(dtype=jnp.int32) * fitted.readout.shape[2]
        scores = out_of_fold(rows, lambda at: take(fitted.scores[:, 0], (slice(None), at)))
        return LayerFit(forest, leaves, rows.link(scores))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        capacity, depth, candidates, window = self.sizes(rows, inputs)
        search = 2 * window * (candidates + 2**depth)
        return int(4 * (8 * rows * outputs + 2 * capacity * 2**depth * outputs + search))

    def suited_to(self, rows: int) -> "Boosted":
        """A small table takes fewer and bolder steps, since the mean of its folds smooths them.

        So does a long one, where each tree costs more and its leaves are less noisy.
        """
        if rows > _LONG_TABLE:
            return replace(self, rate=2 * self.rate, patience=self.patience / 2)
        if rows > SMALL_TABLE:
            return self
        bolder = replace(self, rate=1.5 * self.rate, penalty=self.penalty / 2)
        return replace(bolder, retry_share=self.retry_share / 2, patience=0.75 * self.patience)

    def sizes(self, rows: int, inputs: int) -> _TreeSizes:
        affordable = min(max(_SEARCH // rows // 16 * 16, 32), 128)
        # With few rows, the best of many candidates is mostly luck.
        candidates = min(max(affordable, inputs // 2), 512) // (2 if rows <= SMALL_TABLE else 1)
        depth = 4 if rows <= 2048 else 5 if rows <= 8192 else 6
        capacity = min(int(24 * rows**0.5), self.max_trees)
        return _TreeSizes(capacity, depth, candidates, window=min(rows, max(16_384, rows // 32)))


class _Boosting(NamedTuple):
    settings: Boosted
    rows: Shuffled
    fold: Int[Array, ""]
    bounds: Float[Array, "2 d"]  # a cut between these parts some rows from others

    @property
    def sizes(self) -> _TreeSizes:
        return self.settings.sizes(*self.rows.columns.shape[::-1])


def _start_boosting(settings: Boosted, rows: Shuffled) -> tuple[Boosted, Array, _Grown]:
    (inputs, length), dtype, exists = rows.columns.shape, rows.y.dtype, rows.weight > 0
    settings = jax.tree.map(lambda number: jnp.asarray(number, dtype), settings.suited_to(length))

    def extremes(column: Array) -> Array:  # a column at a time, since masking copies it
        lowest = column.min(where=exists, initial=jnp.inf) + _MARGIN
        return jnp.stack([lowest, column.max(where=exists, initial=-jnp.inf) - _MARGIN])

    sizes = settings.sizes(length, inputs)
    slots = round_up(sizes.capacity, _BATCH)
    cuts = jnp.zeros((slots, sizes.depth), dtype)
    state = _Grown(
        cuts=Cuts(cuts.astype(jnp.int32), cuts, cuts.astype(jnp.int32), cuts),
        readout=jnp.zeros((slots, 2**sizes.depth, rows.y.shape[1]), dtype),
        scores=jnp.zeros((2, *rows.y.shape), dtype),
        num_trees=jnp.int32(0),
        excess=jnp.zeros((), dtype),
        waited=jnp.int32(0),
    )
    return settings, lax.map(extremes, rows.columns).T, state


def _improving(job: _Boosting, state: _Grown) -> Bool[Array, ""]:
    patient = state.waited.astype(state.excess.dtype) < job.settings.patience
    return patient & (state.num_trees < job.sizes.capacity)


def _add_tree(job: _Boosting, state: _Grown) -> _Grown:
    settings, rows, sizes, index = job.settings, job.rows, job.sizes, state.num_trees
    seed, outputs = hashed(hashed(rows.seed + 1, job.fold), index), rows.y.shape[1]
    start = _window_start(index, rows.num_rows, sizes.window)

    def window(array: Array, axis: int = 0) -> Array:
        if sizes.window == len(rows.y):
            return array
        return lax.dynamic_slice_in_dim(array, start, sizes.window, axis)

    weight, held = window(rows.weight), window(rows.fold) == job.fold
    learnt = jnp.where(held, 0, weight)
    predicted = rows.link(window(state.scores, axis=1))
    residual, curvature = window(rows.y)[None] - predicted, rows.link.curvature(predicted)

    drawn, guide = _draw_cuts(job, seed, state), learnt[:, None] * residual[0]
    if outputs > _SKETCH:
        guide @= 2 * uniforms(~seed, (outputs, _SKETCH), guide.dtype) - 1
    steepest = jnp.where(rows.link.classes, 0.25, 1)  # a row's greatest curvature, if not skewed
    # XLA's CPU backend is slow to reduce an axis of length 1.
    mass = learnt * (curvature[0, :, 0] if outputs == 1 else curvature[0].mean(axis=1)) / steepest
    cuts = choose(window(rows.columns, axis=1), drawn, guide, mass, settings.penalty, sizes.depth)

    leaf = leaf_of(rows.columns, cuts)
    weights = learnt, jnp.where(held, settings.refit * weight, weight), weight - learnt
    terms = [
        share[:, None] * part[i]
        for part in (residual, curvature)
        for share, i in zip(weights, (0, 1, 0), strict=True)
    ]
    sums = leaf_sums(window(leaf), jnp.hstack(terms), 2**sizes.depth)
    slopes, curvatures = sums.reshape(-1, 2, 3, outputs).transpose(1, 2, 0, 3)
    penalty = settings.penalty * steepest
    readouts = settings.rate * slopes[:2] / (curvatures[:2] + penalty)  # Newton's step
    # The same sums give the fall in the held-out loss, to second order.
    excess = state.excess - jnp.sum(readouts[0] * (slopes[2] - readouts[0] * curvatures[2] / 2))
    return _Grown(
        cuts=jax.tree.map(lambda kept, new: paste(kept, index, new[None]), state.cuts, cuts),
        readout=paste(state.readout, index, readouts[1:]),
        scores=state.scores + jax.vmap(take, (0, None))(readouts, leaf),
        num_trees=index + 1,
        excess=jnp.maximum(excess, 0),
        waited=jnp.where(excess < 0, 0, state.waited + 1),
    )


def _window_start(index: Array, rows: Array, window: int) -> Int[Array, ""]:
    """Successive trees take turns along the rows that exist."""
    turns = jnp.maximum(ceil_div(rows, window), 2)
    return lax.div(lax.rem(index, turns) * jnp.maximum(rows - window, 0), turns - 1)


def _draw_cuts(job: _Boosting, seed: Array, state: _Grown) -> Cuts:
    """Recent cuts moved a little, new ones along one input, and new ones across two.

    An input that a recent tree used is likely to matter again, so half are drawn from those.
    """
    rows, settings, count = job.rows, job.settings, job.sizes.candidates
    index, dtype = state.num_trees, rows.y.dtype
    chances = uniforms(seed, (10, count), dtype)
    age, level, any_input, known, other_age, other_level, tilt, any_row, sign, distance = chances

    def recent(age: Array, level: Array) -> Cuts:
        tree = jnp.maximum(index - 1 - pick(age, jnp.minimum(index, _RECENT)), 0)
        return state.cuts.at((tree, pick(level, job.sizes.depth)))

    place = (jnp.arange(count, dtype=dtype) + 0.5) / count
    retried = (place < settings.retry_share) & (index > 0)
    paired = (place > 1 - settings.pair_share) & (index > 0)
    old, anywhere = recent(age, level), pick(any_input, rows.num_inputs)
    familiar = (known < 0.5) & (index > 0)
    column = jnp.where(paired | familiar, old.column, anywhere)
    other = jnp.where(familiar, recent(other_age, other_level).column, anywhere)
    slope = jnp.clip(4 * tilt - 2, -1, 1)  # half are plain sums and differences
    slope = jnp.where(paired & (other != column), slope, 0)
    row = pick(any_row, rows.num_rows)
    through = take(rows.columns, (column, row)) + slope * take(rows.columns, (other, row))
    new = Cuts(column, through, other, slope)
    cuts: Cuts = jax.tree.map(lambda a, b: jnp.where(retried, a, b), old, new)

    shift = jnp.where(sign < 0.5, 0.5, -0.5) * 0.01**distance  # log-uniform, 0.005 to 0.5
    moved, (lowest, highest) = cuts.threshold + shift, (take(b, cuts.column) for b in job.bounds)
    return cuts._replace(threshold=jnp.where(cuts.slope == 0, moved.clip(lowest, highest), moved))
