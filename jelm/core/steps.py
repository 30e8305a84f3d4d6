"""Fitting in steps, in optax's manner: a network that grows, and an ELM for a stream."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jelm.core import grow, scaling
from jelm.core.driver import Block, Driver
from jelm.core.fixed import FixedLayer, assemble
from jelm.core.lstsq import moments
from jelm.core.methods import elm
from jelm.core.model import Model, model_of, reported
from jelm.core.neurons import NeuronFamily
from jelm.core.scaling import Prepared, Scaler, Units, checked, prepare, raise_if_failed
from jelm.core.settings import jit, number
from jelm.core.types import Data, Info, Key, Method

_LEAST_FIRST_ROWS = 10  # with fewer, a column's spread can be wrong several times over


class GrowerState(NamedTuple):
    """A network in mid-growth, with the rows that it grows on. Only `num_neurons` is public."""

    key: Key
    prepared: Prepared
    growth: grow.GrowthState

    @property
    def num_neurons(self) -> Int[Array, ""]:
        return self.growth.num_neurons


class Grower(NamedTuple):
    """The four pure functions that `fit` runs as a `lax.while_loop`.

    Attributes:
        init: `init(key, data)` gives the state of a network with no neurons.
        running: `running(state)` is the stopping rule: whether patience and room are left.
        step: `step(state)` draws a few clusters, and keeps at most one neuron, or six rules.
        finish: `finish(state)` gives `(model, info)`, at any step.
    """

    init: Callable[[Key, Data], GrowerState]
    running: Callable[[GrowerState], Bool[Array, ""]]
    step: Callable[[GrowerState], GrowerState]
    finish: Callable[[GrowerState], tuple[Model, Info]]


def grower(method: Method) -> Grower:
    """The steps of a growing method: `dt_elm()`, `loo_ielm()`, `rule_elm()` or a `growing_elm`.

    The state holds no settings, so a grower with more patience can carry it on.

    Example:
        grower = jelm.grower(jelm.dt_elm())
        state = jax.lax.while_loop(grower.running, grower.step, grower.init(key, data))
        model, info = grower.finish(state)
    """
    if not isinstance(method, grow.Growth):
        methods = "jelm.dt_elm(), jelm.loo_ielm(), jelm.rule_elm() or jelm.growing_elm()"
        raise TypeError(f"grower needs a method that grows: {methods}")
    return Grower(*(Partial(part, method) for part in (_init, _running, _step, _finish)))


def _init(method: grow.Growth, key: Key, data: Data) -> GrowerState:
    state: GrowerState = _start(method, key, checked(data))
    raise_if_failed(state.prepared.status)
    return state


@jit
def _start(method: grow.Growth, key: Key, data: Data) -> GrowerState:
    prepared = prepare(data, method)
    if method.samples(prepared.problem):
        prepared = prepared._replace(problem=method.sample(key, prepared.problem)[0])
    return GrowerState(key, prepared, grow.init(grow.GrowthJob(method, key, prepared.problem)))


def _job(method: grow.Growth, state: GrowerState) -> grow.GrowthJob:
    if len(state.growth.history) != method.max_neurons:
        raise ValueError("max_neurons fixes the state's shape, so it cannot change during growth")
    return grow.GrowthJob(method, state.key, state.prepared.problem)


@jit
def _running(method: grow.Growth, state: GrowerState) -> Bool[Array, ""]:
    return grow.running(_job(method, state), state.growth)


@jit
def _step(method: grow.Growth, state: GrowerState) -> GrowerState:
    return state._replace(growth=grow.step(_job(method, state), state.growth))


def _finish(method: grow.Growth, state: GrowerState) -> tuple[Model, Info]:
    model, info = _model_so_far(method, state)
    return model, reported(info)


@jit
def _model_so_far(method: grow.Growth, state: GrowerState) -> tuple[Model, Info]:
    return model_of(state.prepared, grow.finish(_job(method, state), state.growth))


class OnlineState(NamedTuple):
    """The scaling, the neurons and the sums over all rows so far. Its size never changes."""

    units: Units
    layer: Partial
    sums: moments.RunningSums
    status: Int[Array, ""]  # negative from the first bad batch on


class OnlineELM(NamedTuple):
    """Three pure functions that fit an ELM to a stream.

    Attributes:
        init: `init(key, first_batch)` fixes the scaling and the neurons, and learns the batch.
        update: `update(state, batch)` learns a `Data` of any number of rows, or one bare row. It
            works under `lax.scan`, where a bad value makes every later model predict NaN.
        model: `model(state)` solves the readout, and gives a `Model`.
    """

    init: Callable[[Key, Data], OnlineState]
    update: Callable[[OnlineState, Data], OnlineState]
    model: Callable[[OnlineState], Model]


def online_elm(
    *,
    forgetting: ArrayLike = 1.0,
    num_neurons: int = 100,
    scale: ArrayLike = 1.0,
    ridge: ArrayLike | None = None,
    neurons: NeuronFamily | None = None,
    direct_links: bool = False,
) -> OnlineELM:
    """The ELM for a stream. With no forgetting, it equals one fit on all rows with its neurons.

        β = argmin Σ forgetting^ageᵢ · wᵢ ‖yᵢ − b − hᵢβ‖² + ridge · ‖β‖²

    Only sums are kept, so a ridge below their rounding error is raised to it.

    Args:
        forgetting: what each new row multiplies the weight of all earlier rows by. About
            `1 / (1 - forgetting)` rows are remembered.
        num_neurons, scale, ridge, neurons, direct_links: as in `elm`.

    Example:
        online = jelm.online_elm(forgetting=0.99)
        state = online.update(online.init(key, first_batch), batch)
        model = online.model(state)
    """
    layer: Any = {"num_neurons": num_neurons, "scale": scale, "neurons": neurons}
    method = elm(**layer, ridge=ridge, direct_links=direct_links)
    rate = number("forgetting", forgetting, most=1, strict=True)
    return OnlineELM(Partial(_begin, method, rate), Partial(_update, rate), Partial(_model, method))


def _begin(method: FixedLayer, forgetting: Array, key: Key, data: Data) -> OnlineState:
    data = checked(data)
    state = _update(forgetting, _blank(method, key, data), data)
    if (rows := np.shape(data.x)[0]) < _LEAST_FIRST_ROWS:
        fault = f"the first batch fixes how every later row is scaled, and it has only {rows} rows"
        advice = f"give `init` at least {_LEAST_FIRST_ROWS}, or the model may stay poor"
        warnings.warn(f"{fault}: {advice}", stacklevel=2)
    return state


@jit
def _blank(method: FixedLayer, key: Key, data: Data) -> OnlineState:
    problem, units, status = prepare(data, method)
    # A column that is constant so far may yet vary, and a spread of 0 would hide it for ever.
    scalers = units.inputs, units.targets
    x, y = (Scaler(s.centre, jnp.where(s.spread == 0, 1, s.spread)) for s in scalers)
    units, layer = replace(units, inputs=x, targets=y), method.draw(key, problem)
    width = jax.eval_shape(layer, problem.x).shape[1]
    return OnlineState(units, layer, moments.no_sums(width, problem.y), status)


def _update(forgetting: Array, state: OnlineState, batch: Data) -> OnlineState:
    if isinstance(batch, Data) and scaling.checked_rows(batch.x, state.units.inputs).ndim == 1:
        batch = Data._make(None if part is None else jnp.asarray(part)[None] for part in batch)
    batch, outputs = checked(batch, least_rows=1), len(state.units.targets.centre)
    if jnp.size(batch.y) != len(jnp.asarray(batch.x)) * outputs:
        raise ValueError(f"y has shape {jnp.shape(batch.y)}, but the first had {outputs} output(s)")
    state = _learn(forgetting, state, batch)
    raise_if_failed(state.status)
    return state


@jit
def _learn(forgetting: Float[Array, ""], state: OnlineState, batch: Data) -> OnlineState:
    units, dtype = state.units, state.units.inputs.centre.dtype
    x, y, weight = (jnp.asarray(part, dtype) for part in batch)
    y = y.reshape(len(x), -1)
    status = jnp.minimum(state.status, scaling.first_fault(x, y, weight, forgetting, least_rows=0))
    x, y = (jnp.where(weight[:, None] > 0, part, 0) for part in (x, y))
    rows = Block(units.inputs.standardise(x), units.targets.standardise(y), weight)
    sums = moments.add_batch(state.sums, state.layer, rows, forgetting, Driver())
    return OnlineState(units, state.layer, sums, status)


@jit
def _model(method: FixedLayer, state: OnlineState) -> Model:
    ridge = method.ridge(inputs=len(state.units.inputs.centre))
    network, _ = assemble(state.layer, *ridge.fit_sums(state.sums.total))
    return Model(state.units.unless(state.status < 0), network)
