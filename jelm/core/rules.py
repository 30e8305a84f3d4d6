"""Rules as neurons: products of conditions.

A growing network draws each as a parent, taken from the rules so far, times one new factor.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jelm.core.draws import hashed, pick, subsample, uniforms
from jelm.core.equations import coarse
from jelm.core.indexing import take
from jelm.core.neurons import GuidedFamily, NetworkSoFar, NeuronFamily
from jelm.core.readouts.ridged import LEAST_RIDGE
from jelm.core.settings import pytree, remembers_call, size, static
from jelm.core.types import Key, Problem

_QUANTILES = 512
_LAST = _QUANTILES - 1
_SOFT = 2.0  # a factor's slope, times the range of the values that it is gradual over
_HARD = 32.0  # the same, times the gap between two values, for a factor that is a step
FEW = 6  # rules that a step may keep: one from each part of its cluster
CLUSTER = 4 * FEW  # candidates that are scored exactly at a time
PARENTS, CHILDREN = 2 * FEW, 6  # so many new factors are drawn for each parent, and shared by all
_ROUNDS = 2  # of drawing near the best
_WEAK = 0.4  # of the best gain, below which a rule is left for a later step
_JITTER = 0.15  # the power of a uniform draw that a rough gain is multiplied by, so members differ
_NO_PARENT = 0.3  # of the draws build on no accepted rule
_NEW_PARENT = 0.08  # of the draws, among those, have a new factor as their parent
_COPIED = 0.15  # of the new factors are those of accepted rules
_IN_USE = 0.4  # of the inputs drawn blindly are those of accepted rules
_NARROWEST = 0.005  # of the ranks, on each side of a threshold, that a factor is gradual over
_BLOCK_ROWS = 64


class Rules(NamedTuple):
    """Each rule is a product of factors σ(slope · (x[input] − threshold)), the newest first.

    A factor whose slope is 0 is not in use, and counts as 1.
    """

    inputs: Int[Array, "m depth"]
    thresholds: Float[Array, "m depth"]
    slopes: Float[Array, "m depth"]


def rule(neurons: Rules, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return on_columns(neurons, jnp.transpose(x)).T


def on_columns(rules: Rules, columns: Float[Array, "d n"]) -> Float[Array, "m n"]:
    """The same with the rows last, so that a factor reads one run of memory."""
    product = jnp.ones((len(rules.inputs), columns.shape[1]), columns.dtype)
    for inputs, thresholds, slopes in zip(*(part.T for part in rules), strict=True):
        half = (take(columns, inputs) - thresholds[:, None]) * (slopes / 2)[:, None]
        product *= jnp.where(slopes == 0, 1, 0.5)[:, None] * (1 + jnp.tanh(half))
    return product


class Table(NamedTuple):
    """The training rows in the forms that drawing needs."""

    columns: Float[Array, "d n"]
    ranks: Float[Array, "d n"]  # coarse, centred, of length 1, and times the root of the weight
    quantiles: Float[Array, "d q"]  # of a sample, from the least value of all to the greatest

    @property
    def varies(self) -> Float[Array, " d"]:
        return (self.quantiles[:, -1] > self.quantiles[:, 0]).astype(self.quantiles.dtype)

    def rank(self, inputs: Int[Array, " c"], values: Array, u: Array) -> Float[Array, " c"]:
        """From 0 to 1. Among equal values, the uniform `u` picks the place."""
        start, end = self._run_of(inputs, values)
        return (start + u * (end - start) - 0.5) / _LAST

    def factors(self, inputs: Int[Array, " c"], rank: Array, width: Array, sign: Array) -> Rules:
        """A factor for each input, at `rank`, and gradual over the ranks within `width` of it.

        If those ranks hold only two different values, it is a step between them.
        """
        edge, threshold, gap = self._between(inputs, rank)
        reach = width * _QUANTILES
        spread = self._at(inputs, edge + reach) - self._at(inputs, edge - reach)
        return Rules(inputs, threshold, sign * jnp.where(spread > gap, _SOFT / spread, _HARD / gap))

    def moved(self, factors: Rules, shift: Array, stretch: Array, u: Array) -> Rules:
        """`factors` with `shift` added to their ranks, and `stretch` times as steep."""
        inputs = factors.inputs
        _, threshold, gap = self._between(inputs, self.rank(inputs, factors.thresholds, u) + shift)
        whole = take(self.quantiles[:, -1] - self.quantiles[:, 0], inputs)
        slopes = jnp.clip(jnp.abs(factors.slopes) * stretch, _SOFT / whole, _HARD / gap)
        slopes = jnp.where(whole > gap, slopes, _HARD / gap)
        return Rules(inputs, threshold, jnp.sign(factors.slopes) * slopes)

    def _between(self, inputs: Array, rank: Array) -> tuple[Array, Array, Array]:
        """The nearest place where the values change: its index, its middle and its width."""
        place = rank.clip(0, 1) * _LAST
        start, end = self._run_of(inputs, self._at(inputs, place + 0.5))
        nearer_end = (end <= _LAST) & (2 * place + 1 > start + end)
        edge = jnp.where((start == 0) | nearer_end, end, start)
        below, above = self._at(inputs, edge - 1), self._at(inputs, edge)
        return edge, (below + above) / 2, jnp.where(above - below > 1e-30, above - below, 1)

    def _at(self, inputs: Array, place: Array) -> Array:
        return take(self.quantiles, (inputs, place.astype(jnp.int32).clip(0, _LAST)))

    def _run_of(self, inputs: Array, values: Array) -> tuple[Array, Array]:
        """How many quantiles lie below each value, and how many not above it."""
        quantiles, dtype = take(self.quantiles, inputs), values.dtype
        below, up_to = quantiles < values[:, None], quantiles <= values[:, None]
        return below.sum(axis=1, dtype=dtype), up_to.sum(axis=1, dtype=dtype)


@pytree
class Drawing:
    """The settings of the family."""

    depth: int = static()
    monotonic: Float[Array, " d"] | None
    guided: Array | float = 0.25  # the share of inputs drawn by their correlation with the residual
    nearby: Array | float = 1.0  # scales how far the cluster strays from the best few candidates


@pytree
class RuleFamily(GuidedFamily):
    has_thresholds = True

    def signs(self, neurons: Rules) -> Float[Array, " m"] | None:
        return _signs(neurons, self.settings)


@remembers_call
def rules(depth: int = 4) -> NeuronFamily:
    """Soft rules: products of up to `depth` sigmoids, each of one input.

        h(x) = σ((x₃ − c₁) / s₁) · σ((x₇ − c₂) / s₂)    reads "x₃ above c₁ and x₇ above c₂"

    In a growing network, each new rule extends one that is already there, where the residual is
    large. In a fixed layer, every factor is drawn on its own.

    Args:
        depth: the most factors in a rule. Static.
    """
    return family_of(depth, None)


def family_of(depth: int, monotonic_cst: ArrayLike | None) -> RuleFamily:
    """`rules`, which with `monotonic_cst` asks the readout for weights of certain signs."""
    signs: Any = monotonic_cst
    if signs is not None and not isinstance(signs, jax.core.Tracer):
        signs = np.asarray(signs)
        if signs.ndim != 1 or not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(f"monotonic_cst must have -1, 0 or 1 for each input, not {signs}")
        signs = signs.astype(float)
    settings = Drawing(size("depth", depth, most=8), signs)
    return RuleFamily(_draw, rule, settings, draw_next=_draw_next, prepare=_prepare)


def _prepare(key: Key, problem: Problem, settings: Drawing) -> Table:
    if settings.monotonic is not None and len(settings.monotonic) != problem.x.shape[1]:
        found, inputs = len(settings.monotonic), problem.x.shape[1]
        raise ValueError(f"monotonic_cst has {found} values, but x has {inputs} columns")
    columns, exists = problem.x.T, (problem.weight > 0)[None]
    rows, weight = subsample(key, _QUANTILES, problem.weight)
    filled = weight > 0
    ordered = jnp.sort(jnp.where(filled[None], take(problem.x, rows).T, jnp.inf), axis=1)
    places = jnp.arange(_QUANTILES, dtype=jnp.int32) * filled.sum(dtype=jnp.int32) // _QUANTILES
    quantiles = ordered[:, places].at[:, 0].set(columns.min(1, where=exists, initial=jnp.inf))
    quantiles = quantiles.at[:, -1].set(columns.max(1, where=exists, initial=-jnp.inf))
    quantiles = jnp.where(jnp.isfinite(quantiles), quantiles, 0)  # a failed fit has no rows
    marks = quantiles[:, np.linspace(0, _LAST, 9).astype(int)]
    ranks = jnp.asarray(sum(jnp.sign(columns - mark[:, None]) for mark in marks.T))
    ranks = (ranks - (ranks @ problem.share)[:, None]) * jnp.sqrt(problem.share)[None]
    return Table(columns, ranks / (jnp.linalg.norm(ranks, axis=1)[:, None] + 1e-6), quantiles)


def _draw(key: Key, count: int, problem: Problem, settings: Drawing) -> Rules:
    table, shape = _prepare(key, problem, settings), (count, settings.depth)
    seed = jax.random.bits(jax.random.fold_in(key, 1), (), jnp.uint32)
    u = uniforms(seed, (5, count * settings.depth), problem.x.dtype)
    factors = _blind_factors(table, u[:4])
    drawn = Rules(*(part.reshape(shape) for part in factors))
    used = np.arange(settings.depth, dtype=np.int32)[None] <= pick(u[4, :count], shape[1])[:, None]
    return drawn._replace(slopes=jnp.where(used, drawn.slopes, 0))


def _blind_factors(table: Table, u: Float[Array, "4 count"]) -> Rules:
    inputs = _choose(table.varies[None], u[0])
    return table.factors(inputs, u[1], _NARROWEST ** u[2], jnp.sign(u[3] - 0.5))


def _draw_next(
    key: Key, count: int, problem: Problem, settings: Drawing, network: NetworkSoFar
) -> Rules:
    """Screen many parents times new factors, score the best, and twice draw near the best few."""
    table, seed = network.prepared, jax.random.bits(key, (), jnp.uint32)
    u = uniforms(hashed(seed, 0), (7, PARENTS), problem.x.dtype)
    parents, u_output = _agreeing(_parents(network, u[:6]), settings), u[6]
    covered = on_columns(parents, table.columns)

    # Each parent looks at one output's residual, in the rows that it covers.
    residual = network.residual.T
    residual = take(residual, _choose(jnp.sum(residual**2, axis=1)[None], u_output)) * covered
    chances = _input_chances(residual, covered, problem.weight, network, settings.guided)
    u = uniforms(hashed(seed, 1), (9, PARENTS, CHILDREN), problem.x.dtype)
    factors = _new_factors(chances, residual, network, u)
    values = on_columns(Rules(*(part[:, None] for part in factors)), table.columns)
    rough = _rough_gains(residual * jnp.sqrt(problem.weight)[None], covered, values, network)
    rough *= uniforms(hashed(seed, 2), rough.shape, rough.dtype) ** _JITTER
    chosen = jnp.argmax(coarse(rough), axis=1)

    # Each parent takes its best factor, either way up. In a tie "above" wins, so that copies merge.
    factors = Rules(*(jnp.repeat(take(part, chosen), 2) for part in factors))
    sides = jnp.where(np.arange(CLUSTER) % 2, -1, 1)
    factors = factors._replace(slopes=sides * abs(factors.slopes))
    of_each = jax.tree.map(lambda part: jnp.repeat(part, 2, axis=0), parents)
    rules = _agreeing(jax.tree.map(lambda *p: jnp.column_stack(p), factors, of_each), settings)

    def near_the_best(turn: Array, rules: Rules) -> Rules:
        """Fill each part with its best rule and variants of it. A weak part joins the best."""
        h, size = on_columns(rules, table.columns).T, CLUSTER // FEW
        gains = coarse(network.gains(h, _signs(rules, settings))).reshape(FEW, size)
        best = jnp.arange(FEW, dtype=np.int32) * size + lax.argmax(gains, 1, jnp.int32)
        weak = gains.max(axis=1) < _WEAK * gains.max()
        best = jnp.repeat(jnp.where(weak, lax.argmax(gains.ravel(), 0, jnp.int32), best), size)
        u = uniforms(hashed(seed, 3 + turn), (5, CLUSTER), problem.x.dtype)
        varies = (np.arange(CLUSTER) % size > 0) | jnp.repeat(weak, size)
        return _varied(Rules(*(take(part, best) for part in rules)), varies, table, settings, u)

    rules = lax.fori_loop(0, _ROUNDS, near_the_best, rules)
    return Rules(*(part[np.arange(count) * CLUSTER // count] for part in rules))


def _rough_gains(pull: Array, covered: Array, factors: Array, network: NetworkSoFar) -> Array:
    """What each parent would gain by each factor, if the network held that parent and no more.

    `pull` and `covered` are shaped (parents, rows), and `factors` (factors, rows).
    """
    mass = covered**2 * network.curvature[None]
    moment, first = jnp.split(jnp.vstack([pull, mass]) @ factors.T, 2)
    total, least = mass.sum(axis=1, keepdims=True), LEAST_RIDGE * network.curvature.sum() + 1e-30
    mean = first / (total + least)
    variance = jnp.maximum(mass @ (factors**2).T - mean * first, 0)
    return (moment - mean * pull.sum(axis=1, keepdims=True)) ** 2 / (variance + least)


def _parents(network: NetworkSoFar, u: Float[Array, "6 parents"]) -> Rules:
    """The constant 1, an accepted rule in one of four forms, or a new factor.

    Each has room for one more factor. A new one lets inputs be found that matter only together.
    """
    as_it_is, newest_reversed, newest_alone, without_newest = range(4)
    accepted = Rules(*(take(part, pick(u[0], network.num_neurons)) for part in network.neurons))
    kind = jnp.floor((u[1] - _NO_PARENT) / (1 - _NO_PARENT) * 4)[:, None]
    parents = Rules(*(jnp.where(kind == without_newest, a[:, 1:], a[:, :-1]) for a in accepted))
    newest = np.arange(parents.slopes.shape[1])[None] == 0
    slopes = jnp.where((kind == newest_reversed) & newest, -parents.slopes, parents.slopes)
    unused = (kind < as_it_is) | (network.num_neurons == 0) | ((kind == newest_alone) & ~newest)
    parents = parents._replace(slopes=jnp.where(unused, 0, slopes))

    is_new = jnp.where(network.num_neurons == 0, u[1] > _NO_PARENT, u[1] < _NEW_PARENT)
    pairs = zip(_blind_factors(network.prepared, u[2:]), parents, strict=True)
    return Rules(*(jnp.where(is_new[:, None] & newest, new[:, None], old) for new, old in pairs))


def _input_chances(
    residual: Array, covered: Array, weight: Array, network: NetworkSoFar, guided: Any
) -> Float[Array, "parents d"]:
    """Higher for the inputs whose ranks follow the residual, and for those already in use."""
    table, accepted, root = network.prepared, network.neurons, jnp.sqrt(weight)
    mean = residual @ root / (covered @ weight + 1e-6)
    trend = jnp.abs(table.ranks @ (residual - mean[:, None] * covered * root[None]).T).T
    trend = (trend / (trend.max(axis=1, keepdims=True) + 1e-30)) ** 4
    filled = jnp.arange(len(accepted.inputs), dtype=jnp.int32) < network.num_neurons
    live = (filled[:, None] & (accepted.slopes != 0)).astype(root.dtype)
    in_use = jnp.zeros_like(table.varies).at[accepted.inputs].max(live)
    blind = _IN_USE * _shares(in_use) + (1 - _IN_USE) * _shares(table.varies)
    share = jnp.asarray(guided, root.dtype)
    return share * _shares(trend) + (1 - share) * blind[None]


def _new_factors(
    chances: Array, residual: Array, network: NetworkSoFar, u: Float[Array, "9 parents children"]
) -> Rules:
    """Each threshold is near the value at a row drawn by its residual."""
    table: Table = network.prepared
    inputs = _choose(chances[:, None], u[0]).ravel()
    rows = _choose_rows(jnp.abs(residual), u[1]).ravel()
    u_tie, u_move, u_goal, u_width, u_sign, u_copy, u_source = u[2:].reshape(7, -1)
    rank = table.rank(inputs, take(table.columns, (inputs, rows)), u_tie)
    rank += 0.2 * u_move * (u_goal - rank)
    signs, source = jnp.sign(u_sign - 0.5), pick(u_source, network.num_neurons)
    fresh = table.factors(inputs, rank, _NARROWEST**u_width, signs)
    old = Rules(*(take(part[:, 0], source) for part in network.neurons))
    old = old._replace(slopes=signs * old.slopes)
    copied = (u_copy < _COPIED) & (network.num_neurons > 0)
    return Rules(*(jnp.where(copied, *pair) for pair in zip(old, fresh, strict=True)))


def _varied(rules: Rules, wanted: Any, table: Table, settings: Drawing, u: Array) -> Rules:
    """Move one factor of each `wanted` rule: the newest half of the time, or else any."""
    u_which, u_tie, u_size, u_side, u_stretch = u
    used = (rules.slopes != 0).astype(u.dtype)
    which = _choose(used.at[:, 0].add(used.sum(axis=1)), u_which)
    places = jnp.arange(len(which), dtype=jnp.int32), which
    nearby = jnp.asarray(settings.nearby, u.dtype)
    shift = nearby * jnp.sign(u_side - 0.5) * 0.2 * 0.01**u_size
    stretch = jnp.exp(nearby * 1.5 * (2 * u_stretch - 1))
    moved = table.moved(Rules(*(take(part, places) for part in rules)), shift, stretch, u_tie)
    changed = wanted[:, None] & (which[:, None] == np.arange(used.shape[1], dtype=np.int32)[None])
    return Rules(*(jnp.where(changed, a[:, None], b) for a, b in zip(moved, rules, strict=True)))


def _signs(rules: Rules, settings: Drawing) -> Float[Array, " m"] | None:
    monotonic = settings.monotonic
    return None if monotonic is None else jnp.sign(_directions(rules, monotonic).sum(axis=1))


def _directions(rules: Rules, monotonic: Array) -> Float[Array, "m depth"]:
    """1 for a factor that moves as its input's constraint asks, −1 against it, and 0 if free."""
    return jnp.sign(rules.slopes) * take(jnp.asarray(monotonic, rules.slopes.dtype), rules.inputs)


