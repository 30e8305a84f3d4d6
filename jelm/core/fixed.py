"""The plain ELM: a fixed layer of random neurons under a ridge readout."""

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jelm.core.driver import BLOCK_ROWS, Driver
from jelm.core.lstsq.ridge import LinearFit, Ridge, held_out
from jelm.core.model import Network
from jelm.core.neurons import Linked, NeuronFamily, draw_neurons, linked
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Method, Problem, Solution, Status


@pytree
class FixedLayer(Method):
    """A method that keeps every neuron it draws."""

    family: NeuronFamily
    penalty: Array | None  # None chooses it by generalised cross-validation
    num_neurons: int = static()
    direct_links: bool = static()

    differentiable = True

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        layer, rows = driver.run(FixedLayer.draw, self, key, problem), problem.block
        ridge = self.ridge(inputs=problem.x.shape[1])
        fit, penalties = ridge.fit(layer, rows, problem.effective_rows, driver)
        network, info = driver.run(assemble, layer, fit, penalties)
        return Solution(network, info, driver.map_rows(held_out, (layer, fit), rows))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = self.num_neurons + inputs * self.direct_links
        return 4 * (2 * rows * outputs + width * (10 * width + 4 * BLOCK_ROWS))

    @property
    def most_dominance(self) -> float | None:  # type: ignore[override]
        return jnp.inf if self.penalty is None else None

    def unseen_rows(self, key: Key, problem: Problem) -> Array | None:
        return problem.weight > 0 if problem.groups is None else None  # no row chose a neuron

    def draw(self, key: Key, problem: Problem) -> Partial:
        """The hidden layer, as a function of the standardised inputs."""
        drawn = draw_neurons(self.family, key, self.num_neurons, problem)
        if self.direct_links:
            return Partial(linked, Linked(self.family.activate, drawn))
        return Partial(self.family.activate, drawn)

    def ridge(self, inputs: int) -> Ridge:
        return Ridge(self.penalty, links=inputs * self.direct_links)


def assemble(layer: Partial, fit: LinearFit, penalties: Float[Array, " m"]) -> tuple[Network, Info]:
    count = jnp.int32(len(penalties))
    sound = jnp.isfinite(fit.mean).all()
    status = jnp.where(sound, jnp.int32(Status.SOLVED), jnp.int32(Status.NEURONS_NOT_FINITE))
    network = Network(layer.func, layer.args[0], fit.weights, fit.intercept, sparse=False)
    return network, Info(status, count, count, {"ridge": penalties})
