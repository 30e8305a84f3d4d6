"""Nearest neighbours in very few dimensions, by sorting.

With only a few axes, one more reshuffles every neighbour, so lists are no help. But two rows are
at least as far apart as they are along one axis. Sorted by that axis, a row's nearest neighbour is
certain if it is nearer than both ends of a window around the row.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jelm.core.scan import AXES_AT_ONCE, ROW_MULTIPLE, UNKNOWN, Cloud, take

MAX_AXES = AXES_AT_ONCE
MIN_ROWS = 1024  # below this, a full scan is as quick
_REACH = 192  # rows on each side


def nearest(cloud: Cloud, extra_axis: Float[Array, " n"]) -> Int[Array, " n"]:
    """Each row's nearest neighbour, or UNKNOWN. The cloud has at most MAX_AXES axes."""
    length, span = len(extra_axis), ROW_MULTIPLE + 2 * _REACH
    position, order = lax.sort_key_val(extra_axis, jnp.arange(length, dtype=jnp.int32))
    position = jnp.pad(position, _REACH, constant_values=(-jnp.inf, jnp.inf))
    rows = jnp.pad(order, _REACH)
    axes = [position, *(take(cloud.axes[axis], rows) for axis in range(MAX_AXES))]
    barrier, labels = take(cloud.barrier, rows), rows.astype(position.dtype)
    itself = jnp.eye(ROW_MULTIPLE, span, _REACH, dtype=bool)

    def search(first: Array) -> Array:
        def window(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, first, span)[None]

        def own(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, first + _REACH, ROW_MULTIPLE)[:, None]

        distances = jnp.where(itself, jnp.inf, window(barrier))
        for axis in axes:
            distances += (window(axis) - own(axis)) ** 2
        least = distances.min(axis=1, keepdims=True)
        found = jnp.where(distances == least, window(labels), jnp.inf).min(axis=1, keepdims=True)
        gap = jnp.minimum(
            own(position) - position[first], position[first + span - 1] - own(position)
        )
        return jnp.where(least < gap**2, found, UNKNOWN).astype(jnp.int32)

    found = lax.map(search, jnp.arange(0, length, ROW_MULTIPLE, dtype=jnp.int32))
    return jnp.zeros_like(order).at[order].set(found.ravel())
