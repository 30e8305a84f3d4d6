"""Criteria that a new neuron must lower. An acceptance rule is a list of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jelm.core import equations
from jelm.core.settings import number, pytree, remembers_call, static
from jelm.core.types import Key, Problem, PyTree


@dataclass(frozen=True)
class Trial:
    """The network as it would be with one more neuron and a refitted readout."""

    mse: Float[Array, ""]
    press: Float[Array, ""]  # the leave-one-out MSE
    num_neurons: Float[Array, ""]
    num_rows: Float[Array, ""]
    activation: Float[Array, " n"]  # of the new neuron
    residual: Float[Array, "n k"]  # times the root of the row's weight
    leverage: Float[Array, " n"]
    previous_mse: Float[Array, ""]
    previous_residual: Float[Array, "n k"]


class Shortlist(NamedTuple):
    """What is known of several candidates before any is tried."""

    mse: Float[Array, " candidates"]
    num_neurons: Float[Array, ""]
    num_rows: Float[Array, ""]
    activations: Float[Array, "n candidates"]
    previous_mse: Float[Array, ""]


class StatefulCriterion(ABC):
    """What the growth loop asks of a criterion. It may keep a state from one trial to the next."""

    name: str

    @abstractmethod
    def init(self, key: Key, problem: Problem, capacity: int) -> PyTree:
        """The first state."""

    def may_improve(self, state: PyTree, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        """Which candidates might beat `best`. This only saves time: it may pass them all."""
        return jnp.ones(shortlist.mse.shape, bool)

    @abstractmethod
    def propose(self, state: PyTree, best: Array, trial: Trial) -> tuple[Array, Array, PyTree]:
        """The value with the candidate, whether that beats `best`, and a proposal to commit.

        `best` is −∞ in a trial that cannot be accepted, so it needs no work.
        """

    def commit(self, state: PyTree, proposal: PyTree, accepted: Bool[Array, ""]) -> PyTree:
        """The state after the whole rule's verdict."""
        return jnp.where(accepted, proposal, state)


@pytree
class Criterion(StatefulCriterion):
    """A number that each accepted neuron must lower, given as one plain function.

    Attributes:
        name: its key in `info.criteria`.
        measure: `measure(trial, settings)` returns the number. `trial` has `mse`, `press`,
            `num_neurons`, `num_rows`, `activation`, `residual` and `leverage`, and from before
            the neuron `previous_mse` and `previous_residual`. Infinity rejects the neuron, and NaN
            is an error. A criterion that only ever returns 0 or infinity passes a neuron by 0.
        settings: any pytree of numbers. They are traced, so they can be vmapped.
    """

    name: str = static()
    measure: Callable[[Trial, PyTree], Array] = static()
    settings: PyTree = ()

    def init(self, key: Key, problem: Problem, capacity: int) -> Bool[Array, ""]:
        return jnp.array(True)  # every accepted value so far is 0

    def propose(self, state: Array, best: Array, trial: Trial) -> tuple[Array, Array, Array]:
        value = self.measure(trial, self.settings)
        if value is None or jnp.ndim(value):
            found = "None" if value is None else f"shape {jnp.shape(value)}"
            raise ValueError(f"the criterion {self.name!r} must return one number, not {found}")
        value = jnp.asarray(value, trial.mse.dtype)
        always_zero = state & (value == 0)
        return value, (value < best) | always_zero, always_zero


@pytree
class _Bic(Criterion):
    def may_improve(self, state: Array, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        return _bic(shortlist, self.settings) < best


@pytree
class StepwiseBic(StatefulCriterion):
    """BIC one neuron at a time: each must lower N ln MSE by more than `penalty` · ln N.

    BIC takes the noise as equal in all rows, and so spends neurons on the few that are noisiest.
    So a neuron's gain is divided by (v / MSE) ** `unequal_noise` where that exceeds 1. Here v is
    the mean squared leave-one-out residual of the rows that the neuron moves.
    """

    penalty: Array
    unequal_noise: Array | float | None  # None under a loss, whose readout allows for it
    name: str = static(default="bic")

    def init(self, key: Key, problem: Problem, capacity: int) -> Float[Array, ""]:
        return jnp.zeros((), problem.x.dtype)  # the sum of the changes so far

    def may_improve(self, state: Array, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        # The shortlist's gains are estimates, so those a little short are tried too.
        return _gain(shortlist) > 0.7 * self._price(shortlist.num_rows)

    def propose(self, state: Array, best: Array, trial: Trial) -> tuple[Array, Array, Array]:
        gain = _gain(trial)
        if self.unequal_noise is not None:
            moved = (trial.previous_residual - trial.residual) ** 2
            left_out = equations.leave_one_out(trial.residual, trial.leverage[:, None])
            noise = jnp.sum(moved * left_out**2) / (jnp.sum(moved) * trial.previous_mse + 1e-30)
            gain /= jnp.maximum(noise, 1) ** jnp.asarray(self.unequal_noise, gain.dtype)
        change = self._price(trial.num_rows) - gain
        return state + change, change < 0, state + change

    def _price(self, num_rows: Array) -> Array:
        return jnp.asarray(self.penalty, num_rows.dtype) * jnp.log(num_rows)


@remembers_call
def bic(penalty: ArrayLike = 1.0) -> Criterion:
    """The Bayesian information criterion, N ln MSE + penalty · M ln N, for M neurons and N rows.

    A `penalty` of 1 is the BIC itself, and a lower one keeps more neurons.
    """
    return _Bic("bic", _bic, number("penalty", penalty))


@remembers_call
def press() -> Criterion:
    """The leave-one-out error, PRESS = mean (rᵢ / (1 − hᵢᵢ))²."""
    return Criterion("press", _press)


def _above_rounding(mse: Array) -> Array:
    """Errors at the level of rounding all count the same, so no neuron is kept to fit them."""
    return jnp.maximum(mse, (100 * equations.epsilon(mse.dtype)) ** 2)


def _bic(trial: Trial | Shortlist, penalty: Array) -> Array:
    charged = jnp.asarray(penalty, trial.mse.dtype) * trial.num_neurons
    return equations.bic(_above_rounding(trial.mse), charged, trial.num_rows)


def _gain(trial: Trial | Shortlist) -> Array:
    """The fall in N ln MSE."""
    ratio = _above_rounding(trial.previous_mse) / _above_rounding(trial.mse)
    return trial.num_rows * jnp.log(ratio)


def _press(trial: Trial, settings: PyTree) -> Array:
    return _above_rounding(trial.press)
