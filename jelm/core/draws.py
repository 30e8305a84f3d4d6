"""Random draws that depend on neither the float width, the JAX version nor masked rows."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core.indexing import positions, take
from jelm.core.types import Key, Problem


def unit(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (0, 1), from 23 raw bits: exact in both float widths."""
    bits = jax.random.bits(key, shape, jnp.uint32) >> 9
    return (bits.astype(dtype) + 0.5) / 2**23


def signed(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Float[Array, "..."]:
    """Uniform on (−1, 1)."""
    return 2 * unit(key, shape, dtype) - 1


def for_inputs(key: Key, count: int, problem: Problem, lead: int = 0) -> Float[Array, "count ..."]:
    """For each neuron, uniforms on (−1, 1): `lead` of them, one for each input, and one more."""
    width = lead + problem.x.shape[1] + 1
    if problem.num_inputs is None:
        return signed(key, (count, width), problem.x.dtype)
    # The i-th number drawn does not depend on how many are, so padded columns can be skipped.
    used = lead + problem.num_inputs + 1
    neuron, place = jnp.ogrid[:count, :width]
    index = neuron.astype(used.dtype) * used + jnp.minimum(place.astype(used.dtype), used - 1)
    return take(signed(key, (count * width,), problem.x.dtype), index)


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
