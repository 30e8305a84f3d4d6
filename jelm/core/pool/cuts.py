"""Cuts along single inputs. A few of them part the space into a grid of boxes."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jelm.core.linalg import epsilon


class Cuts(NamedTuple):
    column: Int[Array, "..."]
    threshold: Float[Array, "..."]


def box_of(columns: Float[Array, "d n"], cuts: Cuts) -> Int[Array, " n"]:
    """Each row's box in the grid of `cuts`: a bit for each cut that the row lies above."""
    bits = [
        (columns[cuts.column[level]] > cuts.threshold[level]).astype(jnp.int32) << level
        for level in range(len(cuts.column))
    ]
    return sum(bits[1:], bits[0])


def choose(
    above: Bool[Array, "q n"],
    residual: Float[Array, "n k"],
    weight: Float[Array, " n"],
    penalty: Array | float,
    depth: int,
) -> Int[Array, " depth"]:
    """Choose candidates one by one, each the best at halving every box made so far.

    A box explains (Σ residual)² / (Σ weight + penalty), and `residual` is already weighted. The
    sums are matrix products, which are quick on every backend.
    """
    sides = jnp.concatenate([above, jnp.ones_like(above[:1])]).astype(weight.dtype)
    terms = jnp.concatenate([residual.T, weight[None]])
    # For each term and box: its sum above each candidate and, last, over the whole box.
    sums = jnp.einsum("tn,qn->tq", terms, sides)[:, None]
    box, chosen = jnp.zeros(len(weight), jnp.int32), []

    def explained(sums: Float[Array, "k+1 boxes q"]) -> Float[Array, " q"]:
        return jnp.sum(sums[:-1] ** 2 / (jnp.abs(sums[-1:]) + penalty), axis=(0, 1))

    for level in range(depth):
        upper, whole = sums[..., :-1], sums[..., -1:]
        gain = explained(upper) + explained(whole - upper)
        # Many cuts part the rows alike, and rounding must not be what picks among them.
        chosen.append(jnp.argmax(gain >= gain.max() * (1 - 64 * epsilon(gain.dtype))))
        if level + 1 < depth:  # sum over the upper halves, and subtract for the lower
            box += above[chosen[-1]].astype(jnp.int32) << level
            inside = box[None] == jnp.arange(2**level, 2 ** (level + 1), dtype=box.dtype)[:, None]
            halves = jnp.einsum("tbn,qn->tbq", jnp.where(inside[None], terms[:, None], 0), sides)
            sums = jnp.concatenate([sums - halves, halves], axis=1)
    return jnp.stack(chosen)
