"""Families of random neurons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jelm.core import draws
from jelm.core.settings import number, pytree, remembers_call, static
from jelm.core.types import Key, Problem, PyTree

_PAIRS = 512  # of rows, to estimate the percentiles of their distances


@dataclass(frozen=True)
class NetworkSoFar:
    """What a family's `draw_next` sees of a growing network."""

    neurons: PyTree  # every array has a slot for each neuron; the first `num_neurons` are in use
    num_neurons: Int[Array, ""]
    residual: Float[Array, "n k"]  # times the root of the row's weight
    gains: Callable[..., Array]  # from outputs (rows, candidates) to each one's fall in the MSE
    prepared: PyTree  # what the family's `prepare` gave
    curvature: Float[Array, " n"]  # of the loss, times the row's share of the weight


@pytree
class NeuronFamily:
    """A kind of neuron, as two plain functions and the numbers they need.

    Attributes:
        draw: `draw(key, count, problem, settings)` returns `count` neurons: any pytree whose
            arrays have that leading axis. `problem` has the standardised `x` and `y`, the row
            `weight` and `num_rows`.
        activate: `activate(neurons, x)` returns their outputs, shaped (rows, count).
        settings: any pytree of numbers. They are traced, so they can be vmapped.
    """

    draw: Callable[[Key, int, Problem, PyTree], PyTree] = static()
    activate: Callable[[PyTree, Array], Array] = static()
    settings: PyTree = ()

    has_thresholds = False  # on single inputs, whose skew then does not matter

    def signs(self, neurons: PyTree) -> Float[Array, " m"] | None:
        """The sign that each neuron's weight must have, if the family is to be monotonic."""
        return None


@pytree
class GuidedFamily(NeuronFamily):
    """A `NeuronFamily` that looks at a growing network before it draws the next neurons.

    Attributes:
        draw, activate, settings: as in `NeuronFamily`. `draw` serves where there is no network yet.
        draw_next: `draw_next(key, count, problem, settings, network)` returns a cluster of neurons.
            `network` has the `neurons`, `num_neurons` and `residual` so far, and each row's
            `curvature`: that of the loss, times the row's share of the weight. `network.gains(h)`
            says how far each column of `h` would lower the MSE.
        prepare: if given, `prepare(key, problem, settings)` is called once for each network, and
            `draw_next` finds its result in `network.prepared`.
    """

    draw_next: Callable[[Key, int, Problem, PyTree, NetworkSoFar], PyTree] = static(kw_only=True)
    prepare: Callable[[Key, Problem, PyTree], PyTree] | None = static(default=None, kw_only=True)


@remembers_call
def sigmoids(scale: ArrayLike = 1.0, spread: ArrayLike = 2.0) -> NeuronFamily:
    """Sigmoid neurons, σ(w · x + b) − ½, with w and b uniform on (−s, s).

    Args:
        scale: one number, or one for each input. The bias then takes their mean.
        spread: each neuron draws its own s, log-uniform from `scale / spread` to `scale * spread`.
    """
    scale = number("scale", scale, strict=True, per_input=True)
    return NeuronFamily(_draw_affine, sigmoid, (scale, number("spread", spread, least=1)))


@remembers_call
def relus(scale: ArrayLike = 1.0, spread: ArrayLike = 1.0) -> NeuronFamily:
    """Rectified neurons, max(w · x + b, 0), drawn as `sigmoids` are."""
    return NeuronFamily(_draw_affine, relu, sigmoids(scale, spread).settings)


@remembers_call
def waves(scale: ArrayLike = 1.0) -> NeuronFamily:
    """Random Fourier features, cos(w · x + b), from Rahimi and Recht (2007).

    With d inputs, each weight is normal with a standard deviation of `scale / √d`, and b is
    uniform on (−π, π). `scale` is one number, or one for each input.
    """
    return NeuronFamily(_draw_waves, wave, number("scale", scale, strict=True, per_input=True))


@remembers_call
def gaussians(width: ArrayLike = 1.0) -> NeuronFamily:
    """Gaussian neurons, exp(−‖x − c‖² / r²), each centred on a training row c.

    r is `width` times a draw that is uniform between the 20th and the 60th percentile of the
    distances between distinct rows, as in OP-ELM.
    """
    return NeuronFamily(_draw_gaussians, gaussian, number("width", width, strict=True))


