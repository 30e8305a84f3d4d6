"""Newton's method for logistic regression on a buffer of columns. Each output is fitted alone.

    β = argmin Σ wᵢ [ln(1 + exp zᵢ) − yᵢ zᵢ] + ½ Σ λⱼ βⱼ²,    z = hβ

The outputs share one Hessian, under their mean curvature p (1 − p). For one output a step with it
is Newton's, and for more it preconditions conjugate gradients.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jelm.core.equations import epsilon
from jelm.core.indexing import cut, paste, take
from jelm.core.lstsq.basis import SLAB, over_slabs
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.readouts.scores import products
from jelm.core.types import Problem

_STEPS = 3  # with one Hessian
_LENGTHS = 1.6, 1, 0.4, 0.1  # to try for a step, as multiples of Newton's, which can overshoot


class Fit(NamedTuple):
    """Sums over rows are means here, so the ridges are divided by the number of rows."""

    size: Int[Array, ""]  # columns in use
    ridges: Float[Array, " slots"]
    weights: Float[Array, "slots k"]
    log_odds: Float[Array, "k n"]
    descent: Float[Array, "slots k"]  # minus the gradient
    row_weight: Float[Array, " n"]  # the shared curvature, as it was before the last steps
    factor: Float[Array, "slots slots"]  # Cholesky's, of the Hessian under `row_weight`


def residual(fit: Fit, problem: Problem) -> Float[Array, "k n"]:
    return problem.y.T - jax.nn.sigmoid(fit.log_odds)


def curvature(fit: Fit, problem: Problem) -> Float[Array, "k n"]:
    return problem.share[None] * jax.nn.sigmoid(fit.log_odds) * jax.nn.sigmoid(-fit.log_odds)


def deviance(log_odds: Float[Array, "k n"], problem: Problem) -> Float[Array, " k"]:
    """Twice the mean negative log-likelihood."""
    return 2 * jax.nn.softplus((1 - 2 * problem.y.T) * log_odds) @ problem.share


def loss(fit: Fit, problem: Problem) -> Float[Array, " k"]:
    return deviance(fit.log_odds, problem) + fit.ridges @ fit.weights**2


def improve(columns: Float[Array, "slots n"], fit: Fit, problem: Problem) -> Fit:
    """Factor the Hessian at `fit`, and take a few steps with it."""

    def step(_: Array, carry: tuple[Fit, Array, Array, Array]) -> tuple[Fit, Array, Array, Array]:
        fit, last_direction, last_descent, last_size = carry
        newton = cho_solve((fit.factor, True), fit.descent)
        momentum = jnp.sum(newton * (fit.descent - last_descent), axis=0) / last_size
        direction = newton + jnp.maximum(momentum, 0)[None] * last_direction  # Polak and Ribière's
        moved = _with_descent(columns, _line_search(columns, fit, direction, problem), problem)
        return moved, direction, fit.descent, jnp.sum(newton * fit.descent, axis=0) + 1e-30

    zeros = jnp.zeros_like(fit.weights)
    start = _linearised(columns, fit, problem), zeros, zeros, jnp.full_like(zeros[0], jnp.inf)
    return lax.fori_loop(0, _STEPS, step, start)[0]  # type: ignore[no-any-return]


def with_signs(columns: Array, fit: Fit, problem: Problem, signs: Array) -> Fit:
    """The best fit whose weights have the given signs."""

    def step(turn: Array, fit: Fit) -> Fit:
        fit = _linearised(columns, fit, problem)
        gram = fit.factor @ fit.factor.T
        weights = signed_least_squares(gram, gram @ fit.weights + fit.descent, signs)
        # After the first step both ends have the signs, and so has every point between them.
        weights = jnp.where(turn == 0, weights, (weights + fit.weights) / 2)
        return fit._replace(weights=weights, log_odds=weights.T @ columns)

    return lax.fori_loop(0, 5, step, fit)  # type: ignore[no-any-return]


def _linearised(columns: Array, fit: Fit, problem: Problem) -> Fit:
    """`fit` with the gradient and the Hessian at its weights."""
    slots, row_weight = len(columns), curvature(fit, problem).mean(axis=0)

    def fill(gram: Array, first: Array) -> Array:  # the lower triangle
        part = products(columns, first + SLAB, cut(columns, first, SLAB) * row_weight[None])
        return paste(gram, first, part.T)

    gram = over_slabs(fit.size, fill, jnp.zeros((slots, slots), columns.dtype))
    rounding = 64 * epsilon(gram.dtype) * jnp.diag(gram) + 1e-12  # could make it indefinite
    added = jnp.where(jnp.arange(slots, dtype=jnp.int32) < fit.size, fit.ridges + rounding, 1)
    factor = lax.linalg.cholesky(gram + jnp.diag(added), symmetrize_input=False)
    return _with_descent(columns, fit._replace(row_weight=row_weight, factor=factor), problem)


def _with_descent(columns: Array, fit: Fit, problem: Problem) -> Fit:
    of_rows = products(columns, fit.size, problem.share[None] * residual(fit, problem))
    return fit._replace(descent=of_rows - fit.ridges[:, None] * fit.weights)


def _line_search(columns: Array, fit: Fit, direction: Array, problem: Problem) -> Fit:
    def add(total: Array, first: Array) -> Array:
        return total + cut(direction, first, SLAB).T @ cut(columns, first, SLAB)

    def moved(length: Float[Array, " k"]) -> Fit:
        weights = fit.weights + length[None] * direction
        return fit._replace(weights=weights, log_odds=fit.log_odds + length[:, None] * change)

    change = over_slabs(fit.size, add, jnp.zeros_like(fit.log_odds))
    bend = jnp.sum(curvature(fit, problem) * change**2, axis=1) + fit.ridges @ direction**2
    newton = jnp.sum(fit.descent * direction, axis=0) / (bend + 1e-30)
    multiples = jnp.array(_LENGTHS, newton.dtype)
    losses = jax.vmap(lambda multiple: loss(moved(multiple * newton), problem))(multiples)
    return moved(take(multiples, jnp.argmin(losses, axis=0)) * newton)
