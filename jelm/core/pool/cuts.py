"""An oblivious tree: a few cuts, along one input or two, each of which halves every leaf."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.equations import epsilon
from jelm.core.indexing import take


class Cuts(NamedTuple):
    """A row lies above a cut if x[column] + slope · x[other] > threshold. Most slopes are 0."""

    column: Int[Array, "..."]
    threshold: Float[Array, "..."]
    other: Int[Array, "..."]
    slope: Float[Array, "..."]

    def above(self, columns: Float[Array, "d n"]) -> Bool[Array, "... n"]:
        height = take(columns, self.column) + self.slope[..., None] * take(columns, self.other)
        return height > self.threshold[..., None]

    def at(self, index: Array | tuple[Array, ...]) -> "Cuts":
        return Cuts(*(take(part, index) for part in self))


def leaf_of(columns: Float[Array, "d n"], cuts: Cuts) -> Int[Array, " n"]:
    """Each row's leaf: a bit for each cut that the row lies above."""
    bits = [
        jnp.where(Cuts(*cut).above(columns), jnp.int32(2**level), 0)
        for level, cut in enumerate(zip(*cuts, strict=True))
    ]
    return sum(bits[1:], bits[0])


def leaf_sums(leaf: Int[Array, " n"], terms: Float[Array, "n t"], leaves: int) -> Array:
    """The sum of `terms` in each leaf. On an accelerator a scatter's additions would collide."""

    def by_scatter() -> Array:
        return jax.ops.segment_sum(terms, leaf, leaves, mode="promise_in_bounds")

    def by_product() -> Array:
        return jax.nn.one_hot(leaf, leaves, dtype=terms.dtype, axis=0) @ terms

    return lax.platform_dependent(cpu=by_scatter, default=by_product)  # type: ignore[no-any-return]


def choose(
    columns: Float[Array, "d n"],
    candidates: Cuts,
    residual: Float[Array, "n k"],
    weight: Float[Array, " n"],
    penalty: Array | float,
    depth: int,
) -> Cuts:
    """Choose candidates one by one, each the best at halving every leaf made so far.

    A leaf explains (Σ residual)² / (Σ weight + penalty), and `residual` is already weighted. The
    sums are matrix products, which are quick on every backend. `sides` is their left factor, since
    a CPU would copy it for each product if it were the right one.
    """
    sides = candidates.above(columns).astype(weight.dtype)
    terms = jnp.concatenate([residual.T, weight[None]])
    # For each term and leaf: its sum above each candidate, and over the whole leaf.
    upper, whole = (sides @ terms.T)[..., None], terms.sum(axis=1)[None, :, None]
    leaf, chosen = jnp.zeros(len(weight), jnp.int32), []

    def explained(sums: Float[Array, "q k+1 leaves"]) -> Float[Array, " q"]:
        return jnp.sum(sums[:, :-1] ** 2 / (jnp.abs(sums[:, -1:]) + penalty), axis=(1, 2))

    for level in range(depth):
        gain = explained(upper) + explained(whole - upper)
        # Many cuts part the rows alike, and rounding must not be what picks among them.
        best = jnp.argmax(gain >= gain.max() * (1 - 64 * epsilon(gain.dtype)))
        chosen.append(best)
        if level + 1 < depth:  # sum over the upper halves, and subtract for the lower
            leaf += candidates.at(best).above(columns).astype(jnp.int32) << level
            inside = leaf[None] == jnp.arange(2**level, 2 ** (level + 1), dtype=leaf.dtype)[:, None]
            halves = sides @ jnp.where(inside[None], terms[:, None], 0).reshape(-1, len(leaf)).T
            whole = _halved(whole, take(upper, best)[None])
            upper = _halved(upper, halves.reshape(upper.shape))
    return candidates.at(jnp.stack(chosen))


def _halved(sums: Float[Array, "... leaves"], upper: Float[Array, "... leaves"]) -> Array:
    return jnp.concatenate([sums - upper, upper], axis=-1)
