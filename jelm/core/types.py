"""The values that pass between a caller, the fitting functions and a method."""

import dataclasses
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jelm.core.driver import Block, Driver
from jelm.core.loss import Link, Loss
from jelm.core.settings import pytree, static

Key: TypeAlias = Array
PyTree: TypeAlias = Any
Predictor: TypeAlias = Callable[[Array], Array]  # a fitted pytree, from standardised x to y


class Data(NamedTuple):
    """Training rows in raw units: `x` is (n, d), `y` is (n,) or (n, k), `weight` is (n,).

    A row of weight 0 does not exist, so a mask over the rows selects a fold.
    """

    x: ArrayLike
    y: ArrayLike
    weight: ArrayLike | None = None


class Status(enum.IntEnum):
    """Why a fit ended. A negative status is a failure, and its model predicts NaN."""

    SOLVED = 0, "the fit ran to its end"
    OUT_OF_PATIENCE = 1, "no new neuron helped within the patience"
    FULL = 2, "the network filled its capacity"
    STOPPED_EARLY = 3, "the network was taken while it could still grow"
    INPUT_NOT_FINITE = -1, "x contains NaN or infinity"
    TARGET_NOT_FINITE = -2, "y contains NaN or infinity"
    BAD_WEIGHT = -3, "a weight is negative, NaN or infinity"
    TOO_FEW_ROWS = -4, "fitting needs at least 2 rows of positive weight"
    BAD_SETTING = -5, "a setting of the method is out of range, NaN or infinity"
    CRITERION_NOT_A_NUMBER = -6, "a criterion of the rule returned NaN"
    NEURONS_NOT_FINITE = -7, "the neuron family's `activate` returned NaN or infinity"
    TARGET_NOT_BINARY = -8, "a loss for classes needs a y of zeros and ones: one-hot classes"
    TARGET_OUT_OF_RANGE = -9, "under a log link y cannot be negative or all 0, nor under gamma 0"

    reason: str  # the status in words

    def __new__(cls, number: int, reason: str = "") -> "Status":
        status = int.__new__(cls, number)
        status._value_, status.reason = number, reason
        return status


class Info(NamedTuple):
    """What happened in a fit. In an ensemble, every array has a leading axis of members.

    Attributes:
        status: a `Status`.
        num_neurons: the size of the fitted network.
        num_tried: how many neurons were drawn.
        criteria: by name, each criterion after each accepted neuron, for the standardised target;
            NaN past `num_neurons`. For `elm` it holds each neuron's ridge.
    """

    status: Int[Array, ""]
    num_neurons: Int[Array, ""]
    num_tried: Int[Array, ""]
    criteria: dict[str, Float[Array, " capacity"]]

    @property
    def ridge(self) -> Float[Array, ""]:
        """The ridge that `elm` chose, or was given."""
        if "ridge" not in self.criteria:
            raise AttributeError("only jelm.elm reports a ridge")
        return self.criteria["ridge"][..., -1]


@pytree
class Problem:
    """Training rows as a method sees them: standardised, and finite even where the weight is 0."""

    x: Float[Array, "n d"]
    y: Float[Array, "n k"]
    weight: Float[Array, " n"]  # of mean 1 over the rows that exist
    num_rows: Float[Array, ""]  # that exist
    effective_rows: Float[Array, ""]  # N in the criteria: less if rows are uneven or alike
    design_effect: Float[Array, ""]  # how many rows of a group say as much as one of their own
    groups: Int[Array, " n"] | None = None  # rows of one group are no test of each other
    num_inputs: Int[Array, ""] | None = None  # if set, the columns past it are padding
    target_units: Float[Array, "2 k"] | None = None  # y's centre and spread, for a user's loss
    on_accelerator: bool = static(default=False)  # where a few large blocks beat many small ones

    @property
    def inputs_in_use(self) -> Int[Array, ""] | int:
        return self.x.shape[1] if self.num_inputs is None else self.num_inputs

    @property
    def share(self) -> Float[Array, " n"]:
        return self.weight / self.num_rows

    @property
    def block(self) -> Block:
        return Block(self.x, self.y, self.weight)

    def _replace(self, **changes: Any) -> "Problem":
        return dataclasses.replace(self, **changes)


class Solution(NamedTuple):
    """A method's answer to a `Problem`."""

    network: Predictor
    info: Info
    held_out: Float[Array, "n k"]  # each row's prediction by a readout that has not seen it


class Method(ABC):
    """A way to fit. It is a pytree: what fixes a shape is static, and every number is a leaf.

    Attributes:
        differentiable: whether `jax.grad` works through `solve`.
        handles_skew: whether it tames inputs with long tails itself.
        has_thresholds: whether its neurons are rules, to which such tails do not matter.
        loss: None for the squared error. Under a loss's link, y is standardised only by a factor.
        gives_probabilities: whether its outputs for one-hot targets are probabilities already.
        is_ensemble: whether one `solve` averages several fits, so that members would add nothing.
        most_dominance: how many times all other rows a few heavy ones may weigh. Rounding lowers
            it, and least for None, which suits a method that chooses neither neurons nor ridge.
    """

    differentiable: ClassVar[bool] = False
    handles_skew: ClassVar[bool] = False
    has_thresholds: ClassVar[bool] = False
    loss: ClassVar[Loss | None] = None
    gives_probabilities: ClassVar[bool] = False
    is_ensemble: ClassVar[bool] = False
    most_dominance: ClassVar[float | None] = float("inf")

    @property
    def link(self) -> Link:
        return "identity" if self.loss is None else self.loss.link

    @abstractmethod
    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        """Hand every computation to `driver`, which decides how it is compiled and run."""

    @abstractmethod
    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        """Estimate the peak memory of one float32 `solve`."""

    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"] | None:
        """The rows whose held-out predictions are honest: as good as those for new rows or groups.

        There are none if the same rows have chosen the neurons.
        """
        return None


def checked_method(method: Any) -> Method:
    if not isinstance(method, Method):
        raise TypeError(f"method must be a value such as jelm.dt_elm(), not {method!r}")
    return method
