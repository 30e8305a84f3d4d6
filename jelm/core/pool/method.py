"""Pool ELM's solve: fit each layer on each fold, then blend the layers on the held-out rows."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jelm.core.driver import Driver, elementwise
from jelm.core.indexing import cut, take
from jelm.core.lstsq.nnls import nnls
from jelm.core.pool import folds
from jelm.core.pool.elms import Linear
from jelm.core.pool.folds import LayerFit, Shuffled, find_link
from jelm.core.pool.net import Trained
from jelm.core.pool.trees import Boosted
from jelm.core.scaling import Scaler
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Method, Predictor, Problem, PyTree, Solution, Status

_WARP_ROWS = 1024
_SHARE_ROWS = 2**18  # whose held-out rows choose the shares
_SEGMENTS = 16
_RIDGE = 1e-5  # so that layers with equal errors, or none, share equally


@pytree
class Warp:
    """The sum of a softly squashed input and its rank, interpolated between quantiles."""

    knots: Float[Array, "segments+1 d"]
    ranks: Float[Array, "segments+1 d"]  # at each knot

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        def climb(warped: Array, segment: tuple[Array, Array, Array]) -> tuple[Array, None]:
            start, gap, rise = (part[None] for part in segment)
            return warped + rise * jnp.clip((x - start) / jnp.maximum(gap, 1e-12), 0, 1), None

        segments = self.knots[:-1], jnp.diff(self.knots, axis=0), jnp.diff(self.ranks, axis=0)
        return lax.scan(climb, jnp.arcsinh(x / 2) + self.ranks[:1], segments)[0]

    def columns(self, x: Float[Array, "n d"], order: Int[Array, " n"]) -> Float[Array, "d n"]:
        """`self(x[order]).T`, made a column at a time, so that the table is copied only once."""

        def column(index: Array) -> Array:
            own, values = jax.tree.map(lambda table: cut(table, index, 1, axis=1), (self, x))
            return own(take(values, order))[:, 0]  # type: ignore[no-any-return]

        return lax.map(column, jnp.arange(x.shape[1], dtype=jnp.int32))  # type: ignore[no-any-return]


@pytree
class Blend:
    """A fitted pool: a weighted mean of its layers and of the target's own mean."""

    warp: Warp
    layers: tuple[Predictor, ...]
    reads_warped: tuple[bool, ...] = static()
    shares: Float[Array, " layers"]
    intercept: Float[Array, " k"]
    targets: Scaler

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        warped, layers = self.warp(x), zip(self.layers, self.reads_warped, strict=True)
        return self.mix([layer(warped if reads_warped else x) for layer, reads_warped in layers])

    def mix(self, outputs: Sequence[Array]) -> Float[Array, "n k"]:
        mixed = sum(self.shares[i] * output for i, output in enumerate(outputs))
        return self.targets.restore(mixed + self.intercept[None])


@pytree
class Pool(Method):
    """The method that `pool_elm` returns.

    Each layer is one kind of model. Its `fit_fold` learns without the rows that a fold holds out,
    its `join` makes one network of the stacked results of all folds, and its `working_bytes` are
    those of one fold. Unless it `reads_warped` inputs, it takes the `plain` ones of the problem.
    """

    layers: tuple[Linear | Boosted | Trained, ...]
    rank_share: Array | float = 1.0  # in the warp
    curved: Array | bool = True  # whether to look for classes and for skew

    handles_skew = gives_probabilities = is_ensemble = True
    most_dominance = 0.25  # or the penalties would outweigh the light rows

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        rows, warp, targets = driver.run(set_up, self, key, problem)
        jobs = [partial(layer.fit_fold, rows, problem.x) for layer in self.layers]
        fitted = driver.map(jobs, folds.num_folds(problem.x.shape[0]))
        pairs = zip(self.layers, fitted, strict=True)  # one at a time, which bounds the memory
        fits = [driver.run(join, layer, rows, problem.x, own) for layer, own in pairs]
        return driver.run(blend, self, rows, warp, targets, fits)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        shared = 4 * rows * (2 * inputs + (4 + 2 * len(self.layers)) * outputs + 8)
        each = max(layer.working_bytes(rows, inputs, outputs) for layer in self.layers)
        return shared + folds.num_folds(rows) * each

    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"]:
        length = len(problem.weight)
        if folds.num_parts(length) == folds.num_folds(length):
            return problem.weight > 0
        return folds.deal(_seed(key), problem) < folds.num_folds(length)


