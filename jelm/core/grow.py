"""The growth loop: draw a cluster, try its best neuron, and keep it if the rule agrees.

Each step scores several clusters against the same network and tries their winners in order, up to
the first success. Cluster i is always drawn from `fold_in(key, i)`, so the result is that of going
one cluster at a time.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import basis as bases
from jelm.core.criteria import Shortlist, Test, Trial
from jelm.core.driver import Driver
from jelm.core.linalg import leave_one_out
from jelm.core.model import Network
from jelm.core.neurons import NeuronFamily
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Problem, PyTree, Solution, Status


@pytree
class Growth:
    """A method that adds neurons from `family` for as long as they satisfy `rule`."""

    family: NeuronFamily
    rule: tuple[Test, ...]
    patience: Array  # unsuccessful neurons in a row
    max_neurons: int = static()
    cluster_size: int = static()
    clusters_a_step: int = static(default=8)  # changes only the speed

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        task = _Task(self, key, problem)
        solution: Solution = _finish(task, driver.loop(_running, _step, task, _start(task)))
        return solution

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        return 4 * rows * (2 * self.max_neurons + 64 + 2 * inputs + 16 * outputs)


class _Task(NamedTuple):
    method: Growth
    key: Key
    problem: Problem

    def draw(self, cluster: Int[Array, ""]) -> PyTree:
        family, key = self.method.family, jax.random.fold_in(self.key, cluster)
        return family.draw(key, self.method.cluster_size, self.problem, family.settings)

    def activate(self, neurons: PyTree, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
        return self.method.family.activate(neurons, x).astype(x.dtype)


class _State(NamedTuple):
    neurons: PyTree  # every leaf has a leading axis of max_neurons
    basis: bases.Basis
    memories: tuple[PyTree, ...]  # one for each test of the rule
    best: Float[Array, " tests"]
    history: Float[Array, "max_neurons tests"]
    cluster: Int[Array, ""]  # the next one to draw
    deadline: Int[Array, ""]  # the cluster at which patience runs out

    @property
    def num_neurons(self) -> Int[Array, ""]:
        return self.basis.size - 1


def _patience_in_clusters(method: Growth) -> Int[Array, ""]:
    # Whole numbers, since a compiler may divide floats by multiplying with a rounded reciprocal.
    neurons = jnp.ceil(jnp.clip(jnp.nan_to_num(method.patience), 0, 2**30)).astype(jnp.int32)
    return -(-neurons // method.cluster_size)


@jax.jit
def _start(task: _Task) -> _State:
    method, problem, dtype = task.method, task.problem, task.problem.x.dtype
    rule_key = jax.random.fold_in(task.key, jnp.uint32(2**32 - 1))  # no cluster has this number
    first_cluster = task.draw(jnp.int32(0))
    return _State(
        # Unused slots hold a real neuron, whose output is finite whatever the family.
        neurons=jax.tree.map(lambda a: jnp.repeat(a[:1], method.max_neurons, 0), first_cluster),
        basis=bases.start(problem, method.max_neurons),
        memories=tuple(test.start(rule_key, problem, method.max_neurons) for test in method.rule),
        best=jnp.full(len(method.rule), jnp.inf, dtype),
        history=jnp.full((method.max_neurons, len(method.rule)), jnp.nan, dtype),
        cluster=jnp.int32(0),
        deadline=_patience_in_clusters(method),
    )


def _running(task: _Task, state: _State) -> Bool[Array, ""]:
    return (state.cluster < state.deadline) & (state.num_neurons < task.method.max_neurons)


def _step(task: _Task, state: _State) -> _State:
    clusters = state.cluster + jnp.arange(task.method.clusters_a_step, dtype=jnp.int32)
    winners, shortlist = _shortlist(task, state, clusters)
    # Under vmap a finished member still steps, and must not hold the others up.
    hopeful = _running(task, state) & (clusters < state.deadline) & jnp.isfinite(shortlist.mse)
    # One row must stay free of the readout, or the fit is exact and says nothing.
    hopeful &= shortlist.num_neurons + 1 < shortlist.num_rows
    for test, memory, best in zip(task.method.rule, state.memories, state.best, strict=True):
        hopeful &= test.screen(memory, best, shortlist)

    def try_next(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, hopeful = carry
        pick = jnp.argmax(hopeful)
        neuron = jax.tree.map(lambda leaf: leaf[pick], winners)
        state, accepted = _try(task, state, neuron, shortlist.activations[:, pick], clusters[pick])
        return state, hopeful.at[pick].set(False) & ~accepted

    state = state._replace(cluster=jnp.minimum(clusters[-1] + 1, state.deadline))
    return lax.while_loop(lambda carry: carry[1].any(), try_next, (state, hopeful))[0]


@jax.named_scope("scoring")
def _shortlist(task: _Task, state: _State, clusters: Array) -> tuple[PyTree, Shortlist]:
    """The neuron of each cluster that lowers the MSE most, and so the BIC too."""
    drawn = jax.vmap(task.draw)(clusters)
    layer = functools.partial(task.activate, jax.tree.map(lambda a: lax.collapse(a, 0, 2), drawn))
    gains = bases.gains(state.basis, layer, task.problem.x).reshape(len(clusters), -1)
    places = jnp.arange(len(clusters)), jnp.argmax(gains, axis=1)
    winners = jax.tree.map(lambda leaf: leaf[places], drawn)
    return winners, Shortlist(
        mse=bases.mean_square(state.basis.residual) - gains[places],
        num_neurons=state.basis.size.astype(gains.dtype),
        num_rows=task.problem.num_rows,
        activations=task.activate(winners, task.problem.x),
    )


def _try(
    task: _Task, state: _State, neuron: PyTree, activation: Array, cluster: Array
) -> tuple[_State, Bool[Array, ""]]:
    """Put one neuron to the rule, and keep it if every test falls."""
    rule = task.method.rule
    vetted = [test.vet(state.memories[i], state.best[i], activation) for i, test in enumerate(rule)]
    passed, notes = zip(*vetted, strict=True)
    possible = jnp.stack(passed).all()
    extension = bases.extend(state.basis, activation, possible)
    trial = Trial(
        mse=bases.mean_square(extension.residual),
        press=bases.mean_square(leave_one_out(extension.residual, extension.leverage[None])),
        num_neurons=state.basis.size.astype(activation.dtype),
        num_rows=task.problem.num_rows,
        activation=activation,
        residual=extension.residual.T * jnp.sqrt(task.problem.num_rows),
        leverage=extension.leverage,
    )
    values = jnp.stack([test.judge(notes[i], trial) for i, test in enumerate(rule)])
    accepted = possible & jnp.all(values < state.best)
    slot = bases.next_slot(state.num_neurons, accepted)
    patience = _patience_in_clusters(task.method)
    return _State(
        neurons=jax.tree.map(
            lambda a, new: a.at[slot].set(new, mode="drop"), state.neurons, neuron
        ),
        basis=bases.append(state.basis, extension, accepted),
        memories=tuple(t.settle(state.memories[i], notes[i], accepted) for i, t in enumerate(rule)),
        best=jnp.where(accepted, values, state.best),
        history=state.history.at[slot].set(values, mode="drop"),
        cluster=jnp.where(accepted, cluster + 1, state.cluster),
        deadline=jnp.where(accepted, cluster + 1 + patience, state.deadline),
    ), accepted


@jax.jit
def _finish(task: _Task, state: _State) -> Solution:
    method, readout = task.method, bases.readout(state.basis)
    full = state.num_neurons == method.max_neurons
    info = Info(
        status=jnp.where(full, jnp.int32(Status.FULL), jnp.int32(Status.OUT_OF_PATIENCE)),
        num_neurons=state.num_neurons,
        num_tried=state.cluster * method.cluster_size,
        criteria={test.name: state.history[:, i] for i, test in enumerate(method.rule)},
    )
    weights = readout[1 : method.max_neurons + 1]
    network = Network(method.family.activate, state.neurons, weights, readout[0])
    return Solution(network, info, bases.held_out(state.basis, task.problem))
