"""The growth loop: draw a cluster, try its best neuron, and keep it if the rule agrees.

Each step scores several clusters against the same network and tries their winners in order, up to
the first success. Cluster i is always drawn from `fold_in(key, i)`, so the result is that of going
one cluster at a time. Rule ELM instead cuts its one cluster into parts, and tries the best of each.

On a long table, a network grows on a sample of the rows. The others then test it.
"""

import functools
from typing import Any, NamedTuple, TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws, lockstep
from jelm.core.criteria import Shortlist, StatefulCriterion, Trial
from jelm.core.driver import Block, Driver, elementwise
from jelm.core.equations import coarse, effective_rows
from jelm.core.indexing import ceil_div, pad_rows, take, write_if
from jelm.core.loss import Loss
from jelm.core.model import Network, network_outputs
from jelm.core.neighbours import FEW_ROWS
from jelm.core.neurons import GuidedFamily, NetworkSoFar, NeuronFamily, draw_neurons
from jelm.core.readouts.least_squares import Errors, LeastSquares, Signs
from jelm.core.readouts.newton import Newton
from jelm.core.scaling import MAX_ROWS, normalised
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Method, Predictor, Problem, PyTree, Solution, Status

Readout: TypeAlias = LeastSquares | Newton

_STILL_NEEDED = 0.7  # of its pull on the residual, that a candidate must keep as others are added
_MANY_ROWS = 2**15
_MANY_SLOTS = 2**18  # rows times neurons, from which clearing them takes time


