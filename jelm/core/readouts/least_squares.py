"""What the growth loop asks of a readout, and the answers of least squares: plain, or ridged.

A penalised readout ranks candidates by the score test, which needs no refitting:

    score = (r · h)² / (‖h⊥‖² + λ)

r is the residual, λ the ridge, and h⊥ the part of a candidate h that the network does not span.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core import equations
from jelm.core.equations import span_tolerance
from jelm.core.indexing import cut, pad_rows, paste
from jelm.core.lstsq import basis as bases
from jelm.core.lstsq.basis import SLAB, Basis, Extension, over_slabs
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.settings import pytree
from jelm.core.types import Problem

Layer: TypeAlias = Callable[[Array], Array]  # from rows of x to some neurons' outputs
Signs: TypeAlias = Float[Array, " m"] | None  # that the neurons' weights must have; 0 for either
_UNEQUAL_NOISE = 0.25
LEAST_RIDGE = 4e-4  # for each row: a neuron that hardly any row feels must not get a huge weight


class Errors(NamedTuple):
    """How well a readout fits."""

    mse: Float[Array, ""]
    press: Float[Array, ""]
    residual: Float[Array, "n k"]  # times the root of the row's weight
    leverage: Float[Array, " n"]
    curvature: Float[Array, " n"]  # of the loss, times the row's share of the weight


@pytree
class LeastSquares:
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖², on an orthonormal basis of the neurons.

    Every readout takes one neuron at a time by these functions, and its state has a `size`,
    intercept included.
    """

    loss = None

    def start(self, problem: Problem, capacity: int) -> Basis:
        """The intercept alone."""
        return bases.start(problem, capacity)

    def errors(self, fit: Basis | Extension, problem: Problem) -> Errors:
        """Of a state, or of an extension."""
        rows = len(problem.weight)
        residual = fit.residual[:, :rows].T * jnp.sqrt(problem.num_rows)
        leverage = fit.leverage[:rows]
        of_group = problem.design_effect * leverage  # a row's group leaves with it
        share = jnp.ones_like(leverage) / problem.num_rows  # the residual is already weighted
        press = equations.press(residual, of_group[:, None], share).mean()
        return Errors(bases.mean_square(fit.residual), press, residual, leverage, problem.share)

    def gains(self, state: Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        """How far each neuron of `layer` alone would lower the MSE; −∞ if it adds nothing."""
        return bases.gains(state, layer, problem)

    def extend(self, state: Basis, activation: Array, problem: Problem) -> Extension:
        """Refit with one more neuron."""
        return bases.extend(state, activation, problem)

    def append(self, state: Basis, extension: Extension, accepted: Array) -> Basis:
        """Take in `extension` if `accepted`."""
        return bases.append(state, extension, accepted)

    def refit(self, state: Basis, problem: Problem, wanted: Array) -> Basis:
        """Complete the fit, if `wanted`, after a step has added neurons. Here it is exact."""
        return state

    def finish(self, state: Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        """The intercept and then each neuron's weight, and the leave-one-out predictions."""
        return bases.readout(state), bases.held_out(state, problem)


@pytree
class Ridged(LeastSquares):
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + Σ λⱼ ‖βⱼ‖².

    λⱼ = `ridge` · (MSE + N / 2500), with the MSE as it was when neuron j was added. So a noisier
    target is shrunk more. A ridge is one more row, in which its neuron is √λ and all else is zero,
    so the basis of plain least squares serves, with a further column for each slot.
    """

    ridge: Array

    def start(self, problem: Problem, capacity: int) -> bases.Basis:
        rows = len(problem.weight)
        y, weight = pad_rows((problem.y, problem.weight), rows + bases.num_slots(capacity))
        basis = bases.start(problem._replace(y=y, weight=weight), capacity)
        return basis._replace(root_share=basis.root_share.at[rows:].set(1))

    def gains(self, state: bases.Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        h, count = layer(problem.x).T, len(problem.weight)
        root, residual = state.root_share[None, :count], state.residual[:, :count]
        overlap = products(state.vectors, state.size, h * root)
        mse = jnp.sum(residual**2, axis=1, keepdims=True) + 1e-30
        share = jnp.broadcast_to(root**2, residual.shape)
        rows = Rows(share[0], share, residual * root, residual**2 / mse)
        ridge = self._next_ridge(state, problem)
        return scores(h, overlap, rows, ridge, signs, _UNEQUAL_NOISE) / len(residual)

    def extend(self, state: bases.Basis, activation: Array, problem: Problem) -> bases.Extension:
        own_row = jax.nn.one_hot(state.size, len(state.vectors), dtype=activation.dtype)
        own_row *= jnp.sqrt(self._next_ridge(state, problem))
        return bases.extend(state, jnp.concatenate([activation, own_row]), problem)

    def finish(self, state: bases.Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        count, weights = len(problem.weight), bases.readout(state)
        if signs is not None:
            gram = state.loadings @ state.loadings.T
            weights = signed_least_squares(gram, state.loadings @ state.coordinates, signs)
            lost = (state.coordinates - state.loadings.T @ weights).T @ state.vectors
            state = state._replace(residual=state.residual + lost)
        real = state._replace(root_share=state.root_share[:count], leverage=state.leverage[:count])
        return weights, bases.held_out(real._replace(residual=state.residual[:, :count]), problem)

    def _next_ridge(self, state: bases.Basis, problem: Problem) -> Array:
        """λ for a mean over the rows, as the basis takes it."""
        noise = bases.mean_square(state.residual) / problem.effective_rows + LEAST_RIDGE
        return jnp.asarray(self.ridge, problem.x.dtype) * noise


def products(
    buffer: Float[Array, "slots width"], size: Int[Array, ""], others: Float[Array, "c n"]
) -> Float[Array, "slots c"]:
    """`buffer[:, :n] @ others.T`, for a buffer whose rows from `size` on are zero."""
    # A product of matrices has a large fixed cost, so it takes thicker slabs.
    thickness = min(SLAB * (1 + (len(others) > 1)), len(buffer))

    def fill(result: Array, first: Array) -> Array:
        slab = cut(buffer, first, thickness)[:, : others.shape[1]]
        # On a CPU, XLA would first copy the slab's transpose to multiply it by a single row.
        part = (slab @ others[0])[:, None] if len(others) == 1 else (others @ slab.T).T
        return paste(result, first, part)

    zeros = jnp.zeros((len(buffer), len(others)), others.dtype)
    return over_slabs(size, fill, zeros, thickness)  # type: ignore[no-any-return]


class Rows(NamedTuple):
    """What a readout makes of each row, times the row's share of the weight."""

    weight: Float[Array, " n"]  # in the inner product under which h⊥ is taken
    curvature: Float[Array, "k n"]  # of each output's loss
    residual: Float[Array, "k n"]
    surprise: Float[Array, "k n"]  # the squared residual, in units in which `curvature` is expected


def scores(
    h: Float[Array, "c n"],
    overlap: Float[Array, "slots c"],
    rows: Rows,
    ridge: Array,
    signs: Signs,
    unequal_noise: float,
    pending: Array | float = 0,
) -> Float[Array, " c"]:
    """Each candidate's score, summed over the outputs.

    `overlap` holds the candidates' coordinates in an orthonormal basis of the network. `pending` is
    the part of r · h that the present neurons would explain, if their fit were not yet complete.

    Where the rows on which h varies are noisier than the readout expects, the score is divided by
    that ratio to the power `unequal_noise`.
    """
    outputs, weights = len(rows.residual), jnp.vstack([rows.weight, rows.curvature, rows.surprise])
    correlation, first = jnp.split(h @ jnp.vstack([rows.residual, weights]).T, [outputs], axis=1)
    second, totals = h**2 @ weights.T, weights.sum(axis=1)
    mean = first[:, :1] / totals[0]
    variances = jnp.maximum(second - 2 * mean * first + mean**2 * totals[None], 1e-30)
    shared, curvature, surprise = jnp.split(variances, [1, 1 + outputs], axis=1)

    correlation -= pending
    novel = second[:, 0] - jnp.sum(overlap**2, axis=0)
    each = correlation**2 / (novel[:, None] * curvature / shared + ridge)
    each /= jnp.maximum(surprise / curvature, 1) ** unequal_noise
    if signs is not None:
        each = jnp.where(signs[:, None] * correlation < 0, 0, each)
    return jnp.where(novel > span_tolerance(h.dtype) * second[:, 0], each.sum(axis=1), -jnp.inf)