def set_up(pool: Pool, key: Key, problem: Problem) -> tuple[Shuffled, Warp, Scaler]:
    seed = _seed(key)
    order, fold = folds.shuffled_order(seed, problem.weight), folds.deal(seed, problem)
    link, targets = find_link(problem, pool.curved)
    weight, first = take(problem.weight, order), take(problem.x, order[:_WARP_ROWS])
    warp = measure_warp(first, weight[:_WARP_ROWS] > 0, pool.rank_share)
    columns, y = warp.columns(problem.x, order), targets.standardise(take(problem.y, order))
    counts = problem.num_rows.astype(jnp.int32), jnp.int32(problem.inputs_in_use)
    rows = Shuffled(columns, y, weight, take(fold, order), order, *counts, link, seed)
    return rows, warp, targets


@elementwise
def join(layer: Linear | Boosted | Trained, rows: Shuffled, plain: Array, own: PyTree) -> LayerFit:
    return layer.join(rows, plain, own)


def blend(pool: Pool, rows: Shuffled, warp: Warp, units: Scaler, fits: list[LayerFit]) -> Solution:
    networks, sizes, outputs = zip(*fits, strict=True)
    y, weight, fold = (part[:_SHARE_ROWS] for part in (rows.y, rows.weight, rows.fold))
    mean = rows.link(jnp.zeros_like(y[:1]))
    errors = jnp.stack([output[:_SHARE_ROWS] - y for output in (*outputs, mean)])
    shares = best_shares(errors, jnp.where(fold < folds.num_folds(len(rows.y)), weight, 0))
    reads_warped = tuple(layer.reads_warped for layer in pool.layers)
    network = Blend(warp, networks, reads_warped, shares[:-1], shares[-1] * mean[0], units)
    kept = jnp.sum(jnp.stack(sizes), where=shares[:-1] > 0, dtype=jnp.int32)
    info = Info(jnp.int32(Status.SOLVED), kept, sum(sizes, jnp.int32(0)), {})
    return Solution(network, info, folds.unshuffle(rows.order, network.mix(outputs)))


def _seed(key: Key) -> Array:
    return jax.random.bits(key, (), jnp.uint32)


def measure_warp(x: Float[Array, "n d"], exists: Bool[Array, " n"], rank_share: ArrayLike) -> Warp:
    """With a `rank_share` of 1, each half of the warp has a standard deviation near ½."""
    count = jnp.maximum(exists.sum(dtype=jnp.int32), 1)
    ordered = jnp.sort(jnp.where(exists[:, None], x, jnp.inf), axis=0, stable=False)
    knots = ordered[jnp.arange(_SEGMENTS + 1, dtype=jnp.int32) * (count - 1) // _SEGMENTS]
    knots = jnp.where(jnp.isfinite(knots), knots, 0)
    # Rows below less rows above: tied values share their middle rank.
    balance = lax.map(lambda knot: jnp.sign(knot[None] - x).sum(0, where=exists[:, None]), knots)
    reach = jnp.asarray(rank_share, x.dtype) * 3**0.5 / 2
    return Warp(knots, reach * balance / count.astype(x.dtype))


def best_shares(errors: Float[Array, "m n k"], weight: Float[Array, " n"]) -> Float[Array, " m"]:
    """The non-negative shares, summing to 1, whose blend has the least squared error."""
    gram = jnp.einsum("ank,bnk->ab", errors * weight[None, :, None], errors)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    gram = gram / (jnp.diag(gram).min() + 1e-12)
    gram += _RIDGE * identity * (1 + gram)
    # The w ≥ 0 that minimises wᵀGw − 2 Σw is a multiple of those shares.
    shares = nnls(gram, jnp.ones_like(gram[0]))
    return shares / shares.sum()