@pytree
class Growth(Method):
    """A method that adds neurons from `family` for as long as they satisfy `rule`."""

    family: NeuronFamily
    rule: tuple[StatefulCriterion, ...]
    patience: Array  # unsuccessful neurons in a row
    max_neurons: int = static()
    cluster_size: int = static()
    clusters_a_step: int = static(default=8)  # changes only the speed
    kept_a_step: int = static(default=1)  # at most: the parts of a cluster
    readout: Readout = LeastSquares()
    max_rows: int = static(default=MAX_ROWS)  # past which a network grows on a sample

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        if not self.samples(problem):
            return self._grow(key, problem, driver)
        smaller, rows = driver.run(Growth.sample, self, key, problem)
        network, info, held_out = self._grow(key, smaller, driver)
        others = driver.map_rows(_predictions, network, problem.block)
        return Solution(network, info, driver.run(_merge, others, rows, smaller.weight, held_out))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        used = min(rows, self.max_rows)
        each = 2 * self.max_neurons + 64 + 2 * inputs + 16 * outputs
        if type(self.readout) is not LeastSquares:  # the others score all rows at once
            each += 512 + 2 * self.cluster_size * self.clusters_a_step + 2 * inputs
        return 4 * (used * each + (rows - used) * (8 + 3 * outputs))

    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"] | None:
        if not self.samples(problem) or problem.groups is not None:
            return None
        return _merge(problem.weight > 0, *self._draw_rows(key, problem), False)

    def samples(self, problem: Problem) -> bool:
        return problem.x.shape[0] > self.max_rows

    def sample(self, key: Key, problem: Problem) -> tuple[Problem, Int[Array, " s"]]:
        """The sample as a problem, and the place of each of its rows in the whole one."""
        rows, weight = self._draw_rows(key, problem)
        weight, count = normalised(weight)
        worth = problem.effective_rows * effective_rows(weight) / effective_rows(problem.weight)
        x, y, groups = jax.tree.map(lambda a: a[rows], (problem.x, problem.y, problem.groups))
        sizes = {"num_rows": count, "effective_rows": jnp.fmax(jnp.minimum(worth, count), 2)}
        return problem._replace(x=x, y=y, weight=weight, groups=groups, **sizes), rows

    def _draw_rows(self, key: Key, problem: Problem) -> tuple[Array, Array]:
        key = jax.random.fold_in(key, jnp.uint32(2**32 - 2))  # no cluster has this number
        return draws.subsample(key, self.max_rows, problem.weight)

    @property
    def loss(self) -> Loss | None:  # type: ignore[override]
        return self.readout.loss

    @property
    def has_thresholds(self) -> bool:  # type: ignore[override]
        return self.family.has_thresholds

    @property
    def most_dominance(self) -> float:  # type: ignore[override]
        """A ridge would hide the light rows, and so would the heavy rows' leave-one-out errors."""
        by_press = any(getattr(criterion, "name", None) == "press" for criterion in self.rule)
        return 0.25 if by_press or type(self.readout) is not LeastSquares else jnp.inf

    def _grow(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        job = GrowthJob(self, key, problem)
        state = driver.run(init, job, hot=len(problem.x) * self.max_neurons > _MANY_SLOTS)
        vectorise = not (job.is_small or self.has_thresholds)  # rules gain only a tenth by it
        state = driver.loop(_any_running, step, job, state, done=_progress, vectorise=vectorise)
        return driver.run(finish, job, state)


class GrowthJob(NamedTuple):
    """What stays the same from step to step."""

    method: Growth
    key: Key
    problem: Problem

    def draw(self, cluster: Int[Array, ""], *network: NetworkSoFar) -> PyTree:
        key, method = draws.fold_in(self.key, cluster), self.method
        return draw_neurons(method.family, key, method.cluster_size, self.problem, *network)

    def activate(self, drawn: PyTree, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
        # Unless a loop is vectorised, XLA is slow to write a result over one of its operands. It
        # does that whenever their shapes match, which a spare row prevents.
        rows = pad_rows(x, len(x) + 1) if self.is_small else x
        return self.method.family.activate(drawn, rows)[: len(x)].astype(x.dtype)

    @property
    def is_small(self) -> bool:
        """Whether to compile quickly. Only with the Delta Test does the step take long to."""
        few_rows = self.problem.x.shape[0] <= FEW_ROWS
        has_delta = any(criterion.name == "delta" for criterion in self.method.rule)
        return few_rows and has_delta and not self.problem.on_accelerator


class GrowthState(NamedTuple):
    neurons: PyTree  # every leaf has a leading axis of max_neurons
    prepared: PyTree  # by the family, for its draws
    readout: PyTree  # its state
    criteria: tuple[PyTree, ...]  # the state of each
    best: Float[Array, " criteria"]
    history: Float[Array, "max_neurons criteria"]
    cluster: Int[Array, ""]  # the next one to draw
    kept_at: Int[Array, ""]  # its value when the last neuron was kept
    fault: Int[Array, ""]  # a negative `Status` once a user's part has misbehaved

    @property
    def num_neurons(self) -> Int[Array, ""]:
        return self.readout.size - 1  # type: ignore[no-any-return]


def init(job: GrowthJob) -> GrowthState:
    """The intercept alone, with every criterion at ∞."""
    method, problem, dtype = job.method, job.problem, job.problem.x.dtype
    rule_key = draws.fold_in(job.key, jnp.uint32(2**32 - 1))  # no cluster has this number
    family, first_cluster = method.family, job.draw(jnp.int32(0))
    prepare = family.prepare if isinstance(family, GuidedFamily) else None
    finite = jnp.isfinite(job.activate(first_cluster, problem.x)) | (problem.weight == 0)[:, None]
    usable = finite.all(axis=0)
    # Unused slots hold a real neuron, so that their output is finite whatever the family.
    filler = jnp.full(method.max_neurons, jnp.argmax(usable))
    return GrowthState(
        neurons=jax.tree.map(lambda leaf: leaf[filler], first_cluster),
        prepared=prepare and prepare(rule_key, problem, family.settings),
        readout=method.readout.start(problem, method.max_neurons),
        criteria=tuple(each.init(rule_key, problem, method.max_neurons) for each in method.rule),
        best=jnp.full(len(method.rule), jnp.inf, dtype),
        history=jnp.zeros((method.max_neurons, len(method.rule)), dtype),
        cluster=jnp.int32(0),
        kept_at=jnp.int32(0),
        fault=jnp.where(usable.any(), jnp.int32(0), jnp.int32(Status.NEURONS_NOT_FINITE)),
    )


def running(job: GrowthJob, state: GrowthState) -> Bool[Array, ""]:
    """The stopping rule."""
    has_room = state.num_neurons < job.method.max_neurons
    return (state.cluster < _deadline(job, state)) & has_room & (state.fault == 0)


def _any_running(job: GrowthJob, state: GrowthState) -> Bool[Array, ""]:
    return lockstep.greatest(running(job, state))  # type: ignore[no-any-return]


def _progress(job: GrowthJob, state: GrowthState) -> Float[Array, ""]:
    """How near the loop is to the nearer of its ends: a full network, or the end of patience."""
    waited, patience = state.cluster - state.kept_at, _deadline(job, state) - state.kept_at
    return jnp.maximum(state.num_neurons / job.method.max_neurons, waited / jnp.fmax(patience, 1))


def step(job: GrowthJob, state: GrowthState) -> GrowthState:
    """Draw a few clusters, and keep what passes. A finished state stays as it is."""
    readout: Any = job.method.readout
    # The clusters after a success are scored in vain, and on a long table that is most of the cost.
    most = 4 if len(job.problem.x) > _MANY_ROWS else job.method.clusters_a_step
    clusters = state.cluster + jnp.arange(min(job.method.clusters_a_step, most), dtype=jnp.int32)
    errors = readout.errors(state.readout, job.problem)
    winners, shortlist = _shortlist(job, state, errors, clusters)
    in_time = running(job, state) & (clusters < _deadline(job, state))
    drawn, parts = state.cluster + in_time.sum(dtype=jnp.int32), job.method.kept_a_step
    clusters, in_time = jnp.repeat(clusters, parts), jnp.repeat(in_time, parts)
    order = jnp.arange(len(clusters), dtype=jnp.int32)
    rank = coarse(shortlist.previous_mse - shortlist.mse) if parts > 1 else jnp.zeros(len(order))
    hopeful = in_time & jnp.isfinite(shortlist.mse) & _has_room(job, state)
    for i, criterion in enumerate(job.method.rule):
        hopeful &= criterion.may_improve(state.criteria[i], state.best[i], shortlist)

    def pulls(residual: Array) -> Float[Array, "k candidates"]:
        return jnp.dot(residual.T * jnp.sqrt(job.problem.weight)[None], shortlist.activations)

    def try_next(carry: tuple[GrowthState, Array]) -> tuple[GrowthState, Array]:
        state, hopeful = carry
        pick = lax.argmax(jnp.where(hopeful, rank, -jnp.inf), 0, jnp.int32)
        neuron = jax.tree.map(lambda leaf: take(leaf, pick), winners)
        candidate = neuron, take(shortlist.activations.T, pick), take(clusters, pick)
        state, accepted = _try(job, state, candidate, has_candidate=hopeful.any())
        goes_on = ~accepted
        if parts > 1:  # the parts' winners often overlap, and a try costs far more than this check
            mse, _, residual, *_ = readout.errors(state.readout, job.problem)
            left = jnp.sum(first * pulls(residual), axis=0) / (jnp.sum(first**2, axis=0) + 1e-30)
            # A neuron that halves the error had a ridge for far more noise. Its copies undo that.
            undoes = (2 * mse < shortlist.previous_mse) & (take(first.T, pick) @ first > 0)
            goes_on = (left > jnp.where(undoes, 0, _STILL_NEEDED)) & _has_room(job, state)
        return state, hopeful & (order != pick) & goes_on & (state.fault == 0)

    first, carry = pulls(errors.residual), (state._replace(cluster=drawn), hopeful)
    new, _ = lax.while_loop(lambda c: lockstep.greatest(c[1].any()), try_next, carry)
    grew = new.num_neurons > state.num_neurons
    return new._replace(readout=readout.refit(new.readout, job.problem, grew))


def _has_room(job: GrowthJob, state: GrowthState) -> Bool[Array, ""]:
    """One row must stay free of the readout, or the fit is exact and says nothing."""
    rows = job.problem.effective_rows
    spare_row = state.readout.size.astype(rows.dtype) + 1 < rows
    return spare_row & (state.num_neurons < job.method.max_neurons)  # type: ignore[no-any-return]


def finish(job: GrowthJob, state: GrowthState) -> Solution:
    """The network as it stands, and why it stopped."""
    method = job.method
    if (signs := method.family.signs(state.neurons)) is not None:  # the intercept has none
        signs = jnp.pad(jnp.where(jnp.arange(len(signs)) < state.num_neurons, signs, 0), (1, 0))
    readout, held_out = method.readout.finish(state.readout, job.problem, signs)
    full = state.num_neurons == method.max_neurons
    status = jnp.where(full, jnp.int32(Status.FULL), jnp.int32(Status.OUT_OF_PATIENCE))
    status = jnp.where(running(job, state), jnp.int32(Status.STOPPED_EARLY), status)
    status = jnp.where(state.fault < 0, state.fault, status)
    criteria = {each.name: state.history[:, i] for i, each in enumerate(method.rule)}
    info = Info(status, state.num_neurons, state.cluster * method.cluster_size, criteria)
    weights = readout[1 : method.max_neurons + 1]
    network = Network(method.family.activate, state.neurons, weights, readout[0])
    return Solution(network, info, held_out)


def _deadline(job: GrowthJob, state: GrowthState) -> Int[Array, ""]:
    """The cluster at which patience runs out."""
    # Whole numbers, since a compiler may divide floats by multiplying with a rounded reciprocal.
    patience = jnp.ceil(jnp.fmin(jnp.fmax(job.method.patience, 0), 2**30)).astype(jnp.int32)
    return jnp.add(state.kept_at, ceil_div(patience, job.method.cluster_size))


@jax.named_scope("scoring")
def _shortlist(job: GrowthJob, state: GrowthState, errors: Errors, clusters: Array) -> Any:
    """The neuron of each cluster that lowers the MSE most, and their `Shortlist`."""
    readout, problem = job.method.readout, job.problem

    def gains_of(h: Array, signs: Signs = None) -> Array:
        return readout.gains(state.readout, jnp.asarray, problem._replace(x=h), signs)

    so_far = state.neurons, state.num_neurons, errors.residual
    network = NetworkSoFar(*so_far, gains_of, state.prepared, errors.curvature)
    if len(clusters) == 1:  # `vmap` would only make the products of a `draw_next` slower
        together = job.draw(clusters[0], network)
    else:
        drawn = jax.vmap(lambda cluster: job.draw(cluster, network))(clusters)
        together = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), drawn)
    layer, signs = functools.partial(job.activate, together), job.method.family.signs(together)
    gains = readout.gains(state.readout, layer, problem, signs)
    gains = gains.reshape(len(clusters) * job.method.kept_a_step, -1)
    ranked = coarse(gains) if job.method.has_thresholds else gains
    places = jnp.arange(len(gains)), jnp.argmax(ranked, axis=1)
    parted = jax.tree.map(lambda leaf: leaf.reshape(*gains.shape, *leaf.shape[1:]), together)
    winners = jax.tree.map(lambda leaf: take(leaf, places), parted)
    mse, activations = errors.mse - take(gains, places), job.activate(winners, problem.x)
    count = state.readout.size.astype(gains.dtype)
    return winners, Shortlist(mse, count, problem.effective_rows, activations, errors.mse)


