"""From a caller's rows, in raw units, to a checked and standardised `Problem`."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jelm.core.equations import EVEN, dominance_bound, effective_rows, tempered
from jelm.core.loss import Link
from jelm.core.settings import pytree, static
from jelm.core.types import Data, Method, Problem, PyTree, Status

MAX_ROWS = 2**24  # float32 counts exactly up to here


@pytree
class Scaler:
    """Standardises columns. A constant column has spread 0, and becomes zero."""

    centre: Float[Array, " columns"]
    spread: Float[Array, " columns"]

    def standardise(self, values: Float[Array, "n columns"]) -> Float[Array, "n columns"]:
        divisor = jnp.where(self.spread > 0, self.spread, jnp.inf)
        return (values - self.centre[None]) / divisor[None]

    def restore(self, values: Float[Array, "n columns"]) -> Float[Array, "n columns"]:
        return values * self.spread[None] + self.centre[None]


@pytree
class Units:
    """The way between the caller's units and standardised ones."""

    inputs: Scaler
    targets: Scaler
    flat_target: bool = static()  # y was (n,), not (n, k)
    link: Link = static(default="identity")  # of the networks' outputs, once they are restored

    @classmethod
    def identity(cls, inputs: int, outputs: int, dtype: DTypeLike) -> "Units":
        """For rows that are standardised already."""
        x, y = (Scaler(*np.outer([0, 1], np.ones(n)).astype(dtype)) for n in (inputs, outputs))
        return cls(x, y, flat_target=False)

    def unless(self, failed: Bool[Array, ""]) -> "Units":
        """If the fit `failed`, units in which every prediction is NaN."""
        return replace(self, targets=nan_if(failed, self.targets))


class Prepared(NamedTuple):
    problem: Problem
    units: Units
    status: Int[Array, ""]  # negative if the rows or the settings are bad


def real_array(name: str, values: ArrayLike) -> Array:
    """`values` as an array of floats, at least 32 bits wide. NumPy's stay NumPy's."""
    array: Any = values if isinstance(values, jax.Array) else np.asarray(values)
    floating = jnp.issubdtype(array.dtype, jnp.floating)
    if not floating and array.dtype.kind not in "biu":
        advice = "the estimators take text and labels"
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; {advice}")
    # Converted before JAX sees them: it would wrap 64-bit integers around.
    narrow = floating and array.dtype.itemsize <= 4
    return _as_type(array, np.float32 if narrow else jax.dtypes.canonicalize_dtype(float))


def _as_type(array: Any, dtype: DTypeLike) -> Array:
    with np.errstate(over="ignore"):  # the infinity is reported later, by name
        converted: Array = array if array.dtype == dtype else array.astype(dtype)
    return converted


def checked(data: Data, least_rows: int = 2) -> Data:
    """Check the shapes of `data`, and give its arrays one float type."""
    if not isinstance(data, Data):
        raise TypeError(f"data must be jelm.Data(x, y), not {type(data).__name__}")
    x, y = real_array("x", data.x), real_array("y", data.y)
    if x.ndim != 2:
        raise ValueError(f"x must have shape (rows, columns), not {x.shape}")
    if y.ndim not in (1, 2):
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {y.shape}")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}: their lengths must match")
    if len(x) < least_rows:
        raise ValueError(f"fitting needs at least {least_rows} rows, but x has {len(x)}")
    if len(x) > MAX_ROWS:
        raise ValueError(f"x has {len(x):,} rows, and the limit is {MAX_ROWS:,}")
    if x.size == 0 or y.size == 0:
        raise ValueError(f"{'x' if x.size == 0 else 'y'} has no columns")
    dtype = np.promote_types(x.dtype, y.dtype)
    weight = real_array("weight", np.ones(len(x)) if data.weight is None else data.weight)
    if weight.shape != (len(x),):
        raise ValueError(f"weight must have shape ({len(x)},), one a row, not {weight.shape}")
    return Data(*(_as_type(part, dtype) for part in (x, y, weight)))


def checked_rows(x: ArrayLike, inputs: Scaler) -> Array:
    """Rows for a fitted model, or one row, in the model's float type."""
    x, centre = real_array("x", x), inputs.centre
    if centre.ndim != 1:
        raise ValueError("this is a batch of models made by jax.vmap: use it under jax.vmap too")
    if x.ndim != 2 and x.shape != centre.shape:
        raise ValueError(f"x must have shape (rows, {len(centre)}) or be one row, not {x.shape}")
    if x.shape[-1] != len(centre):
        raise ValueError(f"x has {x.shape[1]} columns, but the model was fitted on {len(centre)}")
    return _as_type(x, centre.dtype)


