"""Nearest neighbours in very few dimensions, by sorting.

With only a few axes, one more reshuffles every neighbour, so lists are no help. But two rows are
at least as far apart as they are along any one direction. Sorted along it, a row's nearest
neighbour is certain if it is nearer than both ends of a window around the row.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jelm.core.equations import epsilon
from jelm.core.indexing import cut, take
from jelm.core.neighbours.brute_force import ROW_MULTIPLE, UNKNOWN, Cloud

MAX_AXES = 4
MIN_ROWS = 1024  # below this, a full scan is as quick
_REACH = 256  # rows on each side


@jax.named_scope("sorting")
def nearest(cloud: Cloud, extra_axis: Float[Array, " n"]) -> Int[Array, " n"]:
    """Each row's nearest neighbour, or UNKNOWN. The cloud has at most MAX_AXES axes."""
    length, span = len(extra_axis), ROW_MULTIPLE + 2 * _REACH
    points = jnp.concatenate([extra_axis[None], cloud.axes[:MAX_AXES]])
    position, order = lax.sort_key_val(_diagonal(points), jnp.arange(length, dtype=jnp.int32))
    position = jnp.pad(position, _REACH, constant_values=(-jnp.inf, jnp.inf))
    rows = jnp.pad(order, _REACH)
    axes = [take(axis, rows) for axis in points]
    beyond = jnp.where(jnp.isinf(position), jnp.inf, 0)
    rounding = 16 * epsilon(points.dtype) * jnp.abs(points).max()
    barrier = take(cloud.barrier, rows) + beyond
    labels = rows.astype(position.dtype)  # XLA finds the least of floats sooner than of integers
    group = take(cloud.group, rows)

    def search(first: Array) -> Array:
        def window(values: Array) -> Array:
            return cut(values, first, span)[None]

        def own(values: Array) -> Array:
            return cut(values, first + _REACH, ROW_MULTIPLE)[:, None]

        distances = jnp.where(window(group) == own(group), jnp.inf, window(barrier))
        for axis in axes:
            distances += (window(axis) - own(axis)) ** 2
        least = distances.min(axis=1, keepdims=True)
        found = jnp.where(distances == least, window(labels), jnp.inf).min(axis=1, keepdims=True)
        low, high = position[first], position[first + span - 1]
        gap = jnp.minimum(own(position) - low, high - own(position)) - rounding
        return jnp.where(jnp.sqrt(least) < gap, found.astype(jnp.int32), UNKNOWN)

    found = lax.map(search, jnp.arange(0, length, ROW_MULTIPLE, dtype=jnp.int32))
    return jnp.zeros_like(order).at[order].set(found.ravel())


def _diagonal(points: Float[Array, "axes n"]) -> Float[Array, " n"]:
    """Positions along a unit direction in which the points spread widely."""
    centred = points - points.mean(axis=1, keepdims=True)
    scatter = centred @ centred.T
    direction = scatter @ scatter[jnp.argmax(jnp.diag(scatter))]  # two steps of the power method
    length = jnp.linalg.norm(direction)
    return jnp.where(length > 0, direction / length, 0) @ points
