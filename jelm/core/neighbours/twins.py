"""Rows with identical inputs. They are each other's nearest in every layer, so need no search."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import take


def first_twin(x: Float[Array, "n d"], exists: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each row that exists, the first with the same inputs; for the others, their own index.

    Rows meet in a hash table. Those that only collided there go round again.
    """
    rows = jnp.arange(len(x), dtype=jnp.int32)
    bits = lax.bitcast_convert_type(jnp.where(x == 0, 0, x).astype(jnp.float32), jnp.uint32)
    odd = 2 * jnp.arange(x.shape[1], dtype=jnp.uint32)[None] + 1
    mixed = (bits ^ (bits >> 15)) * odd * jnp.uint32(0x9E3779B1)
    buckets = 4 * len(x) + 1
    bucket = lax.rem(jnp.sum(mixed ^ (mixed >> 13), axis=1, dtype=jnp.uint32), jnp.uint32(buckets))

    def match(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        twin, waiting = carry
        table = jnp.full(buckets, len(x) - 1, jnp.int32)
        first = take(table.at[bucket].min(jnp.where(waiting, rows, len(x))), bucket)
        matched = waiting & ((first == rows) | jnp.all(x == take(x, first), axis=1))
        return jnp.where(matched, first, twin), waiting & ~matched

    twin: Array = lax.while_loop(lambda carry: carry[1].any(), match, (rows, exists))[0]
    return twin
