"""The Delta Test, ½ · mean (yᵢ − y_NN(i))²: the noise that no smooth model can explain."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws, neighbours, scan
from jelm.core.criteria import Shortlist, Test, Trial
from jelm.core.driver import ceil_div, pad_rows
from jelm.core.linalg import epsilon
from jelm.core.scaling import checked, prepare, raise_if_failed
from jelm.core.scan import UNKNOWN, take
from jelm.core.settings import number, pytree, size, static
from jelm.core.types import Data, Key, Problem

DEFAULT_ROWS = 8192


def delta_test(x: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None) -> Array:
    """Estimate the variance of the noise in `y`, in its own units squared.

    NN(i) is row i's nearest other row in `x` as it is given, so standardise columns whose units
    differ. Ties go to the lowest index, and several outputs are averaged. The search is exact:
    its time grows with the square of the rows, and its memory only in proportion.
    Under `jit`, bad values give NaN in place of an error.
    """
    noise, status = _delta_test(checked(Data(x, y, weight)))
    raise_if_failed(status)
    return jnp.asarray(noise)


def delta(*, rows: int = DEFAULT_ROWS, min_improvement: ArrayLike = 0.0) -> Test:
    """The Delta Test between the hidden layer and the target, as a criterion.

    Args:
        rows: with more rows than this, each member tests on its own subsample of this size.
        min_improvement: the share by which a neuron must lower the test.
    """
    return _Delta(
        size("delta_rows", rows, least=2, most=2**16), number("min_improvement", min_improvement)
    )


class _Sample(NamedTuple):
    """The rows that the test is taken on, padded with rows of share 0."""

    rows: Int[Array, " s"]
    y: Float[Array, "s k"]
    share: Float[Array, " s"]

    def terms(self, nearest: Int[Array, " s"]) -> Float[Array, " s"]:
        """Each row's part of the test, before weighting; 0 where its neighbour is not known."""
        gaps = jnp.mean((take(self.y, jnp.maximum(nearest, 0)) - self.y) ** 2, axis=1)
        return jnp.where(nearest == UNKNOWN, 0, 0.5 * gaps)


class _Memory(NamedTuple):
    sample: _Sample
    space: neighbours.Neighbours
    terms: Float[Array, " s"]  # under the accepted neurons


class _Notes(NamedTuple):
    value: Float[Array, ""]
    axis: Float[Array, " s"]
    terms: Float[Array, " s"]
    space: neighbours.Neighbours


@pytree
class _Delta:
    rows: int = static()
    min_improvement: Array
    name: str = static(default="delta")

    def start(self, key: Key, problem: Problem, capacity: int) -> _Memory:
        rows, weight = jnp.arange(len(problem.x), dtype=jnp.int32), problem.weight
        if len(rows) > self.rows:
            rows, filled = draws.subsample(key, self.rows, weight)
            weight = jnp.where(filled, weight[rows], 0)
        rows, share = pad_rows((rows, weight / weight.sum()), _padded(len(rows)))
        space = neighbours.start(problem.x[rows], share > 0, capacity)
        return _Memory(_Sample(rows, problem.y[rows], share), space, jnp.zeros_like(share))

    @jax.named_scope("checking_lists")
    def screen(self, memory: _Memory, best: Array, shortlist: Shortlist) -> Bool[Array, " c"]:
        """The rows that need no scan give a lower bound, which rejects most candidates."""
        nearest = neighbours.certain(memory.space.lists, shortlist.activations[memory.sample.rows])
        terms = jax.vmap(memory.sample.terms, 1, 1)(nearest)
        return self._improves(best, memory.sample.share @ (terms - memory.terms[:, None]))

    def vet(self, memory: _Memory, best: Array, activation: Array) -> tuple[Array, _Notes]:
        axis = activation[memory.sample.rows]
        nearest, space = neighbours.search(memory.space, axis, memory.sample.share > 0)
        terms = memory.sample.terms(nearest)
        value, change = jnp.stack([terms, terms - memory.terms]) @ memory.sample.share
        return self._improves(best, change), _Notes(value, axis, terms, space)

    def judge(self, notes: _Notes, trial: Trial) -> Array:
        return notes.value

    def settle(self, memory: _Memory, notes: _Notes, accepted: Bool[Array, ""]) -> _Memory:
        space = neighbours.settle(notes.space, notes.axis, accepted)
        return _Memory(memory.sample, space, jnp.where(accepted, notes.terms, memory.terms))

    def _improves(self, best: Array, change: Array) -> Array:
        # Summing changes, with a margin, keeps rounding from passing an equal test as a lower one.
        margin = jnp.asarray(self.min_improvement, best.dtype) + 16 * epsilon(best.dtype)
        return jnp.logical_or(jnp.isinf(best), change < -margin * best)


def _padded(rows: int) -> int:
    return int(ceil_div(rows, scan.ROW_MULTIPLE) * scan.ROW_MULTIPLE)


@jax.jit
def _delta_test(data: Data) -> tuple[Array, Array]:
    problem, _, status = prepare(data)
    exists = (problem.weight > 0)[:, None]
    x, y = jnp.where(exists, data.x, 0), jnp.where(exists, jnp.reshape(data.y, problem.y.shape), 0)
    # A power of two keeps ties exact, and the squares clear of overflow and underflow.
    x = jnp.ldexp(x, -jnp.frexp(jnp.abs(x).max())[1])
    x, y, share = pad_rows((x, y, problem.weight / problem.num_rows), _padded(len(x)))
    axes = pad_rows(x.T, ceil_div(x.shape[1], scan.AXES_AT_ONCE) * scan.AXES_AT_ONCE)
    cloud = scan.Cloud(axes, jnp.int32(x.shape[1]), jnp.where(share > 0, 0 * share, jnp.inf))
    rows = jnp.arange(len(x), dtype=jnp.int32)
    nearest = scan.fill_nearest(cloud, share > 0, rows)
    noise = jnp.sum(share * _Sample(rows, y, share).terms(nearest))
    return jnp.where(status < 0, jnp.nan, noise), status
