"""A monotone map for each input, which tames skew and outliers but keeps the gaps."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core.settings import pytree

_SEGMENTS = 16


@pytree
class Warp:
    """The sum of a softly squashed input and its rank, interpolated between quantiles."""

    knots: Float[Array, "segments+1 d"]
    ranks: Float[Array, "segments+1 d"]  # at each knot

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        gaps, rises = jnp.diff(self.knots, axis=0), jnp.diff(self.ranks, axis=0)
        climbed = jnp.clip(
            (x[None] - self.knots[:-1, None]) / jnp.maximum(gaps, 1e-12)[:, None], 0, 1
        )
        return jnp.arcsinh(x / 2) + self.ranks[:1] + jnp.sum(rises[:, None] * climbed, axis=0)


def measure_warp(x: Float[Array, "n d"], exists: Bool[Array, " n"], rank_share: Array) -> Warp:
    """With a `rank_share` of 1, each half of the warp has a standard deviation near ½."""
    count = jnp.maximum(exists.sum(dtype=jnp.int32), 1)
    ordered = jnp.sort(jnp.where(exists[:, None], x, jnp.inf), axis=0, stable=False)
    knots = ordered[jnp.arange(_SEGMENTS + 1) * (count - 1) // _SEGMENTS]
    knots = jnp.where(jnp.isfinite(knots), knots, 0)
    # Rows below less rows above: tied values share their middle rank.
    sides = jnp.where(exists[None, :, None], jnp.sign(knots[:, None] - x[None]), 0)
    return Warp(knots, jnp.asarray(rank_share, x.dtype) * 3**0.5 / 2 * sides.sum(axis=1) / count)
