"""A network of two hidden layers, drawn at random and then trained by a short run of Adam."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from jelm.core.draws import hashed, uniforms
from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.indexing import positions, take
from jelm.core.pool.folds import SMALL_TABLE, LayerFit, Link, Shuffled, out_of_fold
from jelm.core.settings import pytree, static

_RAMPS = 8  # across the warped inputs from −2 to 2
_LEAST_DECAY = 0.05
_WARM_UP = 0.1  # the share of the steps over which the rate rises, before it falls to 0
_ADAM = optax.scale_by_adam(b2=0.95)


@pytree
class Net:
    """Each input is bent by its own ramps and scaled by a gate, then meets two layers."""

    ramps: Float[Array, "ramps d"]
    gates: Float[Array, " d"]
    weights: tuple[Array, Array, Array]
    biases: tuple[Array, Array, Array]

    def __call__(self, x: Float[Array, "n d"], kept: Any = (1, 1)) -> Float[Array, "n k"]:
        """In training, `kept` scales the inputs and the first layer, to drop some of each."""
        run = 4 / len(self.ramps)
        starts = run * jnp.arange(len(self.ramps), dtype=x.dtype)[:, None, None] - 2
        climbed = jnp.clip((x[None] - starts) / run, 0, 1) - jnp.where(starts < 0, 1, 0)
        h = (x + jnp.einsum("rnd,rd->nd", climbed, self.ramps)) * self.gates[None] * kept[0]
        h = _knee(h @ self.weights[0] + self.biases[0][None]) * kept[1]
        h = _knee(h @ self.weights[1] + self.biases[1][None])
        return h @ self.weights[2] + self.biases[2][None]


def _knee(z: Array) -> Array:
    """Swish, z · sigmoid(3z): sharp enough for a threshold, and smooth enough for a curve."""
    return z * (1 + jnp.tanh(1.5 * z)) / 2


@pytree
class Nets:
    """A net for each fold. The prediction is their mean."""

    link: Link
    nets: Net  # every leaf has a leading axis of folds

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.by_fold(x).mean(axis=0)

    def by_fold(self, x: Float[Array, "n d"]) -> Float[Array, "folds n k"]:
        return self.link(lax.map(lambda net: net(x), self.nets))


@pytree
class Trained:
    """The weight decay shrinks with the rows, as a prior would."""

    effort: Array | float = 1.0  # at 1, training sees 250 N^¾ rows
    length: Array | float = 1.0  # the share of those rows that this network sees
    rate: Array | float = 0.03
    ramp_pace: Array | float = 2.0  # the ramps' multiple of the rate
    decay: Array | float = 200.0  # of the weights and ramps
    dropout: Array | float = 0.0  # of the inputs and the first layer
    width: int = static(default=64)
    reads_warped = True

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> Net:
        plan, state = driver.run(_start_training, self, rows, fold)
        return driver.loop(_unfinished, _train, (rows, plan), state).net

    def join(self, rows: Shuffled, plain: Array, fitted: Net) -> LayerFit:
        nets = Nets(rows.link, fitted)
        held_out = out_of_fold(rows, lambda at: nets.by_fold(rows.inputs(at)))
        return LayerFit(nets, jnp.int32(2 * fitted.biases[0].size), held_out)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width, _ = self.sizes(rows)
        block = min(rows, BLOCK_ROWS) * (_RAMPS * inputs + 2 * width)
        return 4 * (8 * width * (inputs + width + outputs) + rows + block)

    def sizes(self, rows: int) -> tuple[int, int]:
        """The neurons in a layer, and the rows in a batch. Both grow with the table."""
        if rows <= SMALL_TABLE:
            return 3 * self.width // 4, 64
        return (2 * self.width, 256) if rows > 16_384 else (self.width, 128)


class _Schedule(NamedTuple):
    settings: Trained
    learnt: Int[Array, " n"]  # the rows to learn from, then zeros
    num_learnt: Int[Array, ""]
    steps: Int[Array, ""]


class _Descent(NamedTuple):
    net: Net
    moments: optax.OptState
    step: Int[Array, ""]


def _start_training(settings: Trained, rows: Shuffled, fold: Array) -> tuple[_Schedule, _Descent]:
    (inputs, length), dtype = rows.columns.shape, rows.y.dtype
    settings = jax.tree.map(lambda number: jnp.asarray(number, dtype), settings)
    width, batch = settings.sizes(length)
    drawn = uniforms(hashed(rows.seed + 2, fold), (width + 1 + inputs, width), dtype)
    drawn, readout = 3**0.5 * (2 * drawn - 1), jnp.zeros((width, rows.y.shape[1]), dtype)
    first = 0.7 * drawn[width + 1 :] / jnp.sqrt(rows.num_inputs.astype(dtype))
    weights = first, drawn[:width] / width**0.5, readout
    biases = 0.5 * drawn[width], jnp.zeros(width, dtype), readout[0]
    net = Net(jnp.zeros((_RAMPS, inputs), dtype), jnp.ones(inputs, dtype), weights, biases)
    learnt, count = positions((rows.fold != fold) & (rows.weight > 0))
    seen = settings.effort * settings.length * 250 * rows.num_rows.astype(dtype) ** 0.75
    steps = jnp.ceil(seen / batch)
    plan = _Schedule(settings, learnt, jnp.maximum(count, 1), steps.astype(jnp.int32))
    return plan, _Descent(net, _ADAM.init(ravel_pytree(net)[0]), jnp.int32(0))


def _unfinished(job: tuple[Shuffled, _Schedule], state: _Descent) -> Bool[Array, ""]:
    return state.step < job[1].steps


def _train(job: tuple[Shuffled, _Schedule], state: _Descent) -> _Descent:
    (rows, plan), dtype = job, job[0].y.dtype
    settings, (_, batch) = plan.settings, plan.settings.sizes(len(rows.y))
    seen = state.step * batch + jnp.arange(batch, dtype=jnp.int32)
    index = take(plan.learnt, lax.rem(seen, plan.num_learnt))
    x = rows.inputs(index)

    inputs, width = state.net.weights[0].shape
    dropped = uniforms(hashed(rows.seed + 3, state.step), (batch, inputs + width), dtype)
    kept = jnp.where(dropped < settings.dropout, 0, 1 / (1 - settings.dropout))
    scores, pull_back = jax.vjp(lambda net: net(x, jnp.split(kept, [inputs], 1)), state.net)
    errors = rows.link(scores) - take(rows.y, index)
    gain = jnp.where(rows.link.classes, 2, 1)  # zeros and ones spread by ½ at most, not by 1
    (gradient,) = pull_back(take(rows.weight, index)[:, None] * errors * gain / batch)
    with jax.numpy_dtype_promotion("standard"):  # optax raises a float to an integer power
        updates, moments = _ADAM.update(ravel_pytree(gradient)[0], state.moments)

    def for_each_value(rest: Any, **parts: Any) -> Net:
        alike: Net = jax.tree.map(lambda _: rest, state.net)
        return replace(alike, **parts)

    done = (state.step.astype(dtype) + 0.5) / plan.steps.astype(dtype)
    rate = settings.rate * jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
    decay = _LEAST_DECAY + settings.decay / rows.num_rows.astype(dtype)
    net = jax.tree.map(
        lambda value, update, pace, decay: (value - rate * pace * update) / (1 + rate * decay),
        state.net,
        ravel_pytree(state.net)[1](updates.astype(dtype)),
        for_each_value(1, ramps=settings.ramp_pace),
        for_each_value(0, ramps=decay, weights=(decay,) * 3),
    )
    return _Descent(net, moments, state.step + 1)
