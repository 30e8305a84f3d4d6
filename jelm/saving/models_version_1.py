"""Parts of a `Model` that only files of format version 1 hold: old units, and Pool ELM's layers."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.pool.folds import bent
from jelm.core.scaling import Scaler, Units
from jelm.core.settings import pytree
from jelm.core.types import Predictor


def units(inputs: Scaler, targets: Scaler, flat_target: bool, logistic: bool = False) -> Units:
    return Units(inputs, targets, flat_target, "logit" if logistic else "identity")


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


@pytree
class Centres:
    """Matérn neurons. Their points are training rows."""

    points: Float[Array, "m d"]
    sharpness: Float[Array, " d"]
    whitener: Float[Array, "m m"] | None = None  # None if the readout has taken it in


def radial(centres: Centres, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """The Matérn 5/2 kernel."""
    a, b = (centres.sharpness[None] * (rows - centres.points[:1]) for rows in (x, centres.points))
    squares = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)[None] - 2 * a @ b.T
    distance = jnp.sqrt(jnp.maximum(squares, 1e-12))
    h = (1 + distance + distance**2 / 3) * jnp.exp(-distance)
    return h if centres.whitener is None else h @ centres.whitener
