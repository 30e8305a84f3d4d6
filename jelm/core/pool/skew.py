"""A logarithm that takes the skew out of a target, and the way back to its mean."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jelm.core.settings import pytree

# From the target's extreme to the logarithm's pole, in standard deviations.
_GAPS = np.array([0.03, 0.1, 0.3, 1, 3, 10, 100])
_STRAIGHT = 1e-8
_ROWS = 2048  # whose skew is measured


@pytree
class Skew:
    """z = ln(1 + bend · y) / bend, which tends to y as the bend tends to 0."""

    bend: Float[Array, " k"]
    ceiling: Float[Array, " k"]  # of bend · z in training, past which the way back would explode

    def remove(self, y: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return jnp.log1p(self.bend[None] * y) / self.bend[None]

    def restore(self, z: Float[Array, "n k"]) -> Float[Array, "n k"]:
        return jnp.expm1(jnp.minimum(self.bend[None] * z, self.ceiling[None])) / self.bend[None]

    def shift(self, residual: Float[Array, "n k"], weight: Array) -> Float[Array, " k"]:
        """What to add to a prediction of z, so that it restores to a mean and not a median."""
        return self.remove((weight / weight.sum())[None] @ self.restore(residual))[0]


def measure_skew(y: Float[Array, "n k"], weight: Array, wanted: Bool[Array, ""]) -> Skew:
    """The bend that leaves each column least skewed, or none if it is not `wanted`."""
    y, gaps = jnp.where(weight[:, None] > 0, y, 0), jnp.asarray(_GAPS, y.dtype)[:, None]
    low, high = y.min(axis=0, initial=0)[None], y.max(axis=0, initial=0)[None]
    bends = jnp.concatenate([1 / (gaps - low), -1 / (gaps + high)])
    z, share = jnp.log1p(bends[None] * y[:_ROWS, None]), weight[:_ROWS] / weight[:_ROWS].sum()
    z -= jnp.tensordot(share, z, axes=1)[None]
    second, third = (jnp.tensordot(share, z**power, axes=1) for power in (2, 3))
    least = jnp.argmin(jnp.abs(third) / (second**1.5 + 1e-20), axis=0)
    bend = jnp.where(wanted, jnp.take_along_axis(bends, least[None], axis=0), _STRAIGHT)
    ceiling = jnp.log1p(jnp.maximum(bend * low, bend * high))
    return Skew(bend[0], ceiling[0])
