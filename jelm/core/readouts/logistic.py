"""A logistic readout, one neuron at a time. With several outputs, each is one against the rest."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jelm.core.indexing import paste, round_up, write_if
from jelm.core.lstsq.basis import SLAB
from jelm.core.readouts import newton, scores
from jelm.core.readouts.newton import Fit
from jelm.core.readouts.plain import Errors, Layer, Signs
from jelm.core.settings import pytree
from jelm.core.types import Problem

_UNEQUAL_NOISE = 0.75  # stronger than for least squares: a rare surprise inflates the score most
_LEAST_NOISE = 0.01  # so that classes that can be separated keep finite weights


class State(NamedTuple):
    columns: Float[Array, "slots n"]  # ones, then each neuron's outputs
    fit: Fit

    @property
    def size(self) -> Int[Array, ""]:
        return self.fit.size


@pytree
class Logistic:
    """For targets of zeros and ones.

    A neuron's ridge is `ridge` times the mean of 4 p (1 − p) when it was added, so that noisier
    classes are shrunk more. In place of the MSE it reports exp(D / N) for the deviance D, so that
    N ln MSE is the deviance, and BIC and PRESS apply as they are.
    """

    ridge: Array

    def start(self, problem: Problem, capacity: int) -> State:
        (rows, outputs), dtype, count = problem.y.shape, problem.y.dtype, problem.effective_rows
        slots = round_up(capacity + 2, SLAB)  # a full network may still be extended in vain
        mean = (problem.share @ problem.y * count + 0.01) / (count + 0.02)
        intercept, zeros = jnp.log(mean / (1 - mean)), jnp.zeros((slots, outputs), dtype)
        row_weight = problem.share * jnp.mean(mean * (1 - mean))
        fit = Fit(
            size=jnp.int32(1),
            ridges=zeros[:, 0],
            weights=zeros.at[0].set(intercept),
            log_odds=jnp.broadcast_to(intercept[:, None], (outputs, rows)),
            descent=zeros,
            row_weight=row_weight,
            factor=jnp.eye(slots, dtype=dtype).at[0, 0].set(jnp.sqrt(row_weight.sum())),
        )
        return State(jnp.zeros((slots, rows), dtype).at[0].set(1), fit)

    def errors(self, state: State, problem: Problem) -> Errors:
        fit, leverage = state.fit, _leverage(state)
        left_out = _left_out(fit, problem.design_effect * leverage, problem)
        return Errors(
            mse=jnp.exp(newton.loss(fit, problem).sum() / _freedom(problem)),
            press=jnp.exp(newton.deviance(left_out, problem).sum() / _freedom(problem)),
            residual=newton.residual(fit, problem).T * jnp.sqrt(problem.weight)[:, None],
            leverage=leverage,
        )

    def gains(self, state: State, layer: Layer, problem: Problem, signs: Signs) -> Array:
        h, fit, share = layer(problem.x).T, state.fit, problem.share[None]
        overlap = scores.products(state.columns, fit.size, h * fit.row_weight[None])
        whitened = solve_triangular(fit.factor, jnp.hstack([overlap, fit.descent]), lower=True)
        overlap, descent = jnp.split(whitened, [len(h)], axis=1)
        residual, curvature = newton.residual(fit, problem), newton.curvature(fit, problem)
        rows = scores.Rows(fit.row_weight, curvature, share * residual, share * residual**2)
        ridge = self._next_ridge(fit, problem)
        fall = scores.scores(h, overlap, rows, ridge, signs, _UNEQUAL_NOISE, overlap.T @ descent)
        return -self.errors(state, problem).mse * jnp.expm1(-fall / _freedom(problem))

    def extend(self, state: State, activation: Array, problem: Problem) -> State:
        columns = paste(state.columns, state.size, activation[None])
        ridges = state.fit.ridges.at[state.size].set(self._next_ridge(state.fit, problem))
        fit = state.fit._replace(size=state.size + 1, ridges=ridges)
        return State(columns, newton.improve(columns, fit, problem))

    def append(self, state: State, extension: State, accepted: Array) -> State:
        fit = jax.tree.map(lambda *pair: jnp.where(accepted, *pair), extension.fit, state.fit)
        blank = jnp.zeros_like(fit.row_weight)
        return State(write_if(~accepted, extension.columns, state.size, blank), fit)

    def finish(self, state: State, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        columns, fit = state
        fit = fit if signs is None else newton.with_signs(columns, fit, problem, signs)
        return fit.weights, _left_out(fit, _leverage(State(columns, fit)), problem).T

    def _next_ridge(self, fit: Fit, problem: Problem) -> Array:
        noise = 4 * newton.curvature(fit, problem).mean(axis=0).sum() + _LEAST_NOISE
        return jnp.asarray(self.ridge, noise.dtype) * noise / problem.effective_rows


def _freedom(problem: Problem) -> float:
    """A neuron seldom matters to all of K classes, so it is charged as √K parameters."""
    return math.sqrt(problem.y.shape[1])


def _leverage(state: State) -> Float[Array, " n"]:
    whitened = solve_triangular(state.fit.factor, state.columns, lower=True)
    return state.fit.row_weight * jnp.sum(whitened**2, axis=0)


def _left_out(fit: Fit, leverage: Float[Array, " n"], problem: Problem) -> Float[Array, "k n"]:
    """Each row's log-odds after one step of Newton's method without it."""
    divisor = jnp.maximum(fit.row_weight * jnp.maximum(1 - leverage, 1e-3), 1e-30)
    reach = leverage * problem.share / divisor
    return fit.log_odds - reach[None] * newton.residual(fit, problem)
