"""Fitted networks and ensembles, and what they output."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jelm.core.driver import elementwise
from jelm.core.loss import INVERSE_LINKS
from jelm.core.lstsq.nnls import nnls
from jelm.core.scaling import Prepared, Units, raise_if_failed
from jelm.core.settings import jit, pytree, reproducible, static
from jelm.core.types import Info, Predictor, PyTree, Solution, Status

_FEW_ROWS = 16
_PAGE = 32  # slots of a grown layer that are evaluated together
# From the members' leave-one-out predictions, the target and the row weights, all standardised.
Weighting: TypeAlias = Callable[[Array, Array, Array], Array]


@pytree
class Network:
    """One hidden layer and a linear readout."""

    activate: Callable[[PyTree, Array], Array] = static()
    neurons: PyTree
    readout: Float[Array, "slots k"]
    intercept: Float[Array, " k"]
    sparse: bool = static(default=True)  # a slot whose readout is zero is unused

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.activate(self.neurons, x).astype(x.dtype) @ self.readout + self.intercept[None]

    def hidden(self, x: Float[Array, "n d"]) -> Float[Array, "n slots"]:
        h = self.activate(self.neurons, x).astype(x.dtype)
        return jnp.where(self.readout.any(axis=1)[None], h, 0) if self.sparse else h


@pytree
class Model:
    """What `fit` and `fit_ensemble` return: a pytree of arrays to hand to `predict`.

    Look inside it with `hidden`, `readout`, `predict_members` and `take_members`.

    Attributes:
        units: the way between the caller's units and standardised ones.
        network: in an ensemble, every array of it has a leading axis of members.
        member_weights: an ensemble's weight for each member; None for one network.
    """

    units: Units
    network: Predictor
    member_weights: Float[Array, " members"] | None = None


def model_of(prepared: Prepared, solution: Solution, weights: Any = None) -> tuple[Model, Info]:
    """A fit's model, with its members' `weights`, and its report. After a failure it gives NaN."""
    status = jnp.where(prepared.status < 0, prepared.status, solution.info.status)
    units = prepared.units.unless(jnp.any(status < 0))
    return Model(units, solution.network, weights), solution.info._replace(status=status)


def reported(info: Info) -> Info:
    """Raise if the fit failed, or else pad its criteria with NaN.

    `jax.debug_nans` refuses a NaN from any compiled program, so NumPy writes them. A traced fit
    cannot leave its program, and under that setting pads with zeros.
    """
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(info))
    if not traced and np.min(np.asarray(info.status)) == Status.CRITERION_NOT_A_NUMBER:
        name = next(name for name, curve in info.criteria.items() if np.isnan(curve).any())
        size = np.argwhere(np.isnan(info.criteria[name]))[0, -1] + 1
        raise ValueError(f"the criterion {name!r} returned NaN for a network of {size} neuron(s)")
    raise_if_failed(info.status)
    xp: Any = jnp if traced else np
    blank = 0 if traced and jax.config.jax_debug_nans else np.nan  # type: ignore[attr-defined]

    def pad(curve: Array) -> Any:
        slots = np.indices(curve.shape, np.int32)[-1]
        padded = xp.where(slots < xp.asarray(info.num_neurons)[..., None], curve, blank)
        if traced or isinstance(curve, np.ndarray):
            return padded
        if curve.committed:
            return jax.make_array_from_callback(curve.shape, curve.sharding, padded.__getitem__)
        return jax.device_put(padded)

    return info._replace(criteria=jax.tree.map(pad, info.criteria))


def checked_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model must be the first result of jelm.fit, not {type(model).__name__}")
    return model


@elementwise
def outputs(model: Model, x: Float[Array, "n d"]) -> Array:
    """The model's predictions, from raw inputs and in the target's units."""
    standard = model.units.inputs.standardise(x)
    with reproducible():
        if model.member_weights is None:
            return _in_raw_units(model.units, x, network_outputs(model.network, standard))
        each = _member_outputs(model.network, standard)
        return _in_raw_units(model.units, x, jnp.tensordot(model.member_weights, each, axes=1))


@elementwise
def member_outputs(model: Model, x: Float[Array, "n d"]) -> Array:
    """The same for each member, shaped (rows, members) or (rows, members, outputs)."""
    if model.member_weights is None:
        return outputs(model, x)[:, None]
    with reproducible():
        each = _member_outputs(model.network, model.units.inputs.standardise(x))
    return jax.vmap(Partial(_in_raw_units, model.units, x), out_axes=1)(each)  # type: ignore[no-any-return]


def _in_raw_units(units: Units, x: Array, standard: Float[Array, "n k"]) -> Array:
    output = INVERSE_LINKS[units.link](units.targets.restore(standard))
    output = jnp.where(jnp.isfinite(x).all(axis=1)[:, None], output, jnp.nan)
    return output[:, 0] if units.flat_target else output


def _member_outputs(members: Predictor, x: Float[Array, "n d"]) -> Float[Array, "members n k"]:
    of_member = Partial(network_outputs, x=x)
    if len(jax.tree.leaves(members)[0]) == 1:
        return network_outputs(jax.tree.map(lambda leaf: leaf[0], members), x)[None]
    # One member at a time keeps the hidden layer in cache; for a few rows the loop costs more.
    return jax.vmap(of_member)(members) if _are_few(x) else lax.map(of_member, members)  # type: ignore[no-any-return]


def network_outputs(network: Predictor, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
    """Grown networks fill few of their slots, so the pages that are empty are skipped.

    Cutting the arrays instead would compile anew.
    """
    if not isinstance(network, Network) or not network.sparse or _are_few(x):
        return network(x)
    count, slots = len(network.readout), (network.neurons, network.readout)
    by_slot = all(leaf.shape[:1] == (count,) for leaf in jax.tree.leaves(slots))
    if not by_slot or count <= _PAGE or count % _PAGE:
        return network(x)

    def add_page(total: Array, page: tuple[PyTree, Array]) -> tuple[Array, None]:
        part = Network(network.activate, *page, intercept=jnp.zeros_like(network.intercept))
        return lax.cond(part.readout.any(), lambda: total + part(x), lambda: total), None

    pages = jax.tree.map(lambda leaf: leaf.reshape(-1, _PAGE, *leaf.shape[1:]), slots)
    return lax.scan(add_page, jnp.tile(network.intercept[None], (x.shape[0], 1)), pages)[0]


def _are_few(x: Float[Array, "n d"]) -> bool:
    """Under `jax.export` the number of rows may be a symbol, which has no size to compare."""
    return not jax.export.is_symbolic_dim(x.shape[0]) and len(x) <= _FEW_ROWS


def equal_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """The plain average, as in the source."""
    return jax.device_put(np.full(len(held_out), 1 / len(held_out), y.dtype))  # type: ignore[no-any-return]


@jit
def nnls_weights(
    held_out: Float[Array, "members n k"], y: Float[Array, "n k"], weight: Float[Array, " n"]
) -> Float[Array, " members"]:
    """Non-negative least squares on leave-one-out predictions.

    Fitted values in their place would reward the member that overfits most.
    """
    root = jnp.sqrt(weight)[:, None]
    columns = (held_out * root[None]).reshape(len(held_out), -1)
    return nnls(columns @ columns.T, columns @ (y * root).ravel())


def take_members(model: Model, indices: Any) -> Model:
    """A smaller ensemble, with its weights scaled to sum to 1.

    Args:
        model: from `fit_ensemble`.
        indices: the members to keep, as a list, an array, a mask or a slice. If their weights are
            all zero, they are averaged equally.
    """
    if not isinstance(model, Model) or model.member_weights is None:
        raise TypeError("take_members needs an ensemble: the first result of jelm.fit_ensemble")
    count = len(model.member_weights)
    if any(isinstance(index, jax.core.Tracer) for index in jax.tree.leaves(indices)):
        chosen: Any = jnp.atleast_1d(jnp.asarray(indices))
        valid: Any = jnp.all((-count <= chosen) & (chosen < count))
    else:  # NumPy refuses an index out of range, which JAX would clamp
        picks: Any = indices if isinstance(indices, slice) else np.asarray(indices)
        chosen, valid = np.atleast_1d(np.arange(count)[picks] if np.size(picks) else []), True
    if chosen.ndim != 1 or len(chosen) == 0:
        raise ValueError(f"indices must name one or more members, not {indices!r}")
    network, weights = jax.tree.map(lambda a: a[chosen], (model.network, model.member_weights))
    xp = weights.__array_namespace__()
    weights = xp.where(weights.any(), weights, 1)
    return Model(model.units, network, xp.where(valid, weights / weights.sum(), np.nan))
