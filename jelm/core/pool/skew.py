"""A layer that was fitted to a logarithm of its target. Only saved models hold one."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.settings import pytree
from jelm.core.types import Predictor


@pytree
class Skew:
    """z = ln(1 + bend · y) / bend, which tends to y as the bend tends to 0."""

    bend: Float[Array, " k"]
    ceiling: Float[Array, " k"]  # of bend · z in training, past which the way back would explode

    def restore(self, z: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return jnp.expm1(jnp.minimum(self.bend[None] * z, self.ceiling[None])) / self.bend[None]


@pytree
class Skewed:
    """A network that was fitted without the target's skew."""

    network: Predictor
    shift: Float[Array, " k"]
    skew: Skew

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.skew.restore(self.network(x) + self.shift[None])
