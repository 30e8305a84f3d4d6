"""Random draws that depend on neither the float width, the JAX version nor masked rows."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core.types import Key


def unit(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (0, 1), from 23 raw bits: exact in both float widths."""
    bits = jax.random.bits(key, shape, jnp.uint32) >> 9
    return (bits.astype(dtype) + 0.5) / 2**23


def signed(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (−1, 1)."""
    return 2 * unit(key, shape, dtype) - 1


def rows(key: Key, shape: tuple[int, ...], weight: Float[Array, " n"]) -> Int[Array, "..."]:
    """Indices of rows of positive weight, drawn evenly and with replacement."""
    order, count = positions(weight > 0)
    ranks = jax.random.bits(key, shape, jnp.uint32) % jnp.maximum(count, 1).astype(jnp.uint32)
    return order[ranks.astype(jnp.int32)]


def subsample(
    key: Key, size: int, weight: Float[Array, " n"]
) -> tuple[Int[Array, " size"], Bool[Array, " size"]]:
    """Up to `size` distinct rows of positive weight, in order, and which slots they fill.

    The rows are cut into `size` runs and one is drawn from each, which needs no sort.
    `size` is at most 65,536, so that the arithmetic fits 32 bits.
    """
    order, count = positions(weight > 0)
    whole, spare = jnp.divmod(count.astype(jnp.uint32), size)
    slots = jnp.arange(size + 1, dtype=jnp.uint32)
    edges = slots * whole + slots * spare // size
    widths = jnp.diff(edges)
    ranks = edges[:-1] + jax.random.bits(key, (size,), jnp.uint32) % jnp.maximum(widths, 1)
    return order[ranks.astype(jnp.int32)], widths > 0


def positions(mask: Bool[Array, " n"]) -> tuple[Int[Array, " n"], Int[Array, ""]]:
    """The indices where `mask` holds, followed by zeros, and how many they are."""
    length = len(mask)
    seen = jnp.cumsum(mask, dtype=jnp.int32)
    slots = jnp.where(mask, seen - 1, length)
    indices = jnp.arange(length, dtype=jnp.int32)
    return jnp.zeros_like(indices).at[slots].set(indices, mode="drop"), seen[-1]
