"""A layer that was fitted to a logarithm of its target. Only saved models hold one."""

from jaxtyping import Array, Float

from jelm.core.pool.link import bent
from jelm.core.settings import pytree
from jelm.core.types import Predictor


@pytree
class Skew:
    """z = ln(1 + bend · y) / bend, which tends to y as the bend tends to 0."""

    bend: Float[Array, " k"]
    ceiling: Float[Array, " k"]  # of bend · z in training, past which the way back would explode


@pytree
class Skewed:
    """A network that was fitted without the target's skew."""

    network: Predictor
    shift: Float[Array, " k"]
    skew: Skew

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return bent(self.network(x) + self.shift[None], self.skew.bend, self.skew.ceiling)
