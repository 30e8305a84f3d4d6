"""The Delta Test between a growing hidden layer and the target, as a criterion."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws
from jelm.core.calls import remembers_call
from jelm.core.criteria import Shortlist, StatefulCriterion, Trial
from jelm.core.equations import epsilon
from jelm.core.indexing import pad_rows, round_up, take
from jelm.core.neighbours import lists
from jelm.core.neighbours.brute_force import LANES
from jelm.core.settings import number, pytree, size, static
from jelm.core.types import Key, Problem

DEFAULT_ROWS = 8192
_LEAST_LONE = 0.3  # the share of rows without a twin, below which the test has too little to go on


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
    space: lists.Neighbours
    terms: Float[Array, " s"]  # under the accepted neurons


class _Proposal(NamedTuple):
    axis: Float[Array, " s"]
    terms: Float[Array, " s"]
    space: lists.Neighbours


@pytree
class _Delta(StatefulCriterion):
    rows: int = static()
    min_improvement: Array
    name: str = static(default="delta")

    def init(self, key: Key, problem: Problem, capacity: int) -> _DeltaState:
        rows, weight = jnp.arange(len(problem.x), dtype=jnp.int32), problem.weight
        if len(rows) > self.rows:
            rows, weight = draws.subsample(key, self.rows, weight)
        rows, share = pad_rows((rows, weight / weight.sum()), round_up(len(rows), LANES))
        sample, barrier, group = _set_twins_aside(problem, rows, share)
        space = lists.start(barrier, group, capacity, problem.on_accelerator)
        return _DeltaState(sample, space, jnp.zeros_like(share))

    @jax.named_scope("checking_lists")
    def may_improve(self, state: _DeltaState, best: Array, shortlist: Shortlist) -> Array:
        """The rows that need no search give a lower bound, which rejects most candidates."""
        candidates = self._sampled(state, shortlist.activations)
        # A product works them out once. XLA would do so again for every entry of every list.
        candidates @= np.eye(len(shortlist.mse), dtype=candidates.dtype)
        changes = lists.least_terms(state.space.lists, candidates) - state.terms[:, None]
        return self._improves(state, best, jnp.ones_like(state.terms) @ changes)

    def propose(
        self, state: _DeltaState, best: Array, trial: Trial
    ) -> tuple[Array, Array, _Proposal]:
        sample, axis = state.sample, self._sampled(state, trial.activation)
        rows, ones = jnp.arange(len(axis), dtype=jnp.int32), jnp.ones_like(axis)

        def least_terms(nearest: Array) -> Array:
            unknown = nearest == lists.UNKNOWN
            return jnp.where(unknown, 0, sample.terms(rows, jnp.maximum(nearest, 0)))

        def wanted(nearest: Array) -> Array:
            """No row needs a search once the known ones are enough to reject the candidate."""
            hopeful = self._improves(state, best, ones @ (least_terms(nearest) - state.terms))
            return (sample.share > 0) & (best > -jnp.inf) & hopeful

        nearest, space = lists.search(state.space, axis, wanted, sample.terms)
        terms = least_terms(nearest)
        value, change = jnp.stack([terms, terms - state.terms]).sum(axis=1)
        lower = self._improves(state, best, change)
        return value + sample.twins_part, lower, _Proposal(axis, terms, space)

    def commit(self, state: _DeltaState, proposal: _Proposal, accepted: Array) -> _DeltaState:
        space = lists.commit(proposal.space, proposal.axis, accepted)
        return _DeltaState(state.sample, space, jnp.where(accepted, proposal.terms, state.terms))

    def _sampled(self, state: _DeltaState, values: Array) -> Array:
        if len(values) > self.rows:
            return take(values, state.sample.rows)
        return pad_rows(values, len(state.sample.rows))  # type: ignore[no-any-return]

    def _improves(self, state: _DeltaState, best: Array, change: Array) -> Array:
        # Summing changes, with a margin, keeps rounding from passing an equal test as a lower one.
        margin = jnp.asarray(self.min_improvement, best.dtype) + 16 * epsilon(best.dtype)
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
    sample = _Sample(
        rows,
        y,
        share=jnp.where(paired, 0, share),
        twins_mean=y - offset + means[:, 3:],
        twins_variance=variance,
        twins_part=share @ jnp.where(paired & (others > 0), gaps, 0) / 2,
        abstains=jnp.sum(share, where=~paired) < _LEAST_LONE,
    )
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
