"""What the growth loop asks of a readout, and the answers of least squares.

It keeps an orthonormal basis of the intercept and the accepted neurons, and the residual. All
vectors are multiplied by the root of each row's share of the weight, so plain dot products are
weighted means.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jelm.core import equations, lockstep
from jelm.core.indexing import ceil_div, cut, paste, round_up, write_if
from jelm.core.settings import pytree
from jelm.core.types import Problem

Layer: TypeAlias = Callable[[Array], Array]  # from rows of x to some neurons' outputs
Signs: TypeAlias = Float[Array, " m"] | None  # that the neurons' weights must have; 0 for either
# Products run over slabs of this many vectors, so they cost the size in use, not the capacity.
SLAB = 32
_THIN_SLAB = 12  # on a CPU, for products so large that unused slots cost more than turns do
_MANY_NEURONS = 64
_MANY_ROWS = 2048
_BLOCK_ROWS = 768  # keeps the outputs of the neurons being scored in cache
_ACCELERATOR_BLOCK_ROWS = 16_384


class Errors(NamedTuple):
    """How well a readout fits."""

    mse: Float[Array, ""]
    press: Float[Array, ""]
    residual: Float[Array, "n k"]  # times the root of the row's weight
    leverage: Float[Array, " n"]
    curvature: Float[Array, " n"]  # of the loss, times the row's share of the weight


class Basis(NamedTuple):
    root_share: Float[Array, " n"]
    size: Int[Array, ""]  # vectors in use: the intercept, then one a neuron
    vectors: Float[Array, "slots n"]
    loadings: Float[Array, "slots slots"]  # row j writes neuron j in terms of the vectors
    coordinates: Float[Array, "slots k"]  # of the target
    residual: Float[Array, "k n"]
    leverage: Float[Array, " n"]  # the diagonal of the hat matrix


class Extension(NamedTuple):
    """What one more neuron would add to a `Basis`."""

    vector: Float[Array, " n"]
    loadings: Float[Array, " slots"]
    coordinates: Float[Array, " k"]
    residual: Float[Array, "k n"]
    leverage: Float[Array, " n"]


@pytree
class LeastSquares:
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖², on an orthonormal basis of the neurons.

    Every readout takes one neuron at a time by these functions, and its state has a `size`,
    intercept included.
    """

    loss = None

    def start(self, problem: Problem, capacity: int) -> Basis:
        """The intercept alone."""
        (rows, outputs), dtype = problem.y.shape, problem.y.dtype
        slots, root_share = num_slots(capacity), jnp.sqrt(problem.share)
        mean = root_share**2 @ problem.y
        return Basis(
            root_share=root_share,
            size=jnp.int32(1),
            vectors=jnp.zeros((slots, rows), dtype).at[0].set(root_share),
            loadings=jnp.eye(slots, dtype=dtype),
            coordinates=jnp.zeros((slots, outputs), dtype).at[0].set(mean),
            residual=(problem.y - mean[None]).T * root_share[None],
            leverage=root_share**2,
        )

    def errors(self, fit: Basis | Extension, problem: Problem) -> Errors:
        """Of a state, or of an extension."""
        rows = len(problem.weight)
        residual = fit.residual[:, :rows].T * jnp.sqrt(problem.num_rows)
        leverage = fit.leverage[:rows]
        of_group = problem.design_effect * leverage  # a row's group leaves with it
        share = jnp.ones_like(leverage) / problem.num_rows  # the residual is already weighted
        press = equations.press(residual, of_group[:, None], share).mean()
        return Errors(mean_square(fit.residual), press, residual, leverage, problem.share)

    def gains(self, basis: Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        """How far each neuron of `layer` alone would lower the MSE; −∞ if the basis spans it."""
        x, accelerated = problem.x, problem.on_accelerator
        blocks = ceil_div(len(x), _ACCELERATOR_BLOCK_ROWS if accelerated else _BLOCK_ROWS)
        rows, count = ceil_div(len(x), blocks), jax.eval_shape(layer, x).shape[1]
        thickness = SLAB if accelerated or count < _MANY_NEURONS else _THIN_SLAB

        def add_block(index: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
            norm, correlation, overlap = sums
            start = jnp.minimum(index * rows, len(x) - rows)  # the last block may overlap
            fresh = start + jnp.arange(rows, dtype=jnp.int32) >= index * rows
            root_share = jnp.where(fresh, cut(basis.root_share, start, rows), 0)
            columns = layer(cut(x, start, rows)) * root_share[:, None]

            def add_slab(overlap: Array, first: Array) -> Array:
                slab = cut(cut(basis.vectors, first, thickness), start, rows, axis=1)
                return _add_at(overlap, first, slab @ columns)

            norm += jnp.sum(columns**2, axis=0)
            correlation += cut(basis.residual, start, rows, axis=1) @ columns
            return norm, correlation, over_slabs(basis.size, add_slab, overlap, thickness)

        shapes = (count,), (len(basis.residual), count), (len(basis.vectors), count)
        sums = tuple(jnp.zeros(shape, x.dtype) for shape in shapes)
        norm, correlation, overlap = lax.fori_loop(jnp.int32(0), jnp.int32(blocks), add_block, sums)

        def remove(novel: Array, first: Array) -> Array:
            return novel - jnp.sum(cut(overlap, first, SLAB) ** 2, axis=0)

        novel = over_slabs(basis.size, remove, norm)
        gain = jnp.mean(correlation**2, axis=0) / novel
        return jnp.where(novel > equations.span_tolerance(x.dtype) * norm, gain, -jnp.inf)

    def extend(self, basis: Basis, h: Array, problem: Problem, sweeps: Any = 2) -> Extension:
        """Orthogonalise a neuron's outputs against the basis: twice, for float32's sake."""
        thickness = SLAB if problem.on_accelerator or len(h) < _MANY_ROWS else _THIN_SLAB

        def remove(carry: tuple[Array, Array], first: Array) -> tuple[Array, Array]:
            (vector, loadings), slab = carry, cut(basis.vectors, first, thickness)
            overlap = slab @ vector
            return vector - overlap @ slab, _add_at(loadings, first, overlap)

        start = h * basis.root_share, jnp.zeros(len(basis.vectors), h.dtype)
        vector, loadings = over_slabs(basis.size, remove, start, thickness, sweeps)
        length = jnp.linalg.norm(vector)
        vector /= length
        loadings, coordinates = loadings.at[basis.size].set(length), basis.residual @ vector
        residual = basis.residual - jnp.outer(coordinates, vector)
        return Extension(vector, loadings, coordinates, residual, basis.leverage + vector**2)

    def append(self, basis: Basis, extension: Extension, accepted: Bool[Array, ""]) -> Basis:
        """Take in `extension` if `accepted`."""
        return basis._replace(
            size=basis.size + accepted.astype(jnp.int32),
            vectors=write_if(accepted, basis.vectors, basis.size, extension.vector),
            loadings=write_if(accepted, basis.loadings, basis.size, extension.loadings),
            coordinates=write_if(accepted, basis.coordinates, basis.size, extension.coordinates),
            residual=jnp.where(accepted, extension.residual, basis.residual),
            leverage=jnp.where(accepted, extension.leverage, basis.leverage),
        )

    def refit(self, basis: Basis, problem: Problem, wanted: Array) -> Basis:
        """Complete the fit, if `wanted`, after a step has added neurons. Here it is exact."""
        return basis

    def finish(self, basis: Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        """The intercept and then each neuron's weight, and the leave-one-out predictions."""
        root = basis.root_share[: (rows := len(problem.weight))]
        residual = basis.residual[:, :rows] / jnp.where(root > 0, root, 1)[None]
        held_out = problem.y - equations.leave_one_out(residual, basis.leverage[None, :rows]).T
        return solve_triangular(basis.loadings.T, basis.coordinates), held_out


def num_slots(capacity: int) -> int:
    """Room for the intercept and `capacity` neurons, in whole slabs of either thickness."""
    return round_up(round_up(capacity + 1, _THIN_SLAB), SLAB)


def mean_square(residual: Float[Array, "k n"]) -> Float[Array, ""]:
    """The weighted MSE of a residual in the basis's units, averaged over the outputs."""
    return jnp.sum(residual**2) / len(residual)


def over_slabs(
    size: Array, update: Callable[..., Any], carry: Any, thickness: int = SLAB, sweeps: Any = 1
) -> Any:
    """Call `update(carry, first)` with the first slot of each slab that `size` slots reach into."""
    slabs = lockstep.greatest(ceil_div(size, thickness))  # in lockstep, the further ones are zero

    def visit(turn: Array, carry: Any) -> Any:
        return update(carry, lax.rem(jnp.int32(turn), slabs) * thickness)

    return lockstep.repeat(sweeps * slabs, visit, carry)


def _add_at(totals: Array, first: Array, part: Array) -> Array:
    return paste(totals, first, cut(totals, first, len(part)) + part)
