"""What the growth loop asks of a readout, and the answer of plain least squares."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core import equations
from jelm.core.lstsq import basis as bases
from jelm.core.lstsq.basis import Basis, Extension
from jelm.core.settings import pytree
from jelm.core.types import Problem

Layer: TypeAlias = Callable[[Array], Array]  # from rows of x to some neurons' outputs
Signs: TypeAlias = Float[Array, " m"] | None  # that the neurons' weights must have; 0 for either


class Errors(NamedTuple):
    """How well a readout fits."""

    mse: Float[Array, ""]
    press: Float[Array, ""]
    residual: Float[Array, "n k"]  # times the root of the row's weight
    leverage: Float[Array, " n"]
    curvature: Float[Array, " n"]  # of the loss, times the row's share of the weight


@pytree
class LeastSquares:
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖², on an orthonormal basis of the neurons.

    Every readout takes one neuron at a time by these functions, and its state has a `size`,
    intercept included.
    """

    loss = None

    def start(self, problem: Problem, capacity: int) -> Basis:
        """The intercept alone."""
        return bases.start(problem, capacity)

    def errors(self, fit: Basis | Extension, problem: Problem) -> Errors:
        """Of a state, or of an extension."""
        rows = len(problem.weight)
        residual = fit.residual[:, :rows].T * jnp.sqrt(problem.num_rows)
        leverage = fit.leverage[:rows]
        of_group = problem.design_effect * leverage  # a row's group leaves with it
        share = jnp.ones_like(leverage) / problem.num_rows  # the residual is already weighted
        press = equations.press(residual, of_group[:, None], share).mean()
        return Errors(bases.mean_square(fit.residual), press, residual, leverage, problem.share)

    def gains(self, state: Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        """How far each neuron of `layer` alone would lower the MSE; −∞ if it adds nothing."""
        return bases.gains(state, layer, problem)

    def extend(self, state: Basis, activation: Array, problem: Problem) -> Extension:
        """Refit with one more neuron."""
        return bases.extend(state, activation, problem)

    def append(self, state: Basis, extension: Extension, accepted: Array) -> Basis:
        """Take in `extension` if `accepted`."""
        return bases.append(state, extension, accepted)

    def refit(self, state: Basis, problem: Problem, wanted: Array) -> Basis:
        """Complete the fit, if `wanted`, after a step has added neurons. Here it is exact."""
        return state

    def finish(self, state: Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        """The intercept and then each neuron's weight, and the leave-one-out predictions."""
        return bases.readout(state), bases.held_out(state, problem)
