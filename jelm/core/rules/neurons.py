"""What a rule is, and what it outputs."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core.indexing import take


class Rules(NamedTuple):
    """Each rule is a product of factors σ(slope · (x[input] − threshold)), the newest first.

    A factor whose slope is 0 is not in use, and counts as 1.
    """

    inputs: Int[Array, "m depth"]
    thresholds: Float[Array, "m depth"]
    slopes: Float[Array, "m depth"]


def rule(neurons: Rules, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return on_columns(neurons, jnp.transpose(x)).T


def on_columns(rules: Rules, columns: Float[Array, "d n"]) -> Float[Array, "m n"]:
    """The same with the rows last, so that a factor reads one run of memory."""
    product = jnp.ones((len(rules.inputs), columns.shape[1]), columns.dtype)
    for inputs, thresholds, slopes in zip(*(part.T for part in rules), strict=True):
        half = (take(columns, inputs) - thresholds[:, None]) * (slopes / 2)[:, None]
        product *= jnp.where(slopes == 0, 1, 0.5)[:, None] * (1 + jnp.tanh(half))
    return product
