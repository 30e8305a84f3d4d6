"""An ensemble's members: weighting them, and taking some.

A weighting is one plain function of the members' leave-one-out predictions, the target and the row
weights, all standardised.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jelm.core.lstsq.nnls import nnls
from jelm.core.model import Model
from jelm.core.settings import reproducible

Weighting: TypeAlias = Callable[[Array, Array, Array], Array]


def equal_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """The plain average, as in the source."""
    return jax.device_put(np.full(len(held_out), 1 / len(held_out), y.dtype))  # type: ignore[no-any-return]


@jax.jit
def nnls_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """Non-negative least squares on leave-one-out predictions.

    Fitted values in their place would reward the member that overfits most.
    """
    root = jnp.sqrt(weight)[:, None]
    columns = (held_out * root[None]).reshape(len(held_out), -1)
    with reproducible():
        return nnls(columns @ columns.T, columns @ (y * root).ravel())


def take_members(model: Model, indices: Any) -> Model:
    """A smaller ensemble, with its weights scaled to sum to 1.

    Args:
        model: from `fit_ensemble`.
        indices: the members to keep, as a list, an array, a mask or a slice. If their weights are
            all zero, they are averaged equally.
    """
    if not isinstance(model, Model) or model.member_weights is None:
        raise TypeError("take_members needs an ensemble: the first result of jelm.fit_ensemble")
    count = len(model.member_weights)
    if any(isinstance(index, jax.core.Tracer) for index in jax.tree.leaves(indices)):
        chosen: Any = jnp.atleast_1d(jnp.asarray(indices))
        valid: Any = jnp.all((-count <= chosen) & (chosen < count))
    else:  # NumPy refuses an index out of range, which JAX would clamp
        picks: Any = indices if isinstance(indices, slice) else np.asarray(indices)
        chosen, valid = np.atleast_1d(np.arange(count)[picks] if np.size(picks) else []), True
    if chosen.ndim != 1 or len(chosen) == 0:
        raise ValueError(f"indices must name one or more members, not {indices!r}")
    network, weights = jax.tree.map(lambda a: a[chosen], (model.network, model.member_weights))
    xp = weights.__array_namespace__()
    weights = xp.where(weights.any(), weights, 1)
    return Model(model.units, network, xp.where(valid, weights / weights.sum(), np.nan))