def sigmoid(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """The logistic function less ½. The intercept absorbs the shift, and sums cancel less."""
    return 0.5 * jnp.tanh(0.5 * _affine(neurons, x))


def relu(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return jax.nn.relu(_affine(neurons, x))


def wave(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return jnp.cos(_affine(neurons, x))


def gaussian(neurons: tuple[Array, Array], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    centres, widths = neurons
    lengths = jnp.sum(x**2, axis=1)[:, None] + jnp.sum(centres**2, axis=1)[None]
    return jnp.exp((2 * x @ centres.T - lengths) / widths[None] ** 2)


@pytree
class Linked:
    """A family's neurons behind direct links, which pass the inputs on unchanged."""

    activate: Callable[[PyTree, Array], Array] = static()
    neurons: PyTree


def linked(layer: Linked, x: Float[Array, "n d"]) -> Float[Array, "n d+m"]:
    return jnp.concatenate([x, layer.activate(layer.neurons, x).astype(x.dtype)], axis=1)


@pytree
class Mixed:
    """OP-ELM's published layer: the inputs themselves, tanh neurons and Gaussian neurons."""

    tanh: Float[Array, "t d+1"]
    centres: Float[Array, "g d"]
    widths: Float[Array, " g"]


def mixed(neurons: Mixed, x: Float[Array, "n d"]) -> Float[Array, "n d+t+g"]:
    bumps = gaussian((neurons.centres, neurons.widths), x)
    return jnp.concatenate([x, jnp.tanh(_affine(neurons.tanh, x)), bumps], axis=1)


def draw_mixed(key: Key, count: int, problem: Problem, scale: Array) -> Mixed:
    """Half tanh, with weights uniform on (−scale, scale), and half Gaussian."""
    weight_key, row_key, width_key = jax.random.split(key, 3)
    tanh = draws.for_inputs(weight_key, count - count // 2, problem)
    centres, widths = _centres_and_widths(row_key, width_key, count // 2, problem)
    return Mixed(jnp.asarray(scale, tanh.dtype) * tanh, centres, widths)


def draw_neurons(family: NeuronFamily, key: Key, count: int, problem: Problem, *so_far: Any) -> Any:
    """`count` neurons, for the `NetworkSoFar` if given. An error names a faulty function."""
    guided = bool(so_far) and isinstance(family, GuidedFamily)
    function = family.draw_next if guided else family.draw  # type: ignore[attr-defined]
    neurons = function(key, count, problem, family.settings, *so_far[:guided])
    for path, leaf in jax.tree.leaves_with_path(neurons):
        if jnp.shape(leaf)[:1] != (count,):
            raise ValueError(
                f"the neuron family's draw function, {_name(function)}, must give every array "
                f"a leading axis of count={count}, but neurons{jax.tree_util.keystr(path)} has "
                f"shape {jnp.shape(leaf)}"
            )
    shape = getattr(jax.eval_shape(family.activate, neurons, problem.x), "shape", None)
    if shape != (len(problem.x), count):
        raise ValueError(
            f"the neuron family's activate function, {_name(family.activate)}, must return shape "
            f"(rows, count) = {len(problem.x), count}, not {shape}"
        )
    return neurons


def checked_family(neurons: NeuronFamily) -> NeuronFamily:
    if not isinstance(neurons, NeuronFamily):
        raise TypeError(f"neurons must be a jelm.NeuronFamily, as jelm.relus() is, not {neurons!r}")
    return neurons


def _name(function: object) -> str:
    return getattr(function, "__name__", repr(function))


def _affine(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """w · x + b, with the bias in the last column."""
    # Were the bias added afterwards, XLA would draw it again for every row.
    return jnp.pad(x, [(0, 0), (0, 1)], constant_values=1) @ neurons.T


def _scales(scale: Array, problem: Problem) -> Float[Array, "1 d+1"]:
    """The scale of each input's weight, then of the bias."""
    scale, inputs = jnp.asarray(scale, problem.x.dtype), problem.x.shape[1]
    if scale.ndim == 0:
        return jnp.full((1, inputs + 1), scale)
    if len(scale) != inputs:
        raise ValueError(f"scale has {len(scale)} numbers, but x has {inputs} columns")
    return jnp.append(scale, scale.mean())[None]


def _draw_affine(key: Key, count: int, problem: Problem, settings: PyTree) -> Array:
    scale, spread = settings
    uniforms = draws.for_inputs(key, count, problem, lead=1)
    size = jnp.asarray(spread, uniforms.dtype) ** uniforms[:, :1]
    return _scales(scale, problem) * size * uniforms[:, 1:]


def _draw_waves(key: Key, count: int, problem: Problem, scale: Array) -> Array:
    uniforms = draws.for_inputs(key, count, problem)
    inputs = jnp.asarray(problem.inputs_in_use, uniforms.dtype)
    normals = jax.lax.erf_inv(uniforms[:, :-1]) * jnp.sqrt(2 / inputs)
    return jnp.hstack([_scales(scale, problem)[:, :-1] * normals, jnp.pi * uniforms[:, -1:]])


def _draw_gaussians(key: Key, count: int, problem: Problem, width: Array) -> tuple[Array, Array]:
    row_key, width_key = jax.random.split(key)
    centres, widths = _centres_and_widths(row_key, width_key, count, problem)
    return centres, jnp.asarray(width, widths.dtype) * widths


def _centres_and_widths(
    row_key: Key, width_key: Key, count: int, problem: Problem
) -> tuple[Float[Array, "count d"], Float[Array, " count"]]:
    rows = problem.x[draws.rows(row_key, (count + 2 * _PAIRS,), problem.weight)]
    squares = jnp.sum((rows[count : count + _PAIRS] - rows[count + _PAIRS :]) ** 2, axis=1)
    # Pairs of equal rows sort first, and the percentiles are taken among the rest.
    ordered, equal = jax.lax.sort(squares), jnp.sum(squares == 0, dtype=squares.dtype)
    ranks = equal + jnp.array([0.2, 0.6], squares.dtype) * (_PAIRS - 1 - equal)
    places = jnp.arange(_PAIRS, dtype=ranks.dtype)[None]
    nearness = jnp.maximum(1 - jnp.abs(places - ranks[:, None]), 0)  # linear interpolation
    between = nearness @ jnp.sqrt(jnp.where(ordered > 0, ordered, 1))
    low, high = jnp.where(equal < _PAIRS, between, 1)
    return rows[:count], low + (high - low) * draws.unit(width_key, (count,), squares.dtype)
