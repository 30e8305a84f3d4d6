"""Random draws that are the same in every float width and version of JAX.

They fuse into whatever uses them, whereas every call of `jax.random` compiles a loop of its own.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int, UInt32

from jelm.core.indexing import positions, take
from jelm.core.types import Key, Problem

MOST_SAMPLED = 2**16  # rows of a `subsample`, so that its arithmetic fits 32 bits
_THREEFRY = "threefry2x32"  # JAX's default generator
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def hashed(seed: UInt32[Array, ""], counter: ArrayLike) -> UInt32[Array, "..."]:
    """32 random bits for each counter, by MurmurHash3's finaliser. They can serve as a seed."""
    bits = (jnp.asarray(counter).astype(jnp.uint32) + 1) * jnp.uint32(0x9E3779B9) ^ seed
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(bits, bits >> 16)


def uniforms(seed: UInt32[Array, ""], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Uniform on (0, 1)."""
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return to_unit(hashed(seed, counters), dtype)


def to_unit(bits: UInt32[Array, "..."], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (0, 1), from 23 of the bits: exact in both float widths."""
    return ((bits >> 9).astype(dtype) + 0.5) / 2**23


def pick(uniform: Array, count: ArrayLike) -> Array:
    """A whole number below `count` for each uniform."""
    return (uniform * jnp.asarray(count, uniform.dtype)).astype(jnp.int32)


def fold_in(key: Key, number: Int[Array, ""]) -> Key:
    """`jax.random.fold_in`, in one kernel."""
    if jax.random.key_impl(key) != _THREEFRY:
        return jax.random.fold_in(key, number)
    words = jnp.stack(_threefry(jax.random.key_data(key), number.astype(jnp.uint32)))
    return words if key.dtype == words.dtype else jax.random.wrap_key_data(words, impl=_THREEFRY)


def unit(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    return to_unit(jax.random.bits(key, shape, jnp.uint32), dtype)


def for_inputs(key: Key, count: int, problem: Problem, lead: int = 0) -> Float[Array, "count ..."]:
    """For each neuron, uniforms on (−1, 1): `lead` of them, one for each input, and one more."""
    width = lead + problem.x.shape[1] + 1
    # The i-th number drawn does not depend on how many are, so padded columns can be skipped.
    used = jnp.asarray(lead + problem.inputs_in_use + 1, jnp.uint32)
    neuron, place = np.indices((count, width), np.uint32, sparse=True)
    index = neuron * used + jnp.minimum(place, used - 1)
    if jax.random.key_impl(key) == _THREEFRY:
        bits = lax.bitwise_xor(*_threefry(jax.random.key_data(key), index))
    else:
        bits = take(jax.random.bits(key, (count * width,), jnp.uint32), index)
    return 2 * to_unit(bits, problem.x.dtype) - 1


def rows(key: Key, shape: tuple[int, ...], weight: Float[Array, " n"]) -> Int[Array, "..."]:
    """Indices of rows of positive weight, drawn evenly and with replacement."""
    order, count = positions(weight > 0)
    ranks = jax.random.bits(key, shape, jnp.uint32) % jnp.maximum(count, 1).astype(jnp.uint32)
    return order[ranks.astype(jnp.int32)]


def subsample(
    key: Key, size: int, weight: Float[Array, " n"]
) -> tuple[Int[Array, " size"], Float[Array, " size"]]:
    """Up to `size` distinct rows of positive weight, in order, and their weights: 0 in spare slots.

    The rows are cut into `size` runs and one is drawn from each, which needs no sort.
    """
    order, count = positions(weight > 0)
    whole, spare = jnp.divmod(count.astype(jnp.uint32), size)
    slots = jnp.arange(size + 1, dtype=jnp.uint32)
    edges = slots * whole + slots * spare // size
    widths = jnp.diff(edges)
    ranks = edges[:-1] + jax.random.bits(key, (size,), jnp.uint32) % jnp.maximum(widths, 1)
    chosen = order[ranks.astype(jnp.int32)]
    return chosen, jnp.where(widths > 0, jnp.asarray(weight)[chosen], 0)


@jax.jit
def _threefry(key: UInt32[Array, " 2"], counters: Array) -> tuple[Array, Array]:
    """Threefry-2x32 (Salmon et al., 2011) of the pairs (0, counter).

    On a CPU, JAX's own is a loop, which takes ten kernels and copies its state at every turn.
    XLA may repeat this one for every use of a number, so give the results only to a product.
    """
    keys = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    a, b = jnp.full_like(counters, keys[0]), counters + keys[1]
    for turn in range(1, 6):
        for shift in _ROTATIONS[(turn - 1) % 2]:
            a = lax.add(a, b)
            left, right = np.uint32(shift), np.uint32(32 - shift)
            rotated = lax.bitwise_or(lax.shift_left(b, left), lax.shift_right_logical(b, right))
            b = lax.bitwise_xor(a, rotated)
        a, b = a + keys[turn % 3], b + (keys[(turn + 1) % 3] + np.uint32(turn))
    return a, b
