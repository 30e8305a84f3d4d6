"""Ways to weight an ensemble's members.

A weighting is one plain function of the members' leave-one-out predictions, the target and the row
weights, all standardised.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.nnls import nnls

Weighting: TypeAlias = Callable[[Array, Array, Array], Array]


def equal_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """The plain average, as in the source."""
    return jnp.full(len(held_out), 1 / len(held_out), y.dtype)


def nnls_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """Non-negative least squares on leave-one-out predictions.

    Fitted values in their place would reward the member that overfits most.
    """
    root = jnp.sqrt(weight)[:, None]
    columns = (held_out * root[None]).reshape(len(held_out), -1)
    return nnls(columns @ columns.T, columns @ (y * root).ravel())
