"""Layers that are drawn and never trained, under a ridge readout chosen by leave-one-out."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core import fixed, moments, ridge
from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.linalg import leave_one_out, span_tolerance
from jelm.core.pool.table import Fitted, Table
from jelm.core.settings import pytree, static
from jelm.core.types import Key, Problem, PyTree

_JUDGES = 2048  # rows whose leave-one-out error chooses the penalty


@pytree
class Linear:
    """The inputs themselves. Past `max_neurons` of them, their products with that many rows."""

    max_neurons: int = static(default=2048)
    reads_warped = False
    by_fold = False

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        problem = table.problem._replace(x=table.plain)
        rows, inputs = problem.x.shape
        wide = inputs > min(rows, self.max_neurons)
        return fit(linear, self._span(problem) if wide else None, problem, driver)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        return working_bytes(min(rows, inputs, self.max_neurons), inputs, outputs)

    @jax.jit
    def _span(self, problem: Problem) -> Float[Array, "d m"]:
        return jnp.linalg.qr(problem.x[: self.max_neurons].T).Q


def linear(span: Float[Array, "d m"] | None, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return x if span is None else x @ span


def fit(
    activate: Callable[[PyTree, Array], Array], neurons: PyTree, problem: Problem, driver: Driver
) -> Fitted:
    sums = fixed.layer_moments(activate, neurons, problem, driver)
    fitted = _read_out(activate, neurons, sums, problem)
    return Fitted(fitted.network, fixed.held_out(fitted, problem, driver), len(fitted.mean))


@jax.jit(static_argnames="activate")
def _read_out(
    activate: Callable[[PyTree, Array], Array],
    neurons: PyTree,
    sums: moments.Moments,
    problem: Problem,
) -> fixed.LinearFit:
    about = moments.centred(sums)
    size = jnp.trace(about.hh) + about.rows * jnp.sum(about.mean_h**2)
    spectrum = ridge.decompose(about.hh, about.hy, size)
    x, y, weight = (part[:_JUDGES] for part in fixed.blocks_of(problem))
    rotated = (activate(neurons, x) - about.mean_h[None]) @ spectrum.vectors

    penalties = spectrum.penalties()
    shrink = 1 / (spectrum.values[:, None] + penalties[None])
    leverage = weight[:, None] * (1 / about.rows + rotated**2 @ shrink)
    readouts = shrink[:, :, None] * spectrum.loadings[:, None]
    residual = (y - about.mean_y[None])[:, None] - jnp.tensordot(rotated, readouts, axes=1)
    press = weight @ jnp.sum(leave_one_out(residual, leverage[:, :, None]) ** 2, axis=2)
    # Where a row is fitted to within rounding, its leave-one-out error would read as zero.
    sound = leverage.max(axis=0) < 1 - 10 * span_tolerance(leverage.dtype)
    penalty = penalties[jnp.argmin(jnp.where(sound, press, jnp.inf))]
    readout, whitener = spectrum.readout(penalty), spectrum.whitener(penalty)
    return fixed.linear_fit(activate, neurons, about, readout, whitener)


def working_bytes(width: int, inputs: int, outputs: int) -> int:
    return 4 * (width * (8 * width + 4 * BLOCK_ROWS + 2 * inputs) + 128 * _JUDGES * outputs)
