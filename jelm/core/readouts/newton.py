"""A readout for any smooth loss ℓ, by Newton's method, one neuron at a time.

    β = argmin Σ wᵢ ℓ(fᵢ, yᵢ) + ½ Σ λⱼ βⱼ²,    f = hβ

r = −∂ℓ/∂f is a row's residual, and W its curvature. The outputs share one Hessian, under their
mean W. For one output a step with it is Newton's, and for more it preconditions conjugate
gradients. Sums over rows are means here, so λ is divided by the number of rows.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jelm.core import lockstep
from jelm.core.equations import epsilon
from jelm.core.indexing import cut, paste, round_up, take, write_if
from jelm.core.loss import Loss
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.readouts.least_squares import SLAB, Errors, Layer, Signs, over_slabs
from jelm.core.readouts.ridged import LEAST_RIDGE, Rows, products, scores
from jelm.core.settings import pytree
from jelm.core.types import Problem

_STEPS = 3  # with one Hessian
_LENGTHS = 1.7, 1, 0.5, 0.12  # to try for a step, as multiples of Newton's, which can overshoot
_UNEQUAL_NOISE = 0.75  # stronger than for least squares: a rare surprise inflates the score most
_LEAST_NOISE = 0.01  # so that classes that can be separated keep finite weights
_NEARLY_SEPARATED = 0.3  # the share of the classes' variance that is left unexplained
_TINY = 1e-30


class Fit(NamedTuple):
    size: Int[Array, ""]  # columns in use
    ridges: Float[Array, " slots"]
    weights: Float[Array, "slots k"]
    outputs: Float[Array, "k n"]  # f
    residual: Float[Array, "k n"]  # r
    curvature: Float[Array, "k n"]  # W, times the row's share
    level: Float[Array, ""]  # what stands for ln MSE
    width: Float[Array, "k 1"]  # the typical size of an error
    # These four are as at the last refit, but that the factor has a row for each neuron since.
    descent: Float[Array, "slots k"]  # minus the gradient
    noise: Float[Array, ""]  # the dispersion φ = Σ (w r)² / Σ w W, over the number of rows
    row_weight: Float[Array, " n"]  # the shared curvature
    factor: Float[Array, "slots slots"]  # Cholesky's, of the Hessian under `row_weight`

    def solve(self, right: Array, transposed: bool = False) -> Array:
        """factor⁻¹ · `right`. LAPACK stores by columns, so it takes the transpose with no copy."""
        return solve_triangular(self.factor.T, right, trans=int(not transposed))


class State(NamedTuple):
    columns: Float[Array, "slots n"]  # ones, then each neuron's outputs
    fit: Fit

    @property
    def size(self) -> Int[Array, ""]:
        return self.fit.size


@pytree
class Newton:
    """A neuron's ridge is `ridge` times the noise when it was added, so noise shrinks it.

    In place of the MSE it reports a number that starts at 1, and whose N ln falls with each neuron
    by twice the fall in the total loss over the dispersion. So BIC and PRESS apply as they are.
    """

    loss: Loss
    ridge: Array

    def start(self, problem: Problem, capacity: int) -> State:
        (rows, outputs), dtype, count = problem.y.shape, problem.y.dtype, problem.effective_rows
        slots = round_up(capacity + 2, SLAB)  # a full network may still be extended in vain
        zeros, ones = jnp.zeros((slots, outputs), dtype), jnp.ones((1, rows), dtype)
        intercept, first = zeros[0], zeros.at[0].set(1)
        if self.loss.of_classes:
            mean = (problem.share @ problem.y * count + 0.01) / (count + 0.02)
            intercept = jnp.log(mean / (1 - mean) if self.loss.link == "logit" else mean)
        fit = Fit(
            size=jnp.int32(1),
            ridges=zeros[:, 0],
            weights=first * intercept[None],
            outputs=intercept[:, None] * ones,
            residual=0 * problem.y.T,
            curvature=0 * problem.y.T,
            level=zeros[0, 0],
            width=first[:1].T,
            descent=zeros,
            noise=zeros[0, 0],
            row_weight=0 * ones[0],
            factor=jnp.eye(slots, dtype=dtype),
        )

        def centred(_: Array, fit: Fit) -> Fit:
            return self._moved(self._with_width(fit, problem), first, ones, problem)[0]

        if self.loss.units == "standard":  # the mean is the best intercept
            fit = self._differentiated(fit, problem)
        else:
            fit = lax.fori_loop(0, 12, centred, fit)
        fit = self._with_noise(fit, problem)
        fit = fit._replace(factor=fit.factor.at[0, 0].set(jnp.sqrt(fit.row_weight.sum() + _TINY)))
        return State(jnp.zeros((slots, rows), dtype).at[0].set(1), fit)

    def errors(self, state: State, problem: Problem) -> Errors:
        fit, leverage = state.fit, _leverage(state)
        left_out = self._left_out(fit, problem.design_effect * leverage, problem)
        excess = self._rise(fit, left_out, problem) / self._unit(fit, problem)
        residual = fit.residual.T * jnp.sqrt(problem.weight)[:, None]
        mse, press = jnp.exp(fit.level), jnp.exp(fit.level + excess)
        return Errors(mse, press, residual, leverage, fit.row_weight)

    def gains(self, state: State, layer: Layer, problem: Problem, signs: Signs) -> Array:
        h, fit = layer(problem.x).T, state.fit
        overlap = products(state.columns, fit.size, h * fit.row_weight[None])
        whitened = fit.solve(jnp.hstack([overlap, fit.descent]))
        overlap, descent = jnp.split(whitened, [len(h)], axis=1)
        pull = problem.share[None] * fit.residual
        expected = 1 / problem.effective_rows if self.loss.of_classes else fit.noise
        surprise = pull**2 * problem.design_effect / expected
        curvature, ridge = self._steady_curvature(fit, problem), self._next_ridge(fit)
        rows = Rows(fit.row_weight, curvature, pull, surprise, _UNEQUAL_NOISE)
        score = scores(h, overlap, rows, ridge, signs, pending=overlap.T @ descent)
        return -jnp.exp(fit.level) * jnp.expm1(-score / 2 / self._unit(fit, problem))

    def extend(self, state: State, activation: Array, problem: Problem) -> State:
        """Move along the part of the neuron that the others do not span. `refit` does the rest."""
        fit, size, ridge = state.fit, state.size, self._next_ridge(state.fit)
        weighted = activation * fit.row_weight
        overlap = products(state.columns, size, weighted[None])[:, 0]
        overlap, norm = fit.solve(overlap), weighted @ activation
        novel = jnp.maximum(norm - overlap @ overlap, 64 * epsilon(norm.dtype) * norm) + ridge
        direction = -fit.solve(overlap, transposed=True).at[size].set(-1)
        factor = paste(fit.factor, size, overlap.at[size].set(jnp.sqrt(novel + _TINY))[None])
        fit = fit._replace(size=size + 1, ridges=fit.ridges.at[size].set(ridge), factor=factor)
        columns = paste(state.columns, size, activation[None])
        change = _combined(columns, fit.size, direction[:, None])

        def search(_: Array, carry: tuple[Fit, Array]) -> tuple[Fit, Array]:
            fit, fall = self._moved(carry[0], direction[:, None], change, problem)
            return fit, carry[1] + fall

        new, fall = lax.fori_loop(0, 2, search, (fit, jnp.zeros_like(fit.level)))
        if self._takes_mean_curvature:  # among rows of less, chance alone lowers the loss by more
            slope = (fit.residual * change) @ problem.share
            fall = jnp.minimum(fall, slope @ slope / (2 * novel))
        return State(columns, new._replace(level=fit.level - fall / self._unit(fit, problem)))

    def append(self, state: State, extension: State, accepted: Array) -> State:
        blank = jnp.zeros_like(state.fit.row_weight)
        columns = write_if(~accepted, extension.columns, state.size, blank)
        return State(columns, _either(accepted, extension.fit, state.fit))

    def refit(self, state: State, problem: Problem, wanted: Array) -> State:
        """Factor the Hessian anew, and take a few steps with it."""
        columns, old = state

        def step(_: Array, carry: tuple[Fit, Array, Array, Array]) -> tuple[Fit, ...]:
            fit, last_direction, last_descent, last_size = carry
            newton = fit.solve(fit.solve(fit.descent), transposed=True)
            momentum = jnp.sum(newton * (fit.descent - last_descent), axis=0) / last_size
            direction = newton + jnp.maximum(momentum, 0)[None] * last_direction  # Polak-Ribière
            moved, _ = self._moved(fit, direction, _combined(columns, fit.size, direction), problem)
            size = jnp.sum(newton * fit.descent, axis=0) + _TINY
            return self._with_descent(columns, moved, problem), direction, fit.descent, size  # type: ignore[return-value]

        def improved() -> Fit:
            zeros, fit = jnp.zeros_like(old.weights), self._linearised(columns, old, problem)
            fit = self._with_width(fit, problem)  # r and W follow it after the first step
            fit = lax.fori_loop(0, _STEPS, step, (fit, zeros, zeros, zeros[0] + jnp.inf))[0]
            return _either(wanted, fit, old)

        return State(columns, lax.cond(lockstep.greatest(wanted), improved, lambda: old))

    def finish(self, state: State, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        columns, fit = state

        def signed_step(turn: Array, fit: Fit) -> Fit:
            fit = self._linearised(columns, fit, problem)
            gram = fit.factor @ fit.factor.T
            weights = signed_least_squares(gram, gram @ fit.weights + fit.descent, signs)  # type: ignore[arg-type]
            # After the first step both ends have the signs, and so has every point between them.
            direction = weights - fit.weights
            nearer, _ = self._moved(fit, direction, direction.T @ columns, problem, (0, 1))
            whole = fit._replace(weights=weights, outputs=weights.T @ columns)
            return _either(turn == 0, self._differentiated(whole, problem), nearer)

        fit = fit if signs is None else lax.fori_loop(0, 6, signed_step, fit)
        return fit.weights, self._left_out(fit, _leverage(State(columns, fit)), problem).T

    @property
    def _takes_mean_curvature(self) -> bool:
        """A row's own may vanish, as it does for a quantile, unless an expected one is given."""
        return self.loss.curvature is None and self.loss.link == "identity"

    def _arguments(self, fit: Fit, f: Array, problem: Problem) -> tuple[Array, Array, Array]:
        """The outputs, the target and the settings, in the units that the loss takes."""
        dtype = {"f": f.dtype}  # whole numbers and booleans keep their type
        y, given = problem.y.T, self.loss.settings
        settings = jax.tree.map(lambda a: jnp.asarray(a, dtype.get(jnp.result_type(a).kind)), given)
        if self.loss.units == "errors":
            return (f - y) / fit.width, jnp.zeros_like(y), settings
        if self.loss.units == "standard" or problem.target_units is None:
            return f, y, settings
        centre, spread = problem.target_units[:, :, None]
        y = y * jnp.exp(centre) if self.loss.link == "log" else y * spread + centre
        return f * spread + centre, y, settings

    def _losses(self, fit: Fit, f: Array, problem: Problem) -> Float[Array, "k n"]:
        losses = jnp.asarray(self.loss.value(*self._arguments(fit, f, problem)), f.dtype)
        if losses.shape != f.shape:
            raise ValueError(f"a loss must return a value for each entry of f, not {losses.shape}")
        losses *= fit.width if self.loss.units == "errors" else 1
        return jnp.where(problem.weight[None] > 0, losses, 0)

    def _rise(self, fit: Fit, f: Array, problem: Problem) -> Array:
        """Of the mean loss, from the fit's outputs to `f`. Row by row, which rounds less."""
        rises = self._losses(fit, f, problem) - self._losses(fit, fit.outputs, problem)
        return rises.sum(axis=0) @ problem.share

    def _differentiated(self, fit: Fit, problem: Problem) -> Fit:
        """With r and W. A difference over a typical error gives a corner a curvature too."""
        exists = problem.weight[None] > 0
        slope = jax.grad(lambda f: self._losses(fit, f, problem).sum())
        if self.loss.curvature is None:
            step = fit.width if self.loss.link == "identity" else fit.width / 8
            shifts = jnp.stack([-step, 0 * step, step])
            below, at, above = jax.vmap(slope)(fit.outputs[None] + shifts)
            curvature = jnp.maximum(above - below, 0) / (2 * step)
        else:
            at = slope(fit.outputs)
            curvature = self.loss.curvature(*self._arguments(fit, fit.outputs, problem))
            if self.loss.units == "raw" and problem.target_units is not None:
                curvature *= problem.target_units[1, :, None] ** 2
        curvature = jnp.where(exists, curvature + jnp.zeros_like(at), 0) * problem.share[None]
        return fit._replace(residual=jnp.where(exists, -at, 0), curvature=curvature)

    def _steady_curvature(self, fit: Fit, problem: Problem) -> Float[Array, "k n"]:
        if self._takes_mean_curvature:
            return fit.curvature.sum(axis=1, keepdims=True) * problem.share[None]
        return fit.curvature

    def _with_width(self, fit: Fit, problem: Problem) -> Fit:
        """Nearer to the s with mean |e| / (|e| + s) = ½: like the median, but needs no sort."""
        if self.loss.link != "identity":
            return fit
        errors, width = jnp.abs(problem.y.T - fit.outputs), fit.width
        width *= (2 * (errors / (errors + width)) @ problem.share[:, None]) ** 2
        width = jnp.maximum(width, 0.02 * errors @ problem.share[:, None] + 1e-6)
        return fit._replace(width=width)

    def _with_noise(self, fit: Fit, problem: Problem) -> Fit:
        curvature = self._steady_curvature(fit, problem)
        squares = jnp.sum((problem.share[None] * fit.residual) ** 2)
        noise = problem.design_effect * squares / (curvature.sum() + _TINY)
        noise += (100 * epsilon(noise.dtype)) ** 2 * curvature.sum() + _TINY
        if self.loss.of_classes:  # a softmax counts a confusion of two classes once, and not twice
            noise = (0.5 if self.loss.link == "softmax" else 1) / problem.effective_rows
        return fit._replace(noise=noise, row_weight=curvature.mean(axis=0))

    def _with_descent(self, columns: Array, fit: Fit, problem: Problem) -> Fit:
        pull = problem.share[None] * fit.residual
        descent = products(columns, fit.size, pull) - fit.ridges[:, None] * fit.weights
        return fit._replace(descent=descent)

    def _linearised(self, columns: Array, fit: Fit, problem: Problem) -> Fit:
        """`fit` with the gradient and the Hessian at its weights."""
        slots, fit = len(columns), self._with_noise(fit, problem)

        def fill(gram: Array, first: Array) -> Array:  # the lower triangle
            weighted = cut(columns, first, SLAB) * fit.row_weight[None]
            return paste(gram, first, products(columns, first + SLAB, weighted).T)

        gram = over_slabs(fit.size, fill, jnp.zeros((slots, slots), columns.dtype))
        rounding = epsilon(gram.dtype) * (64 * jnp.diag(gram) + 1e-5 * gram[0, 0]) + _TINY
        added = jnp.where(jnp.arange(slots, dtype=jnp.int32) < fit.size, fit.ridges + rounding, 1)
        factor = lax.linalg.cholesky(gram + jnp.diag(added), symmetrize_input=False)
        return self._with_descent(columns, fit._replace(factor=factor), problem)

    def _moved(
        self,
        fit: Fit,
        direction: Float[Array, "slots k"],
        change: Float[Array, "k n"],
        problem: Problem,
        within: tuple[float, float] = (-math.inf, math.inf),
    ) -> tuple[Fit, Array]:
        """Search along `direction`, which adds `change` to f. Also gives how far the loss fell."""

        def at(multiple: Array) -> Fit:
            lengths = jnp.clip(multiple * newton, *within)
            weights = fit.weights + lengths[None] * direction
            return fit._replace(weights=weights, outputs=fit.outputs + lengths[:, None] * change)

        def fall(new: Fit) -> Array:
            penalty = jnp.sum(fit.ridges @ (new.weights**2 - fit.weights**2)) / 2
            return jnp.nan_to_num(-self._rise(fit, new.outputs, problem) - penalty, nan=-jnp.inf)

        slope = (fit.residual * change) @ problem.share
        curvature = fit.curvature + fit.row_weight[None] / 64
        bend = jnp.sum(curvature * change**2, axis=1) + fit.ridges @ direction**2
        newton = (slope - fit.ridges @ (fit.weights * direction)) / (bend + _TINY)
        # A step of more than a few standard deviations, or powers of e, is never Newton's to judge.
        reach = jnp.max(jnp.abs(newton[:, None] * change) * (problem.weight > 0)[None], axis=1)
        newton /= jnp.maximum(reach / 8, 1)
        multiples = jnp.array(_LENGTHS, newton.dtype)
        falls = jax.vmap(lambda multiple: fall(at(multiple)))(multiples)
        best = jnp.where(falls.max() > 0, take(multiples, jnp.argmax(falls)), 0)
        return self._differentiated(at(best), problem), jnp.maximum(falls.max(), 0)

    def _left_out(self, fit: Fit, leverage: Array, problem: Problem) -> Float[Array, "k n"]:
        """Each row's outputs after one step of Newton's method without it."""
        divisor = jnp.maximum(fit.row_weight * jnp.maximum(1 - leverage, 1e-3), _TINY)
        reach = leverage * problem.share / divisor
        return fit.outputs - reach[None] * fit.residual

    def _next_ridge(self, fit: Fit) -> Array:
        """For classes the noise is taken as the mean of 4 p (1 − p)."""
        curvature, ridge = fit.row_weight.sum(), jnp.asarray(self.ridge, fit.noise.dtype)
        if self.loss.of_classes:
            return ridge * (4 * curvature + _LEAST_NOISE) * fit.noise
        return ridge * (fit.noise + LEAST_RIDGE * curvature)

    def _unit(self, fit: Fit, problem: Problem) -> Array:
        """The fall in the mean loss that lowers `level` by 1.

        A neuron seldom matters to all of K outputs, so it is charged as √K parameters. Once classes
        are nearly separated, few rows are left in doubt, and the BIC would stop too soon.
        """
        unit = fit.noise * problem.effective_rows * math.sqrt(problem.y.shape[1]) / 2
        if not self.loss.of_classes:
            return unit
        mean = problem.share @ problem.y
        unexplained = fit.row_weight.sum() / (jnp.mean(mean * (1 - mean)) + _TINY)
        return unit * jnp.sqrt(jnp.clip(unexplained / _NEARLY_SEPARATED, 0.05, 1))


def _leverage(state: State) -> Float[Array, " n"]:
    columns, fit = state
    inverse = fit.solve(jnp.eye(len(columns), dtype=columns.dtype))

    def add(total: Array, first: Array) -> Array:
        whitened = _combined(columns, first + SLAB, cut(inverse, first, SLAB).T)
        return total + jnp.sum(whitened**2, axis=0)

    return fit.row_weight * over_slabs(fit.size, add, jnp.zeros_like(fit.row_weight))  # type: ignore[no-any-return]


def _combined(columns: Array, size: Array, weights: Float[Array, "slots k"]) -> Array:
    def add(total: Array, first: Array) -> Array:
        return total + cut(weights, first, SLAB).T @ cut(columns, first, SLAB)

    return over_slabs(size, add, jnp.zeros((weights.shape[1], columns.shape[1]), columns.dtype))  # type: ignore[no-any-return]


def _either(wanted: Array, new: Fit, old: Fit) -> Fit:
    return jax.tree.map(lambda *pair: jnp.where(wanted, *pair), new, old)  # type: ignore[no-any-return]
