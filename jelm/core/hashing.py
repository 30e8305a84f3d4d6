"""Random numbers from a seed and a counter.

They fuse into whatever uses them, whereas every call of `jax.random` compiles a loop of its own.
"""

import math

import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, UInt32


def hashed(seed: UInt32[Array, ""], counter: ArrayLike) -> UInt32[Array, "..."]:
    """32 random bits for each counter, by MurmurHash3's finaliser. They can serve as a seed."""
    bits = (jnp.asarray(counter).astype(jnp.uint32) + 1) * jnp.uint32(0x9E3779B9) ^ seed
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(bits, bits >> 16)


def uniforms(
    seed: UInt32[Array, ""], shape: tuple[int, ...], dtype: DTypeLike
) -> Float[Array, "..."]:
    """Uniform on (0, 1)."""
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return to_unit(hashed(seed, counters), dtype)


def to_unit(bits: UInt32[Array, "..."], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (0, 1), from 23 of the bits: exact in both float widths."""
    return ((bits >> 9).astype(dtype) + 0.5) / 2**23


def pick(uniform: Array, count: ArrayLike) -> Array:
    """A whole number below `count` for each uniform."""
    return (uniform * jnp.asarray(count, uniform.dtype)).astype(jnp.int32)
