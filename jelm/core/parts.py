"""An ELM taken apart: its two halves on their own, and the inside of a fitted model."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jelm.core import scaling
from jelm.core.driver import Block, Driver
from jelm.core.lstsq.ridge import Ridge, held_out
from jelm.core.methods import MAX_NEURONS
from jelm.core.model import Model, Network, checked_model
from jelm.core.neurons import NeuronFamily, checked_family, draw_neurons
from jelm.core.scaling import Scaler, checked, checked_rows, nan_if, prepare, raise_if_failed
from jelm.core.settings import jit, number, pytree, reproducible, size, static, switch
from jelm.core.types import Data, Key, PyTree, Status


@pytree
class Layer:
    """A hidden layer. Call it on raw inputs, (rows, d) or one row, for its neurons' outputs."""

    activate: Callable[[PyTree, Array], Array] = static()
    neurons: PyTree
    inputs: Scaler

    def __call__(self, x: ArrayLike) -> Array:
        rows = checked_rows(x, self.inputs)
        with reproducible():
            h = self.activate(self.neurons, self.inputs.standardise(jnp.atleast_2d(rows)))
        return h[0] if rows.ndim == 1 else h


def draw_layer(key: Key, x: ArrayLike, family: NeuronFamily, num_neurons: int) -> Layer:
    """Draw the hidden layer that `elm(neurons=family)` would draw for the rows `x`.

    The result is a pytree and a differentiable function. It standardises its inputs as `x` was.

    Example:
        layer = jelm.draw_layer(key, x, jelm.gaussians(), 100)
        h = layer(x_new)  # (rows, 100)
    """
    x = scaling.real_array("x", x)
    data = checked(Data(x, np.zeros(x.shape[:1], x.dtype)))
    count = size("num_neurons", num_neurons, most=MAX_NEURONS)
    layer, status = _draw_layer(key, data, checked_family(family), count)
    raise_if_failed(status)
    return layer


@functools.partial(jit, static_argnames="count")
def _draw_layer(key: Key, data: Data, family: NeuronFamily, count: int) -> tuple[Layer, Array]:
    problem, units, status = prepare(data, family)
    drawn = draw_neurons(family, key, count, problem)
    return Layer(family.activate, drawn, nan_if(status < 0, units.inputs)), status


class Readout(NamedTuple):
    """A linear readout: it predicts `h @ weights + intercept`.

    Attributes:
        weights: (neurons,) or (neurons, outputs), as the target was flat or not.
        intercept: zero if none was asked for.
        held_out: each row's prediction by a readout that was fitted without it.
    """

    weights: Array
    intercept: Array
    held_out: Array


def solve_readout(
    h: ArrayLike,
    y: ArrayLike,
    weight: ArrayLike | None = None,
    ridge: ArrayLike | None = 0.0,
    intercept: bool = True,
) -> Readout:
    """Solve `elm`'s readout on any matrix `h`, as accurately as `lstsq` and differentiably.

        β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + ridge · ‖β‖²

    Args:
        h: (rows, neurons), used as it is.
        y: (rows,) or (rows, outputs).
        weight: one a row. They are scaled to mean 1, and a row of weight 0 does not exist.
        ridge: None chooses it by generalised cross-validation.
        intercept: whether to fit b. Static.

    Raises:
        ValueError: for bad data. While tracing, bad values give NaN.
    """
    h = scaling.real_array("h", h)
    if h.ndim != 2 or not 0 < h.shape[1] <= MAX_NEURONS:
        raise ValueError(f"h must have shape (rows, 1 to {MAX_NEURONS:,} neurons), not {h.shape}")
    penalty = None if ridge is None else number("ridge", ridge)
    solver = Ridge(penalty, intercept=switch("intercept", intercept))
    fitted, status = _solve_readout(checked(Data(h, y, weight)), solver)
    if not isinstance(status, jax.core.Tracer) and status == Status.INPUT_NOT_FINITE:
        raise ValueError("h contains NaN or infinity")
    raise_if_failed(status)
    return fitted


@jit
def _solve_readout(data: Data, solver: Ridge) -> tuple[Readout, Array]:
    problem, units, status = prepare(data, solver)
    h, y = jnp.asarray(data.x), jnp.reshape(data.y, problem.y.shape)
    origin = jax.lax.stop_gradient(units.targets.centre) * solver.intercept
    y = jnp.where(problem.weight[:, None] > 0, y - origin[None], 0)
    rows, identity = Block(h, y, problem.weight), jax.tree_util.Partial(jnp.asarray)
    fit, _ = solver.fit(identity, rows, problem.effective_rows, Driver())
    left_out = Driver().map_rows(held_out, (identity, fit), rows)
    fitted = Readout(fit.weights, fit.intercept + origin, left_out + origin[None])
    fitted = nan_if(status < 0, fitted)
    return jax.tree.map(lambda a: a[..., 0], fitted) if units.flat_target else fitted, status


def hidden(model: Model, x: ArrayLike) -> Array:
    """The hidden layer H of a fitted model, shaped (rows, capacity). Unused columns are zero.

    `x` is in raw units, and may be one row. For an ensemble there is a leading axis of members.
    Direct links and OP-ELM's linear neurons come first. A sigmoid's output is σ(z) − ½.
    """
    rows = checked_rows(x, checked_model(model).units.inputs)
    standard = model.units.inputs.standardise(jnp.atleast_2d(rows))
    with reproducible():
        h = _for_members(model, lambda member: member.hidden(standard))
    return h[..., 0, :] if rows.ndim == 1 else h  # type: ignore[no-any-return]


def readout(model: Model) -> tuple[Array, Array]:
    """`(weights, intercept)` in the target's units: `hidden(model, x) @ weights + intercept`
    is `predict(model, x)`, or under a loss with a link its logarithm or log-odds.

    For an ensemble both have a leading axis of members, and give each member's prediction.
    """
    targets = checked_model(model).units.targets

    def of_member(member: Network) -> tuple[Array, Array]:
        weights = member.readout * targets.spread[None]
        intercept = targets.restore(member.intercept[None])[0]
        return (weights[:, 0], intercept[0]) if model.units.flat_target else (weights, intercept)

    return _for_members(model, of_member)  # type: ignore[no-any-return]


def with_readout(model: Model, weights: ArrayLike, intercept: ArrayLike) -> Model:
    """The model with another readout, given in the units and the shapes that `readout` gives."""
    old, targets = readout(model), model.units.targets
    new = tuple(jnp.asarray(each, old[0].dtype) for each in (weights, intercept))
    if (given := [each.shape for each in new]) != (shapes := [each.shape for each in old]):
        raise ValueError(f"weights and intercept must have the shapes {shapes}, not {given}")
    scaled, offset = (each[..., None] if model.units.flat_target else each for each in new)
    spread = jnp.where(targets.spread > 0, targets.spread, 1)  # a constant target has none
    with jax.numpy_rank_promotion("allow"):
        scaled, offset = scaled / spread, (offset - targets.centre) / spread
    network = replace(cast(Network, model.network), readout=scaled, intercept=offset)
    units = replace(model.units, targets=replace(targets, spread=spread))
    return replace(model, network=network, units=units)


def _for_members(model: Model, function: Callable[[Network], Any]) -> Any:
    if not isinstance(network := model.network, Network):
        raise TypeError("a Pool ELM blends several models, and has no single hidden layer")
    return function(network) if model.member_weights is None else jax.vmap(function)(network)
