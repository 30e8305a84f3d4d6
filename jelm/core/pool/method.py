"""Pool ELM's solve: fit each layer on each fold, then blend the layers on the held-out rows."""

from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import Block, Driver
from jelm.core.indexing import take
from jelm.core.pool import folds
from jelm.core.pool.folds import LayerFit, Shuffled
from jelm.core.pool.link import find_link
from jelm.core.pool.shares import best_shares
from jelm.core.pool.warp import Warp, measure_warp
from jelm.core.scaling import Scaler
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Method, Predictor, Problem, PyTree, Solution, Status

_WARP_ROWS = 1024
_SHARE_ROWS = 2**18  # whose held-out rows choose the shares


class PoolLayer(Protocol):
    """One kind of model in the pool."""

    @property
    def reads_warped(self) -> bool:
        """Whether its network takes the warped inputs, or else the plain ones."""

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> PyTree:
        """Learn without the rows that `fold` holds out. `plain` is the problem's x."""

    def join(self, rows: Shuffled, fitted: PyTree) -> LayerFit:
        """Make one network of the results of all folds, which come stacked."""

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        """Estimate the peak memory of one fold."""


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

    def mix(self, outputs: list[Array]) -> Float[Array, "n k"]:
        mixed = sum(self.shares[i] * output for i, output in enumerate(outputs))
        return self.targets.restore(mixed + self.intercept[None])


@pytree
class Pool(Method):
    """The method that `pool_elm` returns."""

    layers: tuple[PoolLayer, ...]
    rank_share: Array | float = 1.0  # in the warp
    curved: Array | bool = True  # whether to look for classes and for skew

    handles_skew = gives_probabilities = is_ensemble = True

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        rows, warp, targets, labels = driver.run(set_up, self, key, problem)
        jobs = [partial(layer.fit_fold, rows, problem.x) for layer in self.layers]
        fitted = driver.map(jobs, folds.num_folds(problem.x.shape[0]))
        fits = driver.run(join, self, rows, fitted)
        networks = [fit.network if fit.held_out is None else None for fit in fits]
        labelled = Block(problem.x, labels, problem.weight)
        outputs = driver.map_rows(held_out, (self, warp, networks), labelled)
        return driver.run(blend, self, rows, warp, targets, fits, outputs)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        shared = 4 * rows * (2 * inputs + (4 + 2 * len(self.layers)) * outputs + 8)
        each = max(layer.working_bytes(rows, inputs, outputs) for layer in self.layers)
        return shared + folds.num_folds(rows) * each

    def most_dominance(self, dtype: Any) -> float:
        return 0.25  # or the penalties would outweigh the light rows

    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"]:
        length = len(problem.weight)
        if folds.num_parts(length) == folds.num_folds(length):
            return problem.weight > 0
        return folds.deal(_seed(key), problem) < folds.num_folds(length)


def set_up(pool: Pool, key: Key, problem: Problem) -> tuple[Shuffled, Warp, Scaler, Array]:
    """Also returns each row's fold as a column, in the problem's own order."""
    seed = _seed(key)
    order, fold = folds.shuffled_order(seed, problem.weight), folds.deal(seed, problem)
    link, targets = find_link(problem, pool.curved)
    weight, first = take(problem.weight, order), take(problem.x, order[:_WARP_ROWS])
    warp = measure_warp(first, weight[:_WARP_ROWS] > 0, pool.rank_share)
    rows = Shuffled(
        columns=warp.columns(problem.x, order),
        y=targets.standardise(take(problem.y, order)),
        weight=weight,
        fold=take(fold, order),
        order=order,
        num_rows=problem.num_rows.astype(jnp.int32),
        num_inputs=jnp.int32(first.shape[1] if problem.num_inputs is None else problem.num_inputs),
        link=link,
        seed=seed,
    )
    return rows, warp, targets, fold[:, None]


def join(pool: Pool, rows: Shuffled, fitted: list[PyTree]) -> list[LayerFit]:
    return [layer.join(rows, own) for layer, own in zip(pool.layers, fitted, strict=True)]


def held_out(shared: tuple[Pool, Warp, list[Any]], block: Block) -> Float[Array, "n layers k"]:
    """The out-of-fold predictions of each network that is not None. `block.y` holds the folds."""
    pool, warp, networks = shared
    warped = warp(block.x)
    outputs = [
        folds.out_of_fold(block.y[:, 0], network.by_fold(warped if layer.reads_warped else block.x))
        for layer, network in zip(pool.layers, networks, strict=True)
        if network is not None
    ]
    return jnp.stack(outputs, axis=1)


def blend(
    pool: Pool, rows: Shuffled, warp: Warp, targets: Scaler, fits: list[LayerFit], others: Array
) -> Solution:
    computed = iter(others.swapaxes(0, 1))
    outputs = [
        next(computed) if fit.held_out is None else folds.unshuffle(rows.order, fit.held_out)
        for fit in fits
    ]
    order, y, weight, fold = (a[:_SHARE_ROWS] for a in (rows.order, rows.y, rows.weight, rows.fold))
    mean = rows.link(jnp.zeros_like(y[:1]))
    errors = jnp.stack([take(output, order) - y for output in outputs] + [mean - y])
    shares = best_shares(errors, jnp.where(fold < folds.num_folds(len(rows.y)), weight, 0))
    network = Blend(
        warp,
        tuple(fit.network for fit in fits),
        tuple(layer.reads_warped for layer in pool.layers),
        shares[:-1],
        shares[-1] * mean[0],
        targets,
    )
    sizes: Int[Array, " layers"] = jnp.array([fit.num_neurons for fit in fits], jnp.int32)
    kept, tried = sizes.sum(where=shares[:-1] > 0, dtype=jnp.int32), sizes.sum(dtype=jnp.int32)
    info = Info(jnp.int32(Status.SOLVED), kept, tried, {})
    return Solution(network, info, network.mix(outputs))


def _seed(key: Key) -> Array:
    return jax.random.bits(key, (), jnp.uint32)
