"""The plain ELM: a fixed layer of random neurons under a ridge readout."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jelm.core import moments, ridge
from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.linalg import leave_one_out
from jelm.core.model import Network
from jelm.core.neurons import NeuronFamily
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Problem, PyTree, Solution, Status

Block: TypeAlias = tuple[Array, Array, Array]  # x, y and weight


class LinearFit(NamedTuple):
    """A network, and what its leave-one-out predictions need."""

    network: Network
    mean: Float[Array, " m"]  # of each neuron
    whitener: Float[Array, "m m"]  # a row's leverage is its weight times 1/N + ‖(h − mean) W‖²
    rows: Float[Array, ""]


@pytree
class FixedLayer:
    """A method that keeps every neuron it draws. Its stages also serve to fit batch by batch."""

    family: NeuronFamily
    penalty: Array | None  # None chooses it by generalised cross-validation
    num_neurons: int = static()

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        neurons = self.draw(key, problem)
        sums = layer_moments(self.family.activate, neurons, problem, driver)
        fitted, info = self.read_out(neurons, sums)
        return Solution(fitted.network, info, held_out(fitted, problem, driver))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = self.num_neurons
        return 4 * (2 * rows * (inputs + 2 * outputs) + width * (8 * width + 4 * BLOCK_ROWS))

    @jax.jit
    def draw(self, key: Key, problem: Problem) -> PyTree:
        return self.family.draw(key, self.num_neurons, problem, self.family.settings)

    @jax.jit
    def read_out(self, neurons: PyTree, sums: moments.Moments) -> tuple[LinearFit, Info]:
        about = moments.centred(sums)
        size = jnp.trace(about.hh) + about.rows * jnp.sum(about.mean_h**2)
        spectrum = ridge.decompose(about.hh, about.hy, size)
        if self.penalty is None:
            penalty = ridge.penalty_by_gcv(spectrum, about.yy, about.rows)
        else:
            penalty = jnp.maximum(jnp.asarray(self.penalty, size.dtype), spectrum.floor)
        readout, whitener = spectrum.readout(penalty), spectrum.whitener(penalty)
        count = jnp.int32(self.num_neurons)
        return (
            linear_fit(self.family.activate, neurons, about, readout, whitener),
            Info(jnp.int32(Status.SOLVED), count, count, {}),
        )


def layer_moments(
    activate: Callable[[PyTree, Array], Array], neurons: PyTree, problem: Problem, driver: Driver
) -> moments.Moments:
    """Sum the moments of a layer over the rows of `problem`."""
    return driver.sum_rows(_block_moments, Partial(activate, neurons), blocks_of(problem))


def linear_fit(
    activate: Callable[[PyTree, Array], Array],
    neurons: PyTree,
    about: moments.Covariance,
    readout: Float[Array, "m k"],
    whitener: Float[Array, "m m"],
) -> LinearFit:
    """Give a readout of centred neurons its intercept."""
    network = Network(activate, neurons, readout, about.mean_y - about.mean_h @ readout)
    return LinearFit(network, about.mean_h, whitener, about.rows)


def held_out(fitted: LinearFit, problem: Problem, driver: Driver) -> Float[Array, "n k"]:
    """Leave-one-out predictions of the target."""
    return driver.map_rows(_block_held_out, fitted, blocks_of(problem))


def blocks_of(problem: Problem) -> Block:
    return problem.x, problem.y, problem.weight


def _block_moments(layer: Callable[[Array], Array], block: Block) -> moments.Moments:
    x, y, weight = block
    return moments.measure(layer(x).astype(x.dtype), y, weight)


def _block_held_out(fitted: LinearFit, block: Block) -> Float[Array, "n k"]:
    (x, y, weight), network = block, fitted.network
    centred = network.activate(network.neurons, x) - fitted.mean[None]
    leverage = weight * (1 / fitted.rows + jnp.sum((centred @ fitted.whitener) ** 2, axis=1))
    return y - leave_one_out(y - network(x), leverage[:, None])
