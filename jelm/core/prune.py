"""Pruning: draw many neurons, rank them, and keep the prefix with the least PRESS."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jelm.core import moments, mrsr, ridge
from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.fixed import Block, LinearFit, blocks_of, held_out, layer_moments, linear_fit
from jelm.core.linalg import epsilon, leave_one_out
from jelm.core.mixed import Mixed, draw_mixed, mixed
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Problem, Solution, Status


@pytree
class Pruning:
    """OP-ELM, and with `trop` TROP-ELM."""

    scale: Array
    num_neurons: int = static()  # drawn, beside the linear ones
    max_neurons: int = static()  # ranked
    trop: bool = static()

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        neurons = draw_mixed(key, self.num_neurons, problem, self.scale)
        about = jax.jit(moments.centred)(layer_moments(mixed, neurons, problem, driver))
        ranking = mrsr.rank(about, min(self.max_neurons, len(about.hh)), driver)
        pool = _Pool(neurons, about, ranking)
        fitted, info = _best_prefix(pool, driver.sum_rows(_prefix_errors, pool, blocks_of(problem)))
        if self.trop:
            path = _ridge_path(pool, info.num_neurons)
            fitted = _best_ridge(path, driver.sum_rows(_ridge_errors, path, blocks_of(problem)))
        return Solution(fitted.network, info, held_out(fitted, problem, driver))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = inputs + self.num_neurons
        return 4 * (2 * rows * (inputs + 2 * outputs) + width * (6 * width + 8 * BLOCK_ROWS))


class _Pool(NamedTuple):
    neurons: Mixed
    about: moments.Covariance
    ranking: mrsr.Ranking

    def centred(self, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
        return mixed(self.neurons, x) - self.about.mean_h[None]

    def fit(self, readout: Float[Array, "m k"], whitener: Float[Array, "m slots"]) -> LinearFit:
        return linear_fit(mixed, self.neurons, self.about, readout, whitener)


class _RidgePath(NamedTuple):
    pool: _Pool
    kept: Float[Array, "m slots"]  # picks the kept neurons and scales them to unit length
    spectrum: ridge.Spectrum


def _press_sums(
    pool: _Pool,
    block: Block,
    columns: Float[Array, "n slots"],
    coordinates: Float[Array, "slots k"],
    filters: Float[Array, "slots fits"],
) -> Float[Array, " fits"]:
    """Weighted squared leave-one-out errors of several fits that share orthogonal columns."""
    _, y, weight = block
    leverage = weight[:, None] * (1 / pool.about.rows + columns**2 @ filters)

    def errors(output: tuple[Array, Array]) -> Array:
        target, loadings = output
        residual = target[:, None] - columns @ (loadings[:, None] * filters)
        return weight @ leave_one_out(residual, leverage) ** 2

    by_output: Array = lax.map(errors, ((y - pool.about.mean_y[None]).T, coordinates.T))
    return by_output.mean(axis=0)


def _prefix_errors(pool: _Pool, block: Block) -> Float[Array, " slots+1"]:
    """For the first 0, 1, 2, … ranked neurons."""
    slots = len(pool.ranking.order)
    columns = pool.centred(block[0]) @ pool.ranking.orthonormaliser
    prefixes = jnp.triu(jnp.ones((slots, slots + 1), columns.dtype), 1)
    return _press_sums(pool, block, columns, pool.ranking.coordinates, prefixes)


@jax.jit
def _best_prefix(pool: _Pool, errors: Float[Array, " slots+1"]) -> tuple[LinearFit, Info]:
    ranking, press = pool.ranking, errors / pool.about.rows
    lengths = jnp.arange(len(press), dtype=jnp.int32)
    # Errors at the level of rounding all count the same, so no neuron is kept to fit them.
    rounding = (1000 * epsilon(press.dtype)) ** 2
    eligible = jnp.where(lengths <= ranking.size, jnp.maximum(press, rounding), jnp.inf)
    size = jnp.argmin(eligible).astype(jnp.int32)
    kept = lengths[1:] <= size
    whitener = jnp.where(kept[None], ranking.orthonormaliser, 0)
    drawn = len(pool.about.hh)
    full = (size == len(kept)) & (len(kept) < drawn)
    return pool.fit(whitener @ ranking.coordinates, whitener), Info(
        status=jnp.where(full, jnp.int32(Status.FULL), jnp.int32(Status.SOLVED)),
        num_neurons=size,
        num_tried=jnp.int32(drawn),
        criteria={"press": jnp.where(kept, press[1:], jnp.nan)},
    )


@jax.jit
def _ridge_path(pool: _Pool, size: Array) -> _RidgePath:
    about, order = pool.about, pool.ranking.order
    used = jnp.arange(len(order), dtype=jnp.int32) < size
    scale = jnp.where(used, jnp.diag(about.hh)[order] ** -0.5, 0)
    kept = jax.nn.one_hot(order, len(about.hh), dtype=scale.dtype).T * scale[None]
    gram = kept.T @ about.hh @ kept
    return _RidgePath(pool, kept, ridge.decompose(gram, kept.T @ about.hy, jnp.trace(gram)))


def _ridge_errors(path: _RidgePath, block: Block) -> Float[Array, " penalties"]:
    spectrum = path.spectrum
    columns = path.pool.centred(block[0]) @ (path.kept @ spectrum.vectors)
    filters = 1 / (spectrum.values[:, None] + spectrum.penalties()[None])
    return _press_sums(path.pool, block, columns, spectrum.loadings, filters)


@jax.jit
def _best_ridge(path: _RidgePath, errors: Float[Array, " penalties"]) -> LinearFit:
    spectrum = path.spectrum
    penalty = spectrum.penalties()[jnp.argmin(errors)]
    return path.pool.fit(
        path.kept @ spectrum.readout(penalty), path.kept @ spectrum.whitener(penalty)
    )
