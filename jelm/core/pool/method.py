"""Pool ELM's solve: fit each layer, then blend them on the rows that none has seen."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import Driver
from jelm.core.pool.link import find_link
from jelm.core.pool.shares import steady_shares
from jelm.core.pool.table import Fitted, Table, held_rows, shuffled_order
from jelm.core.pool.warp import Warp, measure_warp
from jelm.core.scaling import Scaler
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Predictor, Problem, Solution, Status

_WARP_ROWS = 1024


class Layer(Protocol):
    """One kind of neuron, and how it gets its readout."""

    reads_warped: bool  # or else its network takes the plain inputs
    by_fold: bool  # it predicts a held row by one fold, and a new row by the mean of all

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        """`noise` is the least share of the variance that an earlier layer left unexplained."""

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int: ...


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
class Pool:
    """The method that `pool_elm` returns."""

    layers: tuple[Layer, ...]
    rank_share: Array | float = 1.0  # in the warp
    log_odds: Array | bool = True  # whether to look for classes
    fold_credit: Array | float = 0.08  # the share of one fold's error that the mean of all avoids
    outside_quarter: Array | float = 0.01  # at 1, the shares are fitted once to all held rows

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        setup = _set_up(key, problem, self.rank_share, self.log_odds)
        fits: list[Fitted] = []
        noise = setup.noise
        for layer in self.layers:
            fits.append(layer.fit(setup.key, setup.table, noise, driver))
            noise = _least_noise(noise, setup.table, fits[-1].held_out)
            driver.report((len(fits) / len(self.layers)) ** 2)  # later layers take longer
        solution: Solution = _blend(self, setup._replace(noise=noise), fits)
        return solution

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        table = 4 * rows * (2 * inputs + (4 + 2 * len(self.layers)) * outputs + 8)
        return table + max(layer.working_bytes(rows, inputs, outputs) for layer in self.layers)

    @jax.jit
    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"]:
        """The rows whose held-out predictions from `solve` are honest; the rest are optimistic."""
        order = shuffled_order(jax.random.split(key)[0], problem.weight)
        return _unshuffle(order, held_rows(problem).any(axis=0))


class _Setup(NamedTuple):
    table: Table
    warp: Warp
    order: Int[Array, " n"]
    targets: Scaler
    key: Key  # for the layers
    noise: Float[Array, ""]


@jax.jit
def _set_up(key: Key, problem: Problem, rank_share: Array, log_odds: Array) -> _Setup:
    order_key, layer_key = jax.random.split(key)
    order = shuffled_order(order_key, problem.weight)
    link, targets = find_link(problem, log_odds)
    weight = problem.weight[order]
    x, y = problem.x[order], targets.standardise(problem.y)[order]
    warp = measure_warp(x[:_WARP_ROWS], weight[:_WARP_ROWS] > 0, rank_share)
    table = Table(Problem(warp(x), y, weight, problem.num_rows), x, held_rows(problem), link)
    return _Setup(table, warp, order, targets, layer_key, jnp.ones((), x.dtype))


def _mean(table: Table) -> Float[Array, "n k"]:
    return table.link(jnp.zeros_like(table.problem.y))


@jax.jit
def _least_noise(noise: Array, table: Table, held_out: Float[Array, "n k"]) -> Array:
    head = table.head()
    return jnp.fmin(noise, head.error(held_out[: len(head.plain)]) / head.error(_mean(head)))


@jax.jit
def _blend(pool: Pool, setup: _Setup, fits: list[Fitted]) -> Solution:
    table, outputs = setup.table, [fit.held_out for fit in fits]
    head = table.head()
    mean = _mean(head)
    predicted = jnp.stack([*(output[: len(mean)] for output in outputs), mean])
    shares = _shares(pool, head, setup.noise, predicted - head.problem.y[None])
    network = Blend(
        setup.warp,
        tuple(fit.network for fit in fits),
        tuple(layer.reads_warped for layer in pool.layers),
        shares[:-1],
        shares[-1] * mean[0],
        setup.targets,
    )
    sizes = jnp.array([fit.num_neurons for fit in fits], jnp.int32)
    kept, tried = sizes.sum(where=shares[:-1] > 0, dtype=jnp.int32), sizes.sum(dtype=jnp.int32)
    info = Info(jnp.int32(Status.SOLVED), kept, tried, {})
    return Solution(network, info, _unshuffle(setup.order, network.mix(outputs)))


def _shares(pool: Pool, table: Table, noise: Array, errors: Float[Array, "m n k"]) -> Array:
    """Classes get the plain least-squares shares: once calibrated, those serve them better."""
    classes = table.link.classes
    if len(table.held) > 1:
        credit = jnp.asarray(pool.fold_credit, errors.dtype) * (1 - noise)  # noise stays
        by_fold = jnp.array([*(layer.by_fold for layer in pool.layers), False])
        errors *= jnp.where(by_fold & ~classes, 1 - credit, 1)[:, None, None]
    return steady_shares(errors, table.held_weight(), jnp.where(classes, 1, pool.outside_quarter))


def _unshuffle(order: Int[Array, " n"], values: Array) -> Array:
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True)
