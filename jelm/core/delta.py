"""The Delta Test: as a criterion for a growing layer, and as a tool for noise and inputs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jelm.core import draws, equations, neighbours
from jelm.core.criteria import Shortlist, StatefulCriterion, Trial
from jelm.core.indexing import pad_rows, round_up, take
from jelm.core.scaling import checked, prepare, raise_if_failed
from jelm.core.settings import jit, number, pytree, remembers_call, size, static
from jelm.core.types import Data, Key, Problem, PyTree

DEFAULT_ROWS = 8192
_LEAST_LONE = 0.3  # the share of rows without a twin, below which the test has too little to go on
MAX_SELECTED_FROM = 256  # inputs; a search costs about their cube
_BLOCK_CELLS = 2**19  # of differences between rows, held at once


@remembers_call
def delta(*, rows: int = DEFAULT_ROWS, min_improvement: ArrayLike = 0.0) -> StatefulCriterion:
    """The Delta Test between the hidden layer and the target, as a criterion.

    A row with an identical twin has the same neighbour in every layer. Where under 30% of the rows
    have none, as on a few categorical columns, the test passes every neuron.

    Args:
        rows: with more rows than this, each member tests on its own subsample of this size.
        min_improvement: the share by which a neuron must lower the test.
    """
    rows = size("delta_rows", rows, least=2, most=2**16)
    return _Delta(rows, number("min_improvement", min_improvement))


class _Sample(NamedTuple):
    """The rows that the test is taken on. The first of several twins stands for them all."""

    rows: Int[Array, " s"]
    y: Float[Array, "s k"]
    share: Float[Array, " s"]  # of the test; 0 for twins and for padding
    twins_mean: Float[Array, "s k"]  # of y, over a row and its twins
    twins_variance: Float[Array, " s"]
    twins_part: Float[Array, ""]  # of the test, which no neuron changes
    abstains: Bool[Array, ""]

    def terms(self, queries: Int[Array, "..."], nearest: Int[Array, "..."]) -> Array:
        """½ (yᵢ − y_NN(i))² for each query, times its share."""
        y = jnp.broadcast_to(take(self.y, queries), (*nearest.shape, self.y.shape[1]))
        gaps = jnp.mean((take(self.twins_mean, nearest) - y) ** 2, axis=-1)
        share = jnp.broadcast_to(take(self.share, queries), nearest.shape)
        return share * (gaps + take(self.twins_variance, nearest)) / 2


class _DeltaState(NamedTuple):
    sample: _Sample
    space: neighbours.Neighbours
    terms: Float[Array, " s"]  # under the accepted neurons


@pytree
class _Delta(StatefulCriterion):
    rows: int = static()
    min_improvement: Array
    name: str = static(default="delta")

    def init(self, key: Key, problem: Problem, capacity: int) -> _DeltaState:
        rows, weight = jnp.arange(len(problem.x), dtype=jnp.int32), problem.weight
        if len(rows) > self.rows:
            rows, weight = draws.subsample(key, self.rows, weight)
        rows, share = pad_rows((rows, weight / weight.sum()), round_up(len(rows), neighbours.LANES))
        sample, barrier, group = _set_twins_aside(problem, rows, share)
        space = neighbours.start(barrier, group, capacity, problem.on_accelerator)
        return _DeltaState(sample, space, jnp.zeros_like(share))

    @jax.named_scope("checking_lists")
    def may_improve(self, state: _DeltaState, best: Array, shortlist: Shortlist) -> Array:
        """The rows that need no search give a lower bound, which rejects most candidates."""
        candidates = self._sampled(state, shortlist.activations)
        # A product works them out once. XLA would do so again for every entry of every list.
        candidates @= np.eye(len(shortlist.mse), dtype=candidates.dtype)
        changes = neighbours.least_terms(state.space.lists, candidates) - state.terms[:, None]
        return self._improves(state, best, jnp.ones_like(state.terms) @ changes)

    def propose(self, state: _DeltaState, best: Array, trial: Trial) -> tuple[Array, Array, PyTree]:
        sample, axis = state.sample, self._sampled(state, trial.activation)
        rows, ones = jnp.arange(len(axis), dtype=jnp.int32), jnp.ones_like(axis)

        def least_terms(nearest: Array) -> Array:
            unknown = nearest == neighbours.UNKNOWN
            return jnp.where(unknown, 0, sample.terms(rows, jnp.maximum(nearest, 0)))

        def wanted(nearest: Array) -> Array:
            """No row needs a search once the known ones are enough to reject the candidate."""
            hopeful = self._improves(state, best, ones @ (least_terms(nearest) - state.terms))
            return (sample.share > 0) & (best > -jnp.inf) & hopeful

        nearest, space = neighbours.search(state.space, axis, wanted, sample.terms)
        terms = least_terms(nearest)
        value, change = jnp.stack([terms, terms - state.terms]).sum(axis=1)
        lower = self._improves(state, best, change)
        return value + sample.twins_part, lower, (axis, terms, space)

    def commit(self, state: _DeltaState, proposal: PyTree, accepted: Array) -> _DeltaState:
        axis, terms, space = proposal
        space = neighbours.commit(space, axis, accepted)
        return _DeltaState(state.sample, space, jnp.where(accepted, terms, state.terms))

    def _sampled(self, state: _DeltaState, values: Array) -> Array:
        if len(values) > self.rows:
            return take(values, state.sample.rows)
        return pad_rows(values, len(state.sample.rows))  # type: ignore[no-any-return]

    def _improves(self, state: _DeltaState, best: Array, change: Array) -> Array:
        # Summing changes, with a margin, keeps rounding from passing an equal test as a lower one.
        margin = jnp.asarray(self.min_improvement, best.dtype) + 16 * equations.epsilon(best.dtype)
        return jnp.logical_or(jnp.isinf(best) | state.sample.abstains, change < -margin * best)


def _set_twins_aside(problem: Problem, rows: Array, share: Array) -> tuple[_Sample, Array, Array]:
    """The sample; ∞ for each row that is nobody's neighbour; and each row's group."""
    y, own = take(problem.y, rows), jnp.arange(len(rows), dtype=jnp.int32)
    first = first_twin(take(problem.x, rows), share > 0)
    group = own if problem.groups is None else take(problem.groups, rows)
    offset = y - take(y, first)  # exactly zero for a lone row
    stranger = (group != take(group, first)).astype(y.dtype)
    parts = jnp.column_stack([jnp.ones_like(share), stranger, jnp.mean(offset**2, axis=1), offset])
    sums = take(jnp.zeros_like(parts).at[first].add(share[:, None] * parts), first)
    means = sums / jnp.where(share > 0, sums[:, 0], 1)[:, None]
    variance = jnp.maximum(means[:, 2] - jnp.mean(means[:, 3:] ** 2, axis=1), 0)

    # Twins of one group are no test of each other, so they search like lone rows.
    paired, others = means[:, 1] > 0, sums[:, 0] - share
    gaps = (jnp.mean((offset - means[:, 3:]) ** 2, axis=1) + variance) * sums[:, 0] / others
    twins = y - offset + means[:, 3:], variance
    twins_part = share @ jnp.where(paired & (others > 0), gaps, 0) / 2
    abstains = jnp.sum(share, where=~paired) < _LEAST_LONE
    sample = _Sample(rows, y, jnp.where(paired, 0, share), *twins, twins_part, abstains)
    barrier = jnp.where((first == own) & (share > 0), jnp.zeros_like(share), jnp.inf)
    return sample, barrier, jnp.where(paired, -1 - own, group)


def first_twin(x: Float[Array, "n d"], exists: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each row that exists, the first with the same inputs; for the others, their own index.

    Rows meet in a hash table. Those that only collided there go round again.
    """
    rows = jnp.arange(len(x), dtype=jnp.int32)
    bits = lax.bitcast_convert_type(jnp.where(x == 0, 0, x).astype(jnp.float32), jnp.uint32)
    odd = 2 * jnp.arange(x.shape[1], dtype=jnp.uint32)[None] + 1
    mixed = (bits ^ (bits >> 15)) * odd * jnp.uint32(0x9E3779B1)
    buckets = 4 * len(x) + 1
    bucket = lax.rem(jnp.sum(mixed ^ (mixed >> 13), axis=1, dtype=jnp.uint32), jnp.uint32(buckets))

    def match(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        twin, waiting = carry
        table = jnp.full(buckets, len(x) - 1, jnp.int32)
        first = take(table.at[bucket].min(jnp.where(waiting, rows, len(x))), bucket)
        matched = waiting & ((first == rows) | jnp.all(x == take(x, first), axis=1))
        return jnp.where(matched, first, twin), waiting & ~matched

    twin: Array = lax.while_loop(lambda carry: carry[1].any(), match, (rows, exists))[0]
    return twin


def delta_test(x: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None) -> Array:
    """Estimate the variance of the noise in `y`, in its own units squared.

        DT = ½ · mean (yᵢ − y_NN(i))²

    NN(i) is row i's nearest other row in `x` as it is given, so standardise columns whose units
    differ. Rows that are equally near are averaged over, and so are several outputs. The search
    is exact: its time grows with the square of the rows, and its memory only in proportion.
    Under `jit`, bad values give NaN in place of an error.
    """
    noise, status = _delta_test(checked(Data(x, y, weight)))
    raise_if_failed(status)
    return jnp.asarray(noise)


def select_inputs(data: Data) -> tuple[Bool[Array, " d"], Float[Array, ""]]:
    """The inputs, standardised, whose Delta Test is least: a mask over them, and that test.

    Each step adds or removes the one input that lowers the test most, until none does. The search
    runs from no inputs, and from the best set met in removing all of them one by one: inputs that
    matter only together are found from above. It takes up to 256 inputs, and its time grows with
    the square of the rows.

    Example:
        mask, noise = jelm.select_inputs(jelm.Data(x, y))
    """
    data = checked(data)
    if (inputs := jnp.shape(data.x)[1]) > MAX_SELECTED_FROM:
        raise ValueError(f"x has {inputs:,} columns, and the limit is {MAX_SELECTED_FROM}")
    mask, noise, status = _select_inputs(data)
    raise_if_failed(status)
    return mask, noise


class _Points(NamedTuple):
    axes: Float[Array, "d n"]
    y: Float[Array, "n k"]
    share: Float[Array, " n"]

    def delta_tests(self, stretches: Float[Array, "c d"]) -> Float[Array, " c"]:
        """For each row of `stretches`, the test with each axis's squares multiplied by it."""
        (inputs, rows), outputs = self.axes.shape, self.y.shape[1]
        size = min(max(_BLOCK_CELLS // (rows * max(inputs, outputs, len(stretches))), 1), rows)
        own = jnp.arange(rows, dtype=jnp.int32)

        def of_block(block: list[Array]) -> Array:
            queries, share = block
            # Differences come first: ‖a‖² + ‖b‖² − 2ab cancels, and picks wrong neighbours.
            squares = (self.axes[:, queries, None] - self.axes[:, None]) ** 2
            gaps = jnp.mean((self.y[queries, None] - self.y[None]) ** 2, axis=2)
            barred = (queries[:, None] == own[None]) | (self.share == 0)[None]

            def of_candidate(stretch: Array) -> Array:
                distances = jnp.where(barred, jnp.inf, jnp.tensordot(stretch, squares, axes=1))
                return equations.delta_test(distances, gaps, share, self.share)

            return jax.vmap(of_candidate)(stretches)

        padded = pad_rows((own, self.share), round_up(rows, size))
        return jnp.sum(lax.map(of_block, [part.reshape(-1, size) for part in padded]), axis=0)


def _points(data: Data, magnitude: Array, weight: Array) -> _Points:
    exists = (weight > 0)[:, None]
    x, y = (jnp.where(exists, jnp.reshape(part, (len(weight), -1)), 0) for part in data[:2])
    # A power of two keeps ties exact, and the squares clear of overflow and underflow.
    return _Points(jnp.ldexp(x, -jnp.frexp(magnitude)[1][None]).T, y, weight / weight.sum())


@jit
def _delta_test(data: Data) -> tuple[Array, Array]:
    problem, units, status = prepare(data)
    points = _points(data, units.inputs.spread.max(keepdims=True), problem.weight)
    (noise,) = points.delta_tests(jnp.ones_like(units.inputs.spread)[None])
    return jnp.where(status < 0, jnp.nan, noise), status


@jit
def _select_inputs(data: Data) -> tuple[Array, Array, Array]:
    problem, units, status = prepare(data)
    points, varies = _points(data, units.inputs.spread, problem.weight), units.inputs.spread > 0
    stretch = jnp.where(varies, jnp.frexp(units.inputs.spread)[0] ** -2, 0)[None]
    # The first candidate changes nothing, and so wins a tie.
    flips = jnp.eye(len(varies) + 1, len(varies), -1, dtype=bool) & varies[None]

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        mask, before, _ = state
        tests = points.delta_tests(jnp.where(mask[None] ^ flips, stretch, 0))
        best = jnp.argmin(tests)
        return mask ^ flips[best], tests[best], (best > 0) & (tests[best] < before)

    def remove_one(mask: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        tests = points.delta_tests(jnp.where(mask[None] ^ flips, stretch, 0))
        return mask.at[jnp.argmin(jnp.where(mask, tests[1:], jnp.inf))].set(False), (mask, tests[0])

    def search(start: Array) -> tuple[Array, Array]:
        state = start, jnp.array(jnp.inf, stretch.dtype), jnp.array(True)
        return lax.while_loop(lambda state: state[2], step, state)[:2]

    # Among many idle inputs the test is rough, and a search from all of them would stop too soon.
    _, (masks, tests) = lax.scan(remove_one, varies, length=len(varies))
    masks, tests = lax.map(search, jnp.stack([jnp.zeros_like(varies), masks[jnp.argmin(tests)]]))
    best = jnp.argmin(tests)
    return masks[best] & (status >= 0), jnp.where(status < 0, jnp.nan, tests[best]), status
