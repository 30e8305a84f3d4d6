"""OP-ELM's hidden layer: the inputs themselves, tanh neurons and Gaussian neurons."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core import draws
from jelm.core.neurons import affine
from jelm.core.settings import pytree
from jelm.core.types import Key, Problem

_PAIRS = 512  # of rows, to estimate the percentiles of their distances


@pytree
class Mixed:
    tanh: Float[Array, "t d+1"]
    centres: Float[Array, "g d"]
    widths: Float[Array, " g"]


def mixed(neurons: Mixed, x: Float[Array, "n d"]) -> Float[Array, "n d+t+g"]:
    """The outputs of the linear, tanh and Gaussian neurons, in that order."""
    lengths = jnp.sum(x**2, axis=1)[:, None] + jnp.sum(neurons.centres**2, axis=1)[None]
    distances = jnp.maximum(lengths - 2 * x @ neurons.centres.T, 0)
    gaussian = jnp.exp(-distances / neurons.widths[None] ** 2)
    return jnp.concatenate([x, jnp.tanh(affine(neurons.tanh, x)), gaussian], axis=1)


@jax.jit(static_argnames="count")
def draw_mixed(key: Key, count: int, problem: Problem, scale: Array) -> Mixed:
    """Half tanh, with weights uniform on (−scale, scale), and half Gaussian.

    Gaussians sit on training rows, with widths uniform between the 20th and 60th percentile of the
    distances between distinct rows.
    """
    x, gaussians = problem.x, count // 2
    weight_key, row_key, width_key = jax.random.split(key, 3)
    tanh = draws.signed(weight_key, (count - gaussians, x.shape[1] + 1), x.dtype)
    rows = x[draws.rows(row_key, (gaussians + 2 * _PAIRS,), problem.weight)]
    centres, ends = rows[:gaussians], rows[gaussians:].reshape(2, _PAIRS, -1)
    gaps = jnp.linalg.norm(ends[0] - ends[1], axis=1)
    percentiles = jnp.nanquantile(
        jnp.where(gaps > 0, gaps, jnp.nan), jnp.array([0.2, 0.6], x.dtype)
    )
    low, high = jnp.nan_to_num(percentiles, nan=1.0)
    widths = low + (high - low) * draws.unit(width_key, (gaussians,), x.dtype)
    return Mixed(jnp.asarray(scale, x.dtype) * tanh, centres, widths)
