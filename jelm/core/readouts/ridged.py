"""Least squares with a ridge, one neuron at a time.

A ridge λ on a neuron is one more row, in which that neuron is √λ and all else is zero. So the
basis of plain least squares serves, with a further column for each slot.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jelm.core.indexing import pad_rows
from jelm.core.lstsq import basis as bases
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.readouts import scores
from jelm.core.readouts.plain import Layer, LeastSquares, Signs
from jelm.core.settings import pytree
from jelm.core.types import Problem

_UNEQUAL_NOISE = 0.25


@pytree
class Ridged(LeastSquares):
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + Σ λⱼ ‖βⱼ‖².

    λⱼ = `ridge` · (MSE + N / 2500), with the MSE as it was when neuron j was added. So a noisier
    target is shrunk more.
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
        overlap = scores.products(state.vectors, state.size, h * root)
        mse = jnp.sum(residual**2, axis=1, keepdims=True) + 1e-30
        share = jnp.broadcast_to(root**2, residual.shape)
        rows = scores.Rows(share[0], share, residual * root, residual**2 / mse)
        ridge = self._next_ridge(state, problem)
        return scores.scores(h, overlap, rows, ridge, signs, _UNEQUAL_NOISE) / len(residual)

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
        noise = bases.mean_square(state.residual) / problem.effective_rows + scores.LEAST_RIDGE
        return jnp.asarray(self.ridge, problem.x.dtype) * noise
