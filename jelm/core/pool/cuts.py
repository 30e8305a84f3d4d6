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
    above: Bool[Array, "q n"],
    residual: Float[Array, "n k"],
    weight: Float[Array, " n"],
    penalty: Array | float,
    depth: int,
) -> Int[Array, " depth"]:
    """Choose candidates one by one, each the best at halving every leaf made so far.

    A leaf explains (Σ residual)² / (Σ weight + penalty), and `residual` is already weighted. The
    sums are matrix products, which are quick on every backend.
    """
    sides = jnp.concatenate([above, jnp.ones_like(above[:1])]).astype(weight.dtype)
    terms = jnp.concatenate([residual.T, weight[None]])
    # For each term and leaf: its sum above each candidate and, last, over the whole leaf.
    sums = jnp.einsum("tn,qn->tq", terms, sides)[:, None]
    leaf, chosen = jnp.zeros(len(weight), jnp.int32), []

    def explained(sums: Float[Array, "k+1 leaves q"]) -> Float[Array, " q"]:
        return jnp.sum(sums[:-1] ** 2 / (jnp.abs(sums[-1:]) + penalty), axis=(0, 1))

    for level in range(depth):
        upper, whole = sums[..., :-1], sums[..., -1:]
        gain = explained(upper) + explained(whole - upper)
        # Many cuts part the rows alike, and rounding must not be what picks among them.
        chosen.append(jnp.argmax(gain >= gain.max() * (1 - 64 * epsilon(gain.dtype))))
        if level + 1 < depth:  # sum over the upper halves, and subtract for the lower
            leaf += above[chosen[-1]].astype(jnp.int32) << level
            inside = leaf[None] == jnp.arange(2**level, 2 ** (level + 1), dtype=leaf.dtype)[:, None]
            halves = jnp.einsum("tbn,qn->tbq", jnp.where(inside[None], terms[:, None], 0), sides)
            sums = jnp.concatenate([sums - halves, halves], axis=1)
    return jnp.stack(chosen)
