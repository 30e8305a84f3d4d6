"""Pruning: draw many neurons, rank them, and keep the prefix with the least PRESS."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jelm.core import neurons
from jelm.core.driver import BLOCK_ROWS, Block, Driver, elementwise
from jelm.core.equations import epsilon, press
from jelm.core.fixed import FixedLayer
from jelm.core.lstsq import moments, mrsr
from jelm.core.lstsq.ridge import LinearFit, Spectrum, decompose, held_out
from jelm.core.model import Network
from jelm.core.neurons import NeuronFamily
from jelm.core.settings import pytree, static
from jelm.core.types import Info, Key, Method, Problem, Solution, Status


@pytree
class Pruning(Method):
    """OP-ELM, and with `trop` TROP-ELM."""

    family: NeuronFamily | None  # None is the published mix of tanh and Gaussian neurons
    scale: Array  # of that mix
    num_neurons: int = static()  # drawn, beside the linear ones
    max_neurons: int = static()  # ranked
    trop: bool = static()

    most_dominance = 0.25  # or the heavy rows' leave-one-out errors alone would choose the size

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Solution:
        layer, rows = driver.run(_draw, self, key, problem), problem.block
        sums = driver.sum_rows(moments.measure, layer, rows)
        ranked = _Ranked(layer, *mrsr.rank(sums, self.max_neurons, driver), problem.design_effect)
        errors = driver.sum_rows(_press_of_prefixes, ranked, rows)
        fit, info = driver.run(_best_prefix, ranked, errors, problem)
        if self.trop:
            path = ranked, driver.run(_spectrum, ranked, info.num_neurons)
            fit = driver.run(_best_ridge, *path, driver.sum_rows(_press_of_ridges, path, rows))
        network = Network.of(layer, fit.weights, fit.intercept)
        return Solution(network, info, driver.map_rows(held_out, (layer, fit), rows))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = inputs + self.num_neurons
        return 4 * (2 * rows * outputs + width * (6 * width + 8 * BLOCK_ROWS))


def _draw(method: Pruning, key: Key, problem: Problem) -> Partial:
    family, count = method.family, method.num_neurons
    if family is None:
        return Partial(neurons.mixed, neurons.draw_mixed(key, count, problem, method.scale))
    return FixedLayer(family, None, count, direct_links=True).draw(key, problem)


class _Ranked(NamedTuple):
    layer: Partial
    centred: moments.CentredMoments
    ranking: mrsr.Ranking
    design_effect: Float[Array, ""]

    def press(self, block: Block, basis: Array, loadings: Array, filters: Array) -> Array:
        """PRESS, as a weighted sum, of several fits that each filter the same `loadings`.

        Those are on the orthogonal columns that `basis` makes of the neurons.
        """
        centred, (x, y, weight) = self.centred, block
        columns = (self.layer(x) - centred.mean_h[None]) @ basis
        leverage = centred.mean_leverage + columns**2 @ filters
        leverage *= self.design_effect * weight[:, None]  # a row's group leaves with it

        def of_output(output: tuple[Array, Array]) -> Array:
            target, loading = output
            return press(target[:, None] - columns @ (loading[:, None] * filters), leverage, weight)

        return jnp.mean(jax.lax.map(of_output, ((y - centred.mean_y[None]).T, loadings.T)), axis=0)


@elementwise
def _press_of_prefixes(ranked: _Ranked, block: Block) -> Float[Array, " slots+1"]:
    """For the first 0, 1, 2, … ranked neurons."""
    ranking, slots = ranked.ranking, len(ranked.ranking.order)
    prefixes = jnp.triu(jnp.ones((slots, slots + 1), block.x.dtype), 1)
    return ranked.press(block, ranking.orthonormaliser, ranking.coordinates, prefixes)


def _best_prefix(
    ranked: _Ranked, errors: Float[Array, " slots+1"], problem: Problem
) -> tuple[LinearFit, Info]:
    ranking, press = ranked.ranking, errors / problem.num_rows
    lengths = jnp.arange(len(press), dtype=jnp.int32)
    # Errors at the level of rounding all count the same, so no neuron is kept to fit them.
    rounding = (1000 * epsilon(press.dtype)) ** 2
    eligible = (lengths <= ranking.size) & (lengths.astype(press.dtype) < problem.effective_rows)
    size = jnp.argmin(jnp.where(eligible, jnp.maximum(press, rounding), jnp.inf)).astype(jnp.int32)
    kept = lengths[1:] <= size
    whitener = jnp.where(kept[None], ranking.orthonormaliser, 0)

    drawn = jnp.int32(len(whitener) - problem.x.shape[1] + problem.inputs_in_use)
    full = (size == len(kept)) & (len(kept) < drawn)
    status = jnp.where(full, jnp.int32(Status.FULL), jnp.int32(Status.SOLVED))
    sound = jnp.isfinite(ranked.centred.mean_h).all()
    status = jnp.where(sound, status, jnp.int32(Status.NEURONS_NOT_FINITE))
    info = Info(status, size, drawn, {"press": jnp.where(kept, press[1:], 0)})
    return LinearFit.of(ranked.centred, whitener @ ranking.coordinates, whitener), info


def _spectrum(ranked: _Ranked, size: Array) -> Spectrum:
    """Of the kept neurons, scaled to unit length."""
    centred, order = ranked.centred, ranked.ranking.order
    used = jnp.arange(len(order), dtype=jnp.int32) < size
    scale = jnp.where(used, jnp.diag(centred.hh)[order] ** -0.5, 0)
    kept = jax.nn.one_hot(order, len(centred.hh), dtype=scale.dtype).T * scale[None]
    gram = kept.T @ centred.hh @ kept
    found = decompose(gram, kept.T @ centred.hy, jnp.trace(gram))
    return found._replace(vectors=kept @ found.vectors)


@elementwise
def _press_of_ridges(path: tuple[_Ranked, Spectrum], block: Block) -> Float[Array, " penalties"]:
    ranked, found = path
    return ranked.press(block, found.vectors, found.loadings, found.filters())


def _best_ridge(ranked: _Ranked, found: Spectrum, errors: Float[Array, " penalties"]) -> LinearFit:
    penalty = found.penalties[jnp.argmin(errors)]
    return LinearFit.of(ranked.centred, found.weights(penalty), found.whitener(penalty))
