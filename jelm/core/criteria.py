"""Criteria that a new neuron must lower. An acceptance rule is a tuple of them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core.linalg import epsilon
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


class Test(Protocol):
    """A criterion in full, with a memory that it carries from one trial to the next."""

    @property
    def name(self) -> str: ...

    def start(self, key: Key, problem: Problem, capacity: int) -> PyTree:
        """The first memory."""

    def screen(self, memory: PyTree, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        """Which candidates might beat `best`. This only saves time: it may pass them all."""

    def vet(self, memory: PyTree, best: Array, activation: Array) -> tuple[Array, PyTree]:
        """Whether a neuron may beat `best`, going by its output alone; and notes on it."""

    def judge(self, notes: PyTree, trial: Trial) -> Array:
        """The value, once the readout has been refitted."""

    def settle(self, memory: PyTree, notes: PyTree, accepted: Bool[Array, ""]) -> PyTree:
        """The memory after the whole rule's verdict."""


@pytree
class Criterion:
    """A number that each accepted neuron must lower, given as one plain function.

    Attributes:
        name: its key in `info.criteria`.
        measure: `measure(trial, settings)` returns the number. `trial` has `mse`, `press`,
            `num_neurons`, `num_rows`, `activation`, `residual` and `leverage`.
        settings: any pytree of numbers. They are traced, so they can be vmapped.
    """

    name: str = static()
    measure: Callable[[Trial, PyTree], Array] = static()
    settings: PyTree = ()

    def start(self, key: Key, problem: Problem, capacity: int) -> None:
        return None

    def screen(self, memory: None, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        return jnp.ones(shortlist.mse.shape, bool)

    def vet(self, memory: None, best: Array, activation: Array) -> tuple[Array, None]:
        return jnp.array(True), None

    def judge(self, notes: None, trial: Trial) -> Array:
        return jnp.asarray(self.measure(trial, self.settings), trial.mse.dtype)

    def settle(self, memory: None, notes: None, accepted: Bool[Array, ""]) -> None:
        return None


@pytree
class _Bic(Criterion):
    def screen(self, memory: None, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        return _bic(shortlist, self.settings) < best


def bic() -> Criterion:
    """The Bayesian information criterion, N ln MSE + M ln N, for M neurons and N rows."""
    return _Bic("bic", _bic)


def press() -> Criterion:
    """The leave-one-out error, PRESS = mean (rᵢ / (1 − hᵢᵢ))²."""
    return Criterion("press", _press)


def _above_rounding(mse: Array) -> Array:
    """Errors at the level of rounding all count the same, so no neuron is kept to fit them."""
    return jnp.maximum(mse, (100 * epsilon(mse.dtype)) ** 2)


def _bic(trial: Trial | Shortlist, settings: PyTree) -> Array:
    rows = trial.num_rows
    return rows * jnp.log(_above_rounding(trial.mse)) + trial.num_neurons * jnp.log(rows)


def _press(trial: Trial, settings: PyTree) -> Array:
    return _above_rounding(trial.press)
