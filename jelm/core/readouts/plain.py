"""What the growth loop asks of a readout, and the answer of plain least squares."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core import equations
from jelm.core.lstsq import basis as bases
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


class Readout(Protocol):
    """A readout that takes one neuron at a time. Its state has a `size`, intercept included."""

    def start(self, problem: Problem, capacity: int) -> Any:
        """The intercept alone."""

    def errors(self, fit: Any, problem: Problem) -> Errors:
        """Of a state, or of an extension."""

    def gains(self, state: Any, layer: Layer, problem: Problem, signs: Signs) -> Array:
        """How far each neuron of `layer` alone would lower the MSE; −∞ if it adds nothing."""

    def extend(self, state: Any, activation: Float[Array, " n"], problem: Problem) -> Any:
        """Refit with one more neuron."""

    def append(self, state: Any, extension: Any, accepted: Bool[Array, ""]) -> Any:
        """Take in `extension` if `accepted`."""

    def finish(self, state: Any, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        """The intercept and then each neuron's weight, and the leave-one-out predictions."""


@pytree
class LeastSquares:
    """β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖², on an orthonormal basis of the neurons."""

    def start(self, problem: Problem, capacity: int) -> bases.Basis:
        return bases.start(problem, capacity)

    def errors(self, fit: bases.Basis | bases.Extension, problem: Problem) -> Errors:
        rows = len(problem.weight)
        residual, leverage = (
            fit.residual[:, :rows].T * jnp.sqrt(problem.num_rows),
            fit.leverage[:rows],
        )
        of_group = problem.design_effect * leverage  # a row's group leaves with it
        share = jnp.ones_like(leverage) / problem.num_rows  # the residual is already weighted
        press = equations.press(residual, of_group[:, None], share).mean()
        return Errors(bases.mean_square(fit.residual), press, residual, leverage)

    def gains(self, state: bases.Basis, layer: Layer, problem: Problem, signs: Signs) -> Array:
        return bases.gains(state, layer, problem)

    def extend(self, state: bases.Basis, activation: Array, problem: Problem) -> bases.Extension:
        return bases.extend(state, activation, problem)

    def append(
        self, state: bases.Basis, extension: bases.Extension, accepted: Array
    ) -> bases.Basis:
        return bases.append(state, extension, accepted)

    def finish(self, state: bases.Basis, problem: Problem, signs: Signs) -> tuple[Array, Array]:
        return bases.readout(state), bases.held_out(state, problem)
