"""Least squares with a ridge for each neuron, and the score test that `newton` shares.

A penalised readout ranks candidates by the score test, which needs no refitting:

    score = (r · h)² / (‖h⊥‖² + λ)

r is the residual, λ the ridge, and h⊥ the part of a candidate h that the network does not span.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core.equations import span_tolerance
from jelm.core.indexing import cut, pad_rows, paste
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.readouts import least_squares
from jelm.core.readouts.least_squares import SLAB, Basis, Extension, Layer, LeastSquares, Signs
from jelm.core.settings import pytree
from jelm.core.types import Problem

_UNEQUAL_NOISE = 0.25
_ONE_SWEEP = 3e-4  # of a neuron's mean square
LEAST_RIDGE = 4e-4  # for each row: a neuron that hardly any row feels must not get a huge weight


@pytree
class Ridged(LeastSquares):
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + Σ λⱼ ‖βⱼ‖².

    λⱼ = `ridge` · (MSE + N / 2500), with the MSE as it was when neuron j was added. So a noisier
    target is shrunk more. A ridge is one more row, in which its neuron is √λ and all else is zero,
    so the basis of plain least squares serves, with a further column for each slot.
    """

    ridge: Array

    def start(self, problem: Problem, capacity: int) -> Basis:
        rows = len(problem.weight)
        y, weight = pad_rows((problem.y, problem.weight), rows + least_squares.num_slots(capacity))
        basis = super().start(problem._replace(y=y, weight=weight), capacity)
        return basis._replace(root_share=basis.root_share.at[rows:].set(1))

    def gains(self, basis: Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        h, count = layer(problem.x).T, len(problem.weight)
        root, residual = basis.root_share[None, :count], basis.residual[:, :count]
        overlap = products(basis.vectors, basis.size, h * root)
        mse = jnp.sum(residual**2, axis=1, keepdims=True) + 1e-30
        share = jnp.broadcast_to(root**2, residual.shape)
        rows = Rows(share[0], share, residual * root, residual**2 / mse, _UNEQUAL_NOISE)
        ridge = self._next_ridge(basis, problem)
        return scores(h, overlap, rows, ridge, signs, pending=0) / len(residual)

    def extend(self, basis: Basis, h: Array, problem: Problem, sweeps: Any = 2) -> Extension:
        ridge = self._next_ridge(basis, problem)
        own_row = jax.nn.one_hot(basis.size, len(basis.vectors), dtype=h.dtype) * jnp.sqrt(ridge)
        # The basis cannot span the ridge's row. If that row is large, one sweep is enough.
        sweeps = jnp.where(ridge > _ONE_SWEEP * (problem.share @ h**2), jnp.int32(1), sweeps)
        return super().extend(basis, jnp.concatenate([h, own_row]), problem, sweeps)

    def finish(self, basis: Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        if signs is None:
            return super().finish(basis, problem, signs)
        gram = basis.loadings @ basis.loadings.T
        weights = signed_least_squares(gram, basis.loadings @ basis.coordinates, signs)
        lost = (basis.coordinates - basis.loadings.T @ weights).T @ basis.vectors
        basis = basis._replace(residual=basis.residual + lost)
        return weights, super().finish(basis, problem, signs)[1]

    def _next_ridge(self, basis: Basis, problem: Problem) -> Array:
        """λ for a mean over the rows, as the basis takes it."""
        noise = least_squares.mean_square(basis.residual) / problem.effective_rows + LEAST_RIDGE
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
    return least_squares.over_slabs(size, fill, zeros, thickness)  # type: ignore[no-any-return]


class Rows(NamedTuple):
    """What a readout makes of each row, times the row's share of the weight."""

    weight: Float[Array, " n"]  # in the inner product under which h⊥ is taken
    curvature: Float[Array, "k n"]  # of each output's loss
    residual: Float[Array, "k n"]
    surprise: Float[Array, "k n"]  # the squared residual, in units in which `curvature` is expected
    unequal_noise: float


def scores(h: Array, overlap: Array, rows: Rows, ridge: Array, signs: Signs, pending: Any) -> Array:
    """The score of each candidate, which is a row of `h`, summed over the outputs.

    `overlap` holds the candidates' coordinates in an orthonormal basis of the network. `pending` is
    the part of r · h that the present neurons would explain, if their fit were not yet complete.

    Where the rows on which h varies are noisier than the readout expects, the score is divided by
    that ratio to the power `rows.unequal_noise`.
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
    each /= jnp.maximum(surprise / curvature, 1) ** rows.unequal_noise
    if signs is not None:
        each = jnp.where(signs[:, None] * correlation < 0, 0, each)
    return jnp.where(novel > span_tolerance(h.dtype) * second[:, 0], each.sum(axis=1), -jnp.inf)
