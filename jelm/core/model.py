"""Fitted models, and prediction from them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jelm.core.driver import ceil_div
from jelm.core.scaling import Units, real_array
from jelm.core.settings import pytree, static
from jelm.core.types import Predictor, PyTree

_BLOCK_ROWS = 1024
_FEW_ROWS = 16


@pytree
class Network:
    """One hidden layer and a linear readout. Unused slots have a readout of zero."""

    activate: Callable[[PyTree, Array], Array] = static()
    neurons: PyTree  # every leaf has a leading axis of slots
    readout: Float[Array, "slots k"]
    intercept: Float[Array, " k"]

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.activate(self.neurons, x) @ self.readout + self.intercept[None]


@pytree
class Model:
    """What `fit` and `fit_ensemble` return: a pytree of arrays to hand to `predict`."""

    units: Units
    network: Predictor  # in an ensemble, every leaf has a leading axis of members
    member_weights: Float[Array, " members"] | None = None


def predict(model: Model, x: ArrayLike) -> Array:
    """Predict for the rows of `x`, in the units and shape of the training target.

    Works under `jit`, `vmap` and `grad`. A row that holds NaN or infinity gets NaN.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be the first result of jelm.fit, not {type(model).__name__}")
    x, centre = real_array("x", x), model.units.inputs.centre
    if centre.ndim != 1:
        raise ValueError("this is a batch of models made by jax.vmap: predict under jax.vmap too")
    if x.ndim != 2:
        raise ValueError(f"x must have shape (rows, {len(centre)}), not {x.shape}")
    if x.shape[1] != len(centre):
        raise ValueError(f"x has {x.shape[1]} columns, but the model was fitted on {len(centre)}")
    prediction: Array = _predict_in_blocks(model, x)
    return prediction


@jax.jit
def _predict_in_blocks(model: Model, x: Float[Array, "n d"]) -> Array:
    centre = model.units.targets.centre

    def fill(index: Array, output: Array) -> Array:
        # The slices clamp, so the last block overlaps the one before it.
        block = lax.dynamic_slice_in_dim(x, index * _BLOCK_ROWS, _BLOCK_ROWS)
        answer = _predict_block(model, block)
        return lax.dynamic_update_slice_in_dim(output, answer, index * _BLOCK_ROWS, axis=0)

    if len(x) <= _BLOCK_ROWS:
        output = _predict_block(model, x)
    else:
        blank = jnp.zeros((len(x), len(centre)), centre.dtype)
        output = lax.fori_loop(0, ceil_div(len(x), _BLOCK_ROWS), fill, blank)
    return output[:, 0] if model.units.flat_target else output


def _predict_block(model: Model, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
    x = x.astype(model.units.inputs.centre.dtype)
    standard = model.units.inputs.standardise(x)
    with jax.default_matmul_precision("highest"):
        if model.member_weights is None:
            output = model.network(standard)
        else:
            output = jnp.tensordot(model.member_weights, member_outputs(model, standard), axes=1)
    return jnp.where(
        jnp.isfinite(x).all(1, keepdims=True), model.units.targets.restore(output), jnp.nan
    )


def member_outputs(model: Model, x: Float[Array, "n d"]) -> Float[Array, "members n k"]:
    """Each member's prediction, with inputs and outputs both standardised."""

    def run(member: Predictor) -> Array:
        return member(x)

    # One member at a time keeps the hidden layer in cache; for a few rows the loop costs more.
    outputs: Array = (
        jax.vmap(run)(model.network) if len(x) <= _FEW_ROWS else lax.map(run, model.network)
    )
    return outputs
