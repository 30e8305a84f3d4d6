"""A monotone map for each input, which tames skew and outliers but keeps the gaps."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import cut, take
from jelm.core.settings import pytree

_SEGMENTS = 16


@pytree
class Warp:
    """The sum of a softly squashed input and its rank, interpolated between quantiles."""

    knots: Float[Array, "segments+1 d"]
    ranks: Float[Array, "segments+1 d"]  # at each knot

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        def climb(warped: Array, segment: tuple[Array, Array, Array]) -> tuple[Array, None]:
            start, gap, rise = (part[None] for part in segment)
            return warped + rise * jnp.clip((x - start) / jnp.maximum(gap, 1e-12), 0, 1), None

        segments = self.knots[:-1], jnp.diff(self.knots, axis=0), jnp.diff(self.ranks, axis=0)
        return lax.scan(climb, jnp.arcsinh(x / 2) + self.ranks[:1], segments)[0]

    def columns(self, x: Float[Array, "n d"], order: Int[Array, " n"]) -> Float[Array, "d n"]:
        """`self(x[order]).T`, made a column at a time, so that the table is copied only once."""

        def column(index: Array) -> Array:
            own, values = jax.tree.map(lambda table: cut(table, index, 1, axis=1), (self, x))
            return own(take(values, order))[:, 0]  # type: ignore[no-any-return]

        return lax.map(column, jnp.arange(x.shape[1], dtype=jnp.int32))  # type: ignore[no-any-return]


def measure_warp(x: Float[Array, "n d"], exists: Bool[Array, " n"], rank_share: ArrayLike) -> Warp:
    """With a `rank_share` of 1, each half of the warp has a standard deviation near ½."""
    count = jnp.maximum(exists.sum(dtype=jnp.int32), 1)
    ordered = jnp.sort(jnp.where(exists[:, None], x, jnp.inf), axis=0, stable=False)
    knots = ordered[jnp.arange(_SEGMENTS + 1, dtype=jnp.int32) * (count - 1) // _SEGMENTS]
    knots = jnp.where(jnp.isfinite(knots), knots, 0)
    # Rows below less rows above: tied values share their middle rank.
    balance = lax.map(lambda knot: jnp.sign(knot[None] - x).sum(0, where=exists[:, None]), knots)
    return Warp(
        knots, jnp.asarray(rank_share, x.dtype) * 3**0.5 / 2 * balance / count.astype(x.dtype)
    )
