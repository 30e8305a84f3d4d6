"""The score test, by which the penalised readouts rank candidates without refitting.

    score = (r · h)² / (‖h⊥‖² + λ)

r is the residual, λ the ridge, and h⊥ the part of a candidate h that the network does not span.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core.equations import span_tolerance
from jelm.core.indexing import cut, paste
from jelm.core.lstsq.basis import SLAB, over_slabs
from jelm.core.readouts.plain import Signs

LEAST_RIDGE = 4e-4  # for each row: a neuron that hardly any row feels must not get a huge weight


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
