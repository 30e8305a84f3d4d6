"""From a caller's rows, in raw units, to a checked and standardised `Problem`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jelm.core.settings import pytree, static
from jelm.core.types import Data, Problem, PyTree, Status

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


class Prepared(NamedTuple):
    problem: Problem
    units: Units
    status: Int[Array, ""]  # negative if the rows or the settings are bad


def real_array(name: str, values: ArrayLike) -> Array:
    """`values` as a JAX array of floats, at least 32 bits wide."""
    array = values if isinstance(values, jax.Array) else np.asarray(values)
    if jnp.issubdtype(array.dtype, jnp.floating):
        return jnp.asarray(array, float if array.dtype.itemsize > 4 else jnp.float32)
    if array.dtype.kind not in "biu":
        raise TypeError(
            f"{name} must hold real numbers, not {array.dtype}; the estimators take text and labels"
        )
    # Converted before JAX sees them: it would wrap 64-bit integers around.
    return jnp.asarray(array.astype(jax.dtypes.canonicalize_dtype(float)))


def checked(data: Data) -> Data:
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
    if len(x) < 2:
        raise ValueError(f"fitting needs at least 2 rows, but x has {len(x)}")
    if len(x) > MAX_ROWS:
        raise ValueError(f"x has {len(x):,} rows, and the limit is {MAX_ROWS:,}")
    if x.size == 0 or y.size == 0:
        raise ValueError(f"{'x' if x.size == 0 else 'y'} has no columns")
    dtype = np.promote_types(x.dtype, y.dtype)
    weight = jnp.ones(len(x), dtype) if data.weight is None else real_array("weight", data.weight)
    if weight.shape != (len(x),):
        raise ValueError(f"weight must have shape ({len(x)},), one a row, not {weight.shape}")
    return Data(x.astype(dtype), y.astype(dtype), weight.astype(dtype))


@jax.jit
def prepare(data: Data, settings: PyTree = ()) -> Prepared:
    """Standardise `checked` data. Bad values give a status, and a harmless problem of zeros."""
    x, y, weight = (jnp.asarray(part) for part in data)
    flat_target, y = y.ndim == 1, y.reshape(len(y), -1)
    status = _first_fault(x, y, weight, settings)
    weight = jnp.where(status < 0, 0, weight)
    weight /= jnp.where(status < 0, 1, weight.max())
    count = jnp.maximum(jnp.sum(weight > 0, dtype=weight.dtype), 1)
    share = weight / jnp.maximum(weight.sum(), 1)
    inputs, targets = _measure(x, share), _measure(y, share)
    exists = (share > 0)[:, None]
    x, y = jnp.where(exists, inputs.standardise(x), 0), jnp.where(exists, targets.standardise(y), 0)
    targets = jax.tree.map(lambda part: jnp.where(status < 0, jnp.nan, part), targets)
    units = Units(inputs, targets, flat_target)
    return Prepared(Problem(x, y, share * count, count), units, status)


def raise_if_failed(status: Array) -> None:
    """Turn a failure into an error, unless it is being traced and cannot be known yet."""
    if not isinstance(status, jax.core.Tracer) and (worst := np.min(np.asarray(status))) < 0:
        raise ValueError(Status(worst).reason)


def _first_fault(x: Array, y: Array, weight: Array, settings: PyTree) -> Int[Array, ""]:
    exists = weight > 0
    finite_settings = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(settings)]
    faults = {
        Status.BAD_WEIGHT: ~jnp.all(jnp.isfinite(weight) & (weight >= 0)),
        Status.TOO_FEW_ROWS: exists.sum() < 2,
        Status.INPUT_NOT_FINITE: jnp.any(exists[:, None] & ~jnp.isfinite(x)),
        Status.TARGET_NOT_FINITE: jnp.any(exists[:, None] & ~jnp.isfinite(y)),
        Status.BAD_SETTING: ~jnp.array([True, *finite_settings]).all(),
    }
    status = jnp.int32(Status.SOLVED)
    for fault, found in reversed(faults.items()):
        status = jnp.where(found, jnp.int32(fault), status)
    return status  # type: ignore[no-any-return]


def _measure(values: Float[Array, "n columns"], share: Float[Array, " n"]) -> Scaler:
    # Offsets from a real row are exactly zero in a constant column, and dividing by the largest
    # keeps their squares from overflow and underflow.
    origin = values[jnp.argmax(share > 0)]
    offsets = jnp.where((share > 0)[:, None], values - origin[None], 0)
    reach = jnp.abs(offsets).max(axis=0)
    offsets /= jnp.where(reach > 0, reach, 1)[None]
    mean = jnp.sum(share[:, None] * offsets, axis=0)
    variance = jnp.sum(share[:, None] * (offsets - mean[None]) ** 2, axis=0)
    return Scaler(origin + reach * mean, reach * jnp.sqrt(variance))