def prepare(data: Data, settings: PyTree = ()) -> Prepared:
    """Standardise `checked` data. Bad values give a status, and a harmless problem of zeros."""
    x, y, weight = (jnp.asarray(part) for part in data)
    flat_target, y = y.ndim == 1, y.reshape(len(y), -1)
    status = first_fault(x, y, weight, settings)
    loss = settings.loss if isinstance(settings, Method) else None
    link = "identity" if loss is None else loss.link
    if loss is not None:
        real = (weight > 0)[:, None]
        bad = jnp.any(loss.refuses(y) & real) | (link == "log") & ~jnp.any(real & (y > 0), 0).all()
        fault = Status.TARGET_NOT_BINARY if loss.of_classes else Status.TARGET_OUT_OF_RANGE
        status = jnp.where(bad & (status >= 0), jnp.int32(fault), status)
    given = jnp.where(status < 0, 0, weight)
    weight, count = normalised(given, dominance_bound(settings, weight.dtype))
    exists = (weight > 0)[:, None]
    x, y = jnp.where(exists, x, 0), jnp.where(exists, y, 0)
    even, _ = normalised(given, EVEN)
    inputs, targets = _measure(x, even / count), _measure(y, weight / count)
    standard = targets.standardise(y)
    if link != "identity":
        factor = jnp.where((link == "log") & (targets.centre > 0), targets.centre, 1)
        standard, targets = y / factor[None], Scaler(jnp.log(factor), jnp.ones_like(factor))
    x, y = jnp.where(exists, inputs.standardise(x), 0), jnp.where(exists, standard, 0)
    problem = Problem(x, y, weight, count, jnp.fmax(effective_rows(even), 2), jnp.ones_like(count))
    if loss is not None:
        problem = problem._replace(target_units=jnp.stack([targets.centre, targets.spread]))
    return Prepared(problem, Units(inputs, targets, flat_target, link), status)


def normalised(weight: Float[Array, " n"], most: float | None = None) -> tuple[Array, Array]:
    """The weights, `tempered` to `most`, at a mean of 1 over the rows that exist; their number."""
    weight /= lax.stop_gradient(jnp.where(weight.max() > 0, weight.max(), 1))  # or sums overflow
    weight = weight if most is None else tempered(weight, most)
    count = jnp.maximum(jnp.sum(weight > 0, dtype=weight.dtype), 1)
    return weight / jnp.where(weight.sum() > 0, weight.sum(), 1) * count, count


def nan_if(failed: Bool[Array, ""], arrays: PyTree) -> PyTree:
    return jax.tree.map(lambda array: jnp.where(failed, jnp.nan, array), arrays)


def first_fault(
    x: Array, y: Array, weight: Array, settings: PyTree = (), least_rows: int = 2
) -> Int[Array, ""]:
    """A negative `Status` if any value is bad, and otherwise 0."""
    exists = weight > 0
    finite_settings = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(settings)]
    faults = {
        Status.BAD_WEIGHT: ~jnp.all(jnp.isfinite(weight) & (weight >= 0)),
        Status.TOO_FEW_ROWS: exists.sum() < least_rows,
        Status.INPUT_NOT_FINITE: jnp.any(exists[:, None] & ~jnp.isfinite(x)),
        Status.TARGET_NOT_FINITE: jnp.any(exists[:, None] & ~jnp.isfinite(y)),
        Status.BAD_SETTING: ~jnp.array([True, *finite_settings]).all(),
    }
    status: Array = jnp.int32(Status.SOLVED)
    for fault, found in reversed(faults.items()):
        status = jnp.where(found, jnp.int32(fault), status)
    return status


def raise_if_failed(status: Array) -> None:
    """Turn a failure into an error, unless it is being traced and cannot be known yet."""
    if not isinstance(status, jax.core.Tracer) and (worst := np.min(np.asarray(status))) < 0:
        raise ValueError(Status(worst).reason)


def _measure(values: Float[Array, "n columns"], share: Float[Array, " n"]) -> Scaler:
    # Offsets from a real row are exactly zero in a constant column, and dividing by the largest
    # keeps their squares from overflow and underflow.
    origin = lax.stop_gradient(values[jnp.argmax(share > 0)])
    offsets = jnp.where((share > 0)[:, None], values - origin[None], 0)
    reach = lax.stop_gradient(jnp.abs(offsets).max(axis=0))
    offsets /= jnp.where(reach > 0, reach, 1)[None]
    mean = jnp.sum(share[:, None] * offsets, axis=0)
    variance = jnp.sum(share[:, None] * (offsets - mean[None]) ** 2, axis=0)
    return Scaler(origin + reach * mean, reach * jnp.sqrt(jnp.where(reach > 0, variance, 1)))
