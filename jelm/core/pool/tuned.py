"""Radial neurons whose widths are learnt, one for each input, on a target without skew."""

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jelm.core.driver import Driver
from jelm.core.pool.radial import Radial, matern
from jelm.core.pool.skew import Skew, measure_skew
from jelm.core.pool.table import Fitted, Table
from jelm.core.settings import pytree
from jelm.core.types import Key, Predictor, Problem

_ROWS = 384  # that the widths are learnt from, at a cost that grows with their cube
_STEPS = 10
_ADAM = optax.adam(optax.linear_schedule(0.4, 0.08, _STEPS), b1=0.7, b2=0.9)
_FIRST_NOISE, _LEAST_NOISE = 0.1, 1e-3  # as shares of the signal's variance


@pytree
class Skewed:
    """A network that was fitted without the target's skew."""

    network: Predictor
    shift: Float[Array, " k"]
    skew: Skew

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.skew.restore(self.network(x) + self.shift[None])


@pytree
class Tuned:
    """The widths are those under which a Gaussian process finds some of the rows likeliest."""

    radial: Radial
    freedom: Array | float = 0.25  # the prior's standard deviation of each width's logarithm
    unskew: Array | bool = True
    reads_warped = True
    by_fold = False

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        skew, problem, sharpness = self._tune(table)
        fitted: Fitted = _restore(self.radial.fit_with(sharpness, problem, driver), skew, problem)
        return fitted

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        tuning = 4 * (4 * rows * outputs + 8 * _ROWS * (_ROWS + inputs))
        return max(tuning, self.radial.working_bytes(rows, inputs, outputs))

    @jax.jit
    def _tune(self, table: Table) -> tuple[Skew, Problem, Float[Array, " d"]]:
        problem = table.problem
        skew = measure_skew(problem.y, problem.weight, self.unskew & ~table.link.classes)
        problem = problem._replace(y=skew.remove(problem.y))
        # The last rows, since on a large table only the first are held out.
        first = jnp.maximum(problem.num_rows.astype(jnp.int32) - _ROWS, 0)
        count = min(len(problem.x), _ROWS)
        x, y, weight = (lax.dynamic_slice_in_dim(part, first, count) for part in problem[:3])
        even, freedom = self.radial.even_sharpness(problem), jnp.asarray(self.freedom, x.dtype)
        return skew, problem, even * likeliest_stretch(even[None] * x, y, weight, freedom)


def likeliest_stretch(
    x: Float[Array, "n d"], y: Float[Array, "n k"], weight: Float[Array, " n"], freedom: Array
) -> Float[Array, " d"]:
    """A factor for each input, from a few steps of Adam on the posterior."""
    weight /= weight.sum() / jnp.sum(weight > 0, dtype=weight.dtype)

    def cost(logs: Float[Array, " d+2"]) -> Array:
        each, common, noise = logs[:-2], logs[-2], _FIRST_NOISE * jnp.exp(logs[-1]) + _LEAST_NOISE
        prior = jnp.sum((each / freedom) ** 2) / 2 + common**2 / 8
        return prior + surprise(matern(x, x, jnp.exp(each + common)), noise, y, weight)

    def step(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        logs, moments = state
        slope = jax.grad(cost)(logs)
        with jax.numpy_dtype_promotion("standard"):  # optax raises a float to an integer power
            updates, moments = _ADAM.update(jnp.where(jnp.isfinite(slope), slope, 0), moments)
        return logs + updates.astype(logs.dtype), moments

    start = jnp.zeros(x.shape[1] + 2, x.dtype)
    logs, _ = lax.fori_loop(0, _STEPS, step, (start, _ADAM.init(start)))
    return jnp.exp(logs[:-2] + logs[-2])


def surprise(
    kernel: Float[Array, "n n"], noise: Array, y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, ""]:
    """−ln likelihood of an output, less a constant, at the likeliest scale of the kernel."""
    root, exists = jnp.sqrt(weight)[:, None], weight > 0
    covariance = root * kernel * root.T + jnp.diag(jnp.where(exists, noise, 1))
    factor = jnp.linalg.cholesky(covariance, symmetrize_input=False)
    whitened = solve_triangular(factor, root * (y - weight[None] @ y / weight.sum()), lower=True)
    misfit = exists.sum(dtype=y.dtype) / 2 * jnp.log(jnp.sum(whitened**2) + 1e-12)
    return misfit + jnp.log(jnp.diag(factor)).sum()


@jax.jit
def _restore(fitted: Fitted, skew: Skew, problem: Problem) -> Fitted:
    network, held_out, count = fitted
    shift = skew.shift(problem.y - held_out, problem.weight)
    return Fitted(Skewed(network, shift, skew), skew.restore(held_out + shift[None]), count)