def _try(
    job: GrowthJob, state: GrowthState, candidate: tuple[PyTree, Array, Array], has_candidate: Array
) -> tuple[GrowthState, Bool[Array, ""]]:
    """Put one neuron to the rule, and keep it if every criterion falls.

    In lockstep, a member with nothing left to try comes along, with `has_candidate` false.
    """
    rule, problem, size = job.method.rule, job.problem, state.num_neurons
    (neuron, activation, cluster), readout = candidate, cast(Any, job.method.readout)
    before = readout.errors(state.readout, problem)
    extension = readout.extend(state.readout, activation, problem)
    mse, press, residual, leverage, _ = readout.errors(extension, problem)
    count, rows = state.readout.size.astype(activation.dtype), problem.effective_rows
    previous = before.mse, before.residual
    trial = Trial(mse, press, count, rows, activation, residual, leverage, *previous)
    best = jnp.where(has_candidate, state.best, -jnp.inf)
    verdicts = [each.propose(state.criteria[i], best[i], trial) for i, each in enumerate(rule)]
    values, lower, proposals = zip(*verdicts, strict=True)
    value, accepted = jnp.stack(values), functools.reduce(jnp.logical_and, lower, has_candidate)
    faulty = has_candidate & jnp.isnan(value).any() & jnp.isfinite(trial.mse)
    kept = jax.tree.map(lambda old, new: write_if(accepted, old, size, new), state.neurons, neuron)
    criteria = (c.commit(state.criteria[i], proposals[i], accepted) for i, c in enumerate(rule))
    return state._replace(
        neurons=kept,
        readout=readout.append(state.readout, extension, accepted),
        criteria=tuple(criteria),
        best=jnp.where(accepted, value, state.best),
        history=write_if(accepted | faulty, state.history, size, value),
        cluster=jnp.where(accepted, cluster + 1, state.cluster),
        kept_at=jnp.where(accepted, cluster + 1, state.kept_at),
        fault=jnp.where(faulty, jnp.int32(Status.CRITERION_NOT_A_NUMBER), state.fault),
    ), accepted


@elementwise
def _predictions(network: Predictor, block: Block) -> Float[Array, "n k"]:
    return network_outputs(network, block.x)


def _merge(whole: Array, rows: Array, weight: Array, sampled: Array | bool) -> Array:
    """`whole`, with the values `sampled` in the rows of the sample."""
    return whole.at[jnp.where(weight > 0, rows, len(whole))].set(sampled, mode="drop")
