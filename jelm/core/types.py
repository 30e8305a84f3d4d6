"""The values that pass between a caller, the fitting functions and a method."""

import enum
from typing import Any, NamedTuple, Protocol, TypeAlias

from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jelm.core.driver import Driver

Key: TypeAlias = Array
PyTree: TypeAlias = Any


class Data(NamedTuple):
    """Training rows in raw units: `x` is (n, d), `y` is (n,) or (n, k), `weight` is (n,).

    A row of weight 0 does not exist, so a mask over the rows selects a fold.
    """

    x: ArrayLike
    y: ArrayLike
    weight: ArrayLike | None = None


class Status(enum.IntEnum):
    """Why a fit ended. A negative status is a failure, and its model predicts NaN."""

    SOLVED = 0
    OUT_OF_PATIENCE = 1
    FULL = 2
    INPUT_NOT_FINITE = -1
    TARGET_NOT_FINITE = -2
    BAD_WEIGHT = -3
    TOO_FEW_ROWS = -4
    BAD_SETTING = -5

    @property
    def reason(self) -> str:
        """The status in words."""
        return _REASONS[self]


_REASONS = {
    Status.SOLVED: "the fit ran to its end",
    Status.OUT_OF_PATIENCE: "no new neuron helped within the patience",
    Status.FULL: "the network filled its capacity, max_neurons",
    Status.INPUT_NOT_FINITE: "x contains NaN or infinity",
    Status.TARGET_NOT_FINITE: "y contains NaN or infinity",
    Status.BAD_WEIGHT: "a weight is negative, NaN or infinity",
    Status.TOO_FEW_ROWS: "fitting needs at least 2 rows of positive weight",
    Status.BAD_SETTING: "a setting of the method is out of range, NaN or infinity",
}


class Info(NamedTuple):
    """What happened in a fit. In an ensemble, every array has a leading axis of members."""

    status: Int[Array, ""]  # a `Status`
    num_neurons: Int[Array, ""]
    num_tried: Int[Array, ""]
    # Each criterion after each accepted neuron, in standardised units; NaN past `num_neurons`.
    criteria: dict[str, Float[Array, " capacity"]]


class Problem(NamedTuple):
    """Training rows as a method sees them: standardised, and zero where the weight is 0."""

    x: Float[Array, "n d"]
    y: Float[Array, "n k"]
    weight: Float[Array, " n"]  # of mean 1 over the rows that exist
    num_rows: Float[Array, ""]  # N, the number of rows that exist


class Predictor(Protocol):
    """A fitted pytree that maps standardised inputs to standardised outputs."""

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]: ...


class Solution(NamedTuple):
    """A method's answer to a `Problem`."""

    network: Predictor
    info: Info
    held_out: Float[Array, "n k"]  # each row's prediction by a readout that has not seen it


class Method(Protocol):
    """A way to fit. It is a pytree: what fixes a shape is static, and every number is a leaf."""

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        """Call jitted stages in order, and leave every long loop to `driver`."""

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        """Estimate the peak memory of one float32 `solve`."""
