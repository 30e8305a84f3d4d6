"""Two layers of random neurons, refined by a short run of Adam."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws
from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.pool.link import Link
from jelm.core.pool.table import SMALL_TABLE, Fitted, Table, num_folds
from jelm.core.settings import pytree, static
from jelm.core.types import Key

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

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        run = 4 / len(self.ramps)
        starts = run * jnp.arange(len(self.ramps), dtype=x.dtype)[:, None, None] - 2
        climbed = jnp.clip((x[None] - starts) / run, 0, 1) - jnp.where(starts < 0, 1, 0)
        h = (x + jnp.einsum("rnd,rd->nd", climbed, self.ramps)) * self.gates[None]
        h = _knee(h @ self.weights[0] + self.biases[0][None])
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
        return _by_fold(self, x).mean(axis=1)


@pytree
class Refined:
    """Both penalties grow with the noise and shrink with the rows, as a prior would."""

    effort: Array | float = 1.0  # at 1, training sees 250 N^¾ rows
    rate: Array | float = 0.03
    ramp_pace: Array | float = 2.0  # the ramps' multiple of the rate
    decay: Array | float = 700.0  # of the weights and ramps
    sparsity: Array | float = 30.0  # an L1 penalty on the gates, which shuts out idle inputs
    width: int = static(default=64)
    reads_warped = True
    by_fold = True

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        job, state = _start(self, key, table, noise)
        network = _network(job, driver.loop(_unfinished, _step, job, state).values)
        by_fold = driver.map_rows(_by_fold, network, table.problem.x)
        count = 2 * len(table.held) * self.sizes(len(by_fold))[0]
        return Fitted(network, _out_of_fold(table, by_fold), count)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width, _ = self.sizes(rows)
        each = 8 * width * (inputs + width + outputs) + 3 * rows * outputs
        block = min(rows, BLOCK_ROWS) * (_RAMPS * inputs + 2 * width)
        return 4 * (rows * inputs + num_folds(rows) * (each + block))

    def sizes(self, rows: int) -> tuple[int, int]:
        """The neurons in a layer, and the rows in a batch. Both grow with the table."""
        if rows <= SMALL_TABLE:
            return 3 * self.width // 4, 64
        return (2 * self.width, 256) if rows > 16_384 else (self.width, 128)


class _Job(NamedTuple):
    settings: Refined
    table: Table
    drawn: Net
    first_row: Int[Array, " folds"]  # a fold learns from the rows after its held ones, cyclically
    num_rows: Int[Array, " folds"]
    steps: Int[Array, ""]
    paces: Float[Array, " p"]  # for each value: its multiple of the rate,
    decays: Float[Array, " p"]  # its weight decay,
    lassos: Float[Array, " p"]  # and its L1 penalty


class _State(NamedTuple):
    values: Float[Array, " p"]  # all nets in one vector, so that an update is a few operations
    moments: optax.OptState
    step: Int[Array, ""]


@jax.jit
def _start(settings: Refined, key: Key, table: Table, noise: Array) -> tuple[_Job, _State]:
    x, y, _, count = table.problem
    settings = jax.tree.map(lambda number: jnp.asarray(number, x.dtype), settings)
    width, batch = settings.sizes(len(x))
    folds, inputs = len(table.held), x.shape[1]

    def draw(lots: Float[Array, "d+width+1 width"]) -> Net:
        first, second = 0.7 * lots[:inputs] / inputs**0.5, lots[inputs:-1] / width**0.5
        readout = jnp.zeros((width, y.shape[1]), x.dtype)
        return Net(
            ramps=jnp.zeros((_RAMPS, inputs), x.dtype),
            gates=jnp.ones(inputs, x.dtype),
            weights=(first, second, readout),
            biases=(0.5 * lots[-1], jnp.zeros_like(lots[-1]), readout[0]),
        )

    drawn = jax.vmap(draw)(3**0.5 * draws.signed(key, (folds, inputs + width + 1, width), x.dtype))

    def for_each_value(rest: float, **parts: Any) -> Float[Array, " p"]:
        numbers = replace(jax.tree.map(lambda _: rest, drawn), **parts)
        return _flat(jax.tree.map(jnp.full_like, drawn, numbers))

    decay, held = _LEAST_DECAY + settings.decay * noise / count, table.held.sum(1, dtype=jnp.int32)
    job = _Job(
        settings,
        table,
        drawn,
        first_row=jnp.argmax(table.held, axis=1).astype(jnp.int32) + held,
        num_rows=count.astype(jnp.int32) - held,
        steps=jnp.ceil(settings.effort * 250 * count**0.75 / batch).astype(jnp.int32),
        paces=for_each_value(1, ramps=settings.ramp_pace),
        decays=for_each_value(0, ramps=decay, weights=(decay,) * 3),
        lassos=for_each_value(0, gates=settings.sparsity * noise / count),
    )
    values = _flat(drawn)
    return job, _State(values, _ADAM.init(values), jnp.int32(0))


def _unfinished(job: _Job, state: _State) -> Bool[Array, ""]:
    return state.step < job.steps


def _step(job: _Job, state: _State) -> _State:
    problem, values = job.table.problem, state.values
    _, batch = job.settings.sizes(len(problem.x))
    seen = state.step * batch + jnp.arange(batch, dtype=jnp.int32)[None]
    rows = (job.first_row[:, None] + seen % job.num_rows[:, None]) % problem.num_rows.astype(
        jnp.int32
    )

    def score(values: Array) -> Float[Array, "folds batch k"]:
        return jax.vmap(Net.__call__)(_network(job, values).nets, problem.x[rows])

    scores, pull_back = jax.vjp(score, values)
    errors = job.table.link(scores) - problem.y[rows]
    gain = jnp.where(job.table.link.classes, 2, 1)  # zeros and ones spread by ½ at most, not by 1
    (gradient,) = pull_back(problem.weight[rows][..., None] * errors * gain / batch)
    with jax.numpy_dtype_promotion("standard"):  # optax raises a float to an integer power
        updates, moments = _ADAM.update(gradient + job.lassos * jnp.sign(values), state.moments)
    done = (state.step.astype(values.dtype) + 0.5) / job.steps.astype(values.dtype)
    rate = job.settings.rate * jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
    values = (values - rate * job.paces * updates) / (1 + rate * job.decays)
    return _State(values, moments, state.step + 1)


def _flat(nets: Net) -> Float[Array, " p"]:
    return ravel_pytree(nets)[0]


@jax.jit
def _network(job: _Job, values: Float[Array, " p"]) -> Nets:
    return Nets(job.table.link, ravel_pytree(job.drawn)[1](values))


def _by_fold(network: Nets, x: Float[Array, "n d"]) -> Float[Array, "n folds k"]:
    return network.link(jax.vmap(lambda net: net(x), out_axes=1)(network.nets))


@jax.jit
def _out_of_fold(table: Table, by_fold: Float[Array, "n folds k"]) -> Float[Array, "n k"]:
    return table.out_of_fold(by_fold.swapaxes(0, 1))