def _agreeing(rules: Rules, settings: Drawing) -> Rules:
    """Turn each rule's constrained factors the way of its oldest, so that it is monotonic."""
    if settings.monotonic is None or rules.slopes.size == 0:
        return rules
    directions = _directions(rules, settings.monotonic)
    oldest = jnp.sign(directions @ 2 ** jnp.arange(directions.shape[1], dtype=directions.dtype))
    return rules._replace(slopes=jnp.where(directions * oldest[:, None] < 0, -1, 1) * rules.slopes)


def _shares(weights: Array) -> Array:
    return weights / (weights.sum(axis=-1, keepdims=True) + 1e-30)


def _choose(weights: Float[Array, "... m"], u: Float[Array, "..."]) -> Int[Array, "..."]:
    """An index for each uniform, drawn in proportion to the last axis of `weights`."""
    totals = jnp.cumsum(weights, axis=-1)
    return jnp.sum(totals[..., :-1] < u[..., None] * totals[..., -1:], axis=-1, dtype=jnp.int32)


def _choose_rows(weights: Float[Array, "p n"], u: Float[Array, "p c"]) -> Int[Array, "p c"]:
    """`_choose` in two steps, which spares a running sum over all the rows.

    One uniform serves both steps, so rows of weight 0 change nothing, wherever they lie.
    """
    count, rows = weights.shape
    blocks = jnp.pad(weights, [(0, 0), (0, -rows % _BLOCK_ROWS)]).reshape(count, -1, _BLOCK_ROWS)
    totals = jnp.cumsum(blocks.sum(axis=2), axis=1)[:, None]
    goal = u[..., None] * totals[..., -1:]
    block = jnp.sum(totals[..., :-1] < goal, axis=2, dtype=jnp.int32)
    chosen = take(blocks, (jnp.arange(count, dtype=jnp.int32)[:, None], block))
    rest = goal[..., 0] - jnp.where(totals < goal, totals, 0).max(axis=2)
    row = _choose(chosen, jnp.minimum(rest / (chosen.sum(axis=2) + 1e-30), 1))
    return jnp.minimum(block * _BLOCK_ROWS + row, rows - 1)
