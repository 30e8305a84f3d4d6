"""Indexing with static shapes, as compiled code needs it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int


def take(values: Array, index: ArrayLike | tuple[ArrayLike | slice, ...]) -> Array:
    """`values[index]` for indices known to be in range, without the passes that check them."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def cut(values: Array, start: Array | int, length: int, axis: int = 0) -> Array:
    """`length` entries from `start`, which is not negative. A cut past the end moves back."""
    return lax.dynamic_slice_in_dim(values, start, length, axis, allow_negative_indices=False)


def positions(mask: Bool[Array, " n"]) -> tuple[Int[Array, " n"], Int[Array, ""]]:
    """The indices where `mask` holds, followed by zeros, and how many they are."""
    length = len(mask)
    seen = jnp.cumsum(mask, dtype=jnp.int32)
    slots = jnp.where(mask, seen - 1, length)
    indices = jnp.arange(length, dtype=jnp.int32)
    return jnp.zeros_like(indices).at[slots].set(indices, mode="drop"), seen[-1]


def paste(values: Array, start: Array | int, part: Array) -> Array:
    """`values` with `part` written where `cut` would take it from."""
    return lax.dynamic_update_slice_in_dim(values, part, start, 0, allow_negative_indices=False)


def write_if(wanted: Bool[Array, ""], buffer: Array, slot: Int[Array, ""], value: Array) -> Array:
    """Set `buffer[slot]` if `wanted`. Unlike `cond`, this does not copy the buffer."""
    return paste(buffer, slot, jnp.where(wanted, value[None], cut(buffer, slot, 1)))


def pad_rows(arrays: Any, length: int) -> Any:
    """Extend the leading axis of every array to `length` with zeros."""
    rest = [(0, 0)]  # for each of the other axes
    return jax.tree.map(lambda a: jnp.pad(a, [(0, length - len(a))] + rest * (a.ndim - 1)), arrays)


def ceil_div(total: Any, size: int) -> Any:
    """How many pieces of `size` cover `total`, which may be traced."""
    if isinstance(total, jax.Array):  # `//` would compile extra kernels for negative numbers
        return lax.div(total + (size - 1), jnp.asarray(size, total.dtype))
    return (total + size - 1) // size


def round_up(total: int, multiple: int) -> int:
    return int(ceil_div(total, multiple) * multiple)
