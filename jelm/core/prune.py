"""Pruning: draw many neurons, rank them, and keep the prefix with the least PRESS.

The ranking is multiresponse sparse regression (MRSR, by Similä and Tikka), which for one output is
LARS. The fit moves in a straight line towards the least-squares fit of the neurons ranked so far.
The next to be ranked is the first whose correlation with the residual, as a 2-norm over the
outputs, catches up with theirs. Everything follows from the Gram matrix, by a Cholesky factor that
gains a column a step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import BLOCK_ROWS, Block, Driver, elementwise
from jelm.core.equations import epsilon, press, span_tolerance
from jelm.core.fixed import FixedLayer
from jelm.core.lstsq import moments
from jelm.core.lstsq.moments import CentredMoments, Moments
from jelm.core.lstsq.ridge import LinearFit, Spectrum, decompose, held_out
from jelm.core.model import Network
from jelm.core.neurons import NeuronFamily, draw_mixed, mixed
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
        ranked = _Ranked(layer, *rank(sums, self.max_neurons, driver), problem.design_effect)
        errors = driver.sum_rows(_press_of_prefixes, ranked, rows)
        fit, info = driver.run(_best_prefix, ranked, errors, problem)
        if self.trop:
            path = ranked, driver.run(_spectrum, ranked, info.num_neurons)
            fit = driver.run(_best_ridge, *path, driver.sum_rows(_press_of_ridges, path, rows))
        network = Network(layer.func, layer.args[0], fit.weights, fit.intercept)
        return Solution(network, info, driver.map_rows(held_out, (layer, fit), rows))

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = inputs + self.num_neurons
        return 4 * (2 * rows * outputs + width * (6 * width + 8 * BLOCK_ROWS))


def _draw(method: Pruning, key: Key, problem: Problem) -> Partial:
    family, count = method.family, method.num_neurons
    if family is None:
        return Partial(mixed, draw_mixed(key, count, problem, method.scale))
    return FixedLayer(family, None, count, direct_links=True).draw(key, problem)


class Ranking(NamedTuple):
    """Neurons from best to worst. Constant and redundant ones are left out."""

    order: Int[Array, " slots"]
    size: Int[Array, ""]
    orthonormaliser: Float[Array, "m slots"]  # centred H times this has orthonormal columns
    coordinates: Float[Array, "slots k"]  # of the target along those columns


class _Ranked(NamedTuple):
    layer: Partial
    centred: CentredMoments
    ranking: Ranking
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


def _best_prefix(ranked: _Ranked, errors: Array, problem: Problem) -> tuple[LinearFit, Info]:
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


class _Candidates(NamedTuple):
    gram: Float[Array, "m m"]  # of the neurons scaled to unit length
    scale: Float[Array, " m"]
    tolerance: Float[Array, " m"]
    rows: Float[Array, ""]


class _Path(NamedTuple):
    order: Int[Array, " slots"]
    size: Int[Array, ""]
    factor: Float[Array, "slots m"]
    coordinates: Float[Array, "slots k"]
    novelty: Float[Array, " m"]  # each neuron's squared length outside the ranked ones
    correlation: Float[Array, "m k"]  # with the residual here
    destination: Float[Array, "m k"]  # with the residual of the least-squares fit
    level: Float[Array, ""]  # the ranked neurons' common correlation


def rank(sums: Moments, most: int, driver: Driver) -> tuple[CentredMoments, Ranking]:
    """Centre a layer's moments, and rank up to `most` of its neurons."""
    order = np.zeros(min(most, sums.h.shape[0]), np.int32)
    centred, candidates, path = driver.run(_start, sums, order)
    return centred, driver.run(_finish, candidates, driver.loop(_running, _step, candidates, path))


def _start(sums: Moments, order: Array) -> tuple[CentredMoments, _Candidates, _Path]:
    centred, slots, dtype = moments.centred(sums), len(order), sums.hh.dtype
    variance, rounding = jnp.diag(centred.hh), span_tolerance(dtype) * centred.size
    varies = variance > rounding
    scale = jnp.where(varies, jnp.where(varies, variance, 1) ** -0.5, 0)
    gram, correlation = centred.hh * jnp.outer(scale, scale), centred.hy * scale[:, None]
    # Rounding in the factor builds up from step to step, hence the wider margin.
    tolerance = 10 * jnp.maximum(rounding * scale**2, span_tolerance(dtype))
    path = _Path(
        order=jnp.zeros_like(order),
        size=jnp.int32(0),
        factor=jnp.zeros((slots, len(scale)), dtype),
        coordinates=jnp.zeros((slots, centred.hy.shape[1]), dtype),
        novelty=jnp.diag(gram),
        correlation=correlation,
        destination=correlation,
        level=jnp.linalg.norm(correlation, axis=1).max(),
    )
    return centred, _Candidates(gram, scale, tolerance, sums.rows), path


def _running(candidates: _Candidates, path: _Path) -> Bool[Array, ""]:
    # The intercept takes one row, and leaving one out needs another.
    room = jnp.minimum(len(path.order), candidates.rows.astype(jnp.int32) - 2)
    return (path.size < room) & jnp.any(path.novelty > candidates.tolerance)


def _step(candidates: _Candidates, path: _Path) -> _Path:
    # With a share t of the way left, a neuron's correlation is destination + t · offset, and the
    # ranked neurons' is t · level. Equating their norms gives a quadratic in t.
    offset = path.correlation - path.destination
    square = path.level**2 - jnp.sum(offset**2, axis=1)
    cross = jnp.sum(offset * path.destination, axis=1)
    constant = jnp.sum(path.destination**2, axis=1)
    divisor = jnp.sqrt(jnp.maximum(cross**2 + square * constant, 0)) - cross
    left = jnp.where(divisor > 0, constant / divisor, 0)
    best = jnp.argmax(jnp.where(path.novelty > candidates.tolerance, left, -1)).astype(jnp.int32)
    share = jnp.minimum(left[best], 1)

    length = jnp.sqrt(path.novelty[best])
    column = (candidates.gram[best] - path.factor[:, best] @ path.factor) / length
    coordinates = path.destination[best] / length
    return _Path(
        order=path.order.at[path.size].set(best),
        size=path.size + 1,
        factor=path.factor.at[path.size].set(column),
        coordinates=path.coordinates.at[path.size].set(coordinates),
        novelty=(path.novelty - column**2).at[best].set(0),
        correlation=path.destination + share * offset,
        destination=path.destination - jnp.outer(column, coordinates),
        level=share * path.level,
    )


def _finish(candidates: _Candidates, path: _Path) -> Ranking:
    slots, dtype = len(path.order), path.factor.dtype
    used, identity = jnp.arange(slots, dtype=jnp.int32) < path.size, jnp.eye(slots, dtype=dtype)
    triangle = jnp.where(used[None], path.factor[:, path.order], identity)
    inverse = jnp.where(used[None], solve_triangular(triangle, identity), 0)
    by_neuron = jnp.zeros((len(candidates.scale), slots), dtype).at[path.order].add(inverse)
    return Ranking(path.order, path.size, candidates.scale[:, None] * by_neuron, path.coordinates)
