"""Criteria that a new neuron must lower. An acceptance rule is a list of them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core import equations
from jelm.core.calls import remembers_call
from jelm.core.settings import pytree, static
from jelm.core.types import Key, Problem, PyTree


class Trial(NamedTuple):
    """The network as it would be with one more neuron and a refitted readout."""

    mse: Float[Array, ""]
    press: Float[Array, ""]  # the leave-one-out MSE
    num_neurons: Float[Array, ""]
    num_rows: Float[Array, ""]
    activation: Float[Array, " n"]  # of the new neuron
    residual: Float[Array, "n k"]  # times the root of the row's weight
    leverage: Float[Array, " n"]


class Shortlist(NamedTuple):
    """What is known of several candidates before any is tried."""

    mse: Float[Array, " candidates"]
    num_neurons: Float[Array, ""]
    num_rows: Float[Array, ""]
    activations: Float[Array, "n candidates"]


class StatefulCriterion(Protocol):
    """What the growth loop asks of a criterion. It may keep a state from one trial to the next."""

    @property
    def name(self) -> str: ...

    def init(self, key: Key, problem: Problem, capacity: int) -> PyTree:
        """The first state."""

    def may_improve(self, state: PyTree, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        """Which candidates might beat `best`. This only saves time: it may pass them all."""

    def propose(self, state: PyTree, best: Array, trial: Trial) -> tuple[Array, Array, PyTree]:
        """The value with the candidate, whether that beats `best`, and a proposal to commit.

        `best` is −∞ in a trial that cannot be accepted, so it needs no work.
        """

    def commit(self, state: PyTree, proposal: PyTree, accepted: Bool[Array, ""]) -> PyTree:
        """The state after the whole rule's verdict."""


@pytree
class Criterion:
    """A number that each accepted neuron must lower, given as one plain function.

    Attributes:
        name: its key in `info.criteria`.
        measure: `measure(trial, settings)` returns the number. `trial` has `mse`, `press`,
            `num_neurons`, `num_rows`, `activation`, `residual` and `leverage`. Infinity rejects
            the neuron, and NaN is an error.
        settings: any pytree of numbers. They are traced, so they can be vmapped.
    """

    name: str = static()
    measure: Callable[[Trial, PyTree], Array] = static()
    settings: PyTree = ()

    def init(self, key: Key, problem: Problem, capacity: int) -> None:
        return None

    def may_improve(self, state: None, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        return jnp.ones(shortlist.mse.shape, bool)

    def propose(self, state: None, best: Array, trial: Trial) -> tuple[Array, Array, None]:
        value = self.measure(trial, self.settings)
        if value is None or jnp.ndim(value):
            found = "None" if value is None else f"shape {jnp.shape(value)}"
            raise ValueError(f"the criterion {self.name!r} must return one number, not {found}")
        value = jnp.asarray(value, trial.mse.dtype)
        return value, value < best, None

    def commit(self, state: None, proposal: None, accepted: Bool[Array, ""]) -> None:
        return None


@pytree
class _Bic(Criterion):
    def may_improve(self, state: None, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        return _bic(shortlist, self.settings) < best


@remembers_call
def bic() -> Criterion:
    """The Bayesian information criterion, N ln MSE + M ln N, for M neurons and N rows."""
    return _Bic("bic", _bic)


@remembers_call
def press() -> Criterion:
    """The leave-one-out error, PRESS = mean (rᵢ / (1 − hᵢᵢ))²."""
    return Criterion("press", _press)


def _above_rounding(mse: Array) -> Array:
    """Errors at the level of rounding all count the same, so no neuron is kept to fit them."""
    return jnp.maximum(mse, (100 * equations.epsilon(mse.dtype)) ** 2)


def _bic(trial: Trial | Shortlist, settings: PyTree) -> Array:
    return equations.bic(_above_rounding(trial.mse), trial.num_neurons, trial.num_rows)


def _press(trial: Trial, settings: PyTree) -> Array:
    return _above_rounding(trial.press)
