"""How a method holds its settings: sizes are static, and numbers are traced."""

import dataclasses
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jelm.core.calls import describe

Class = TypeVar("Class")


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` class as structure: changing it compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[Class]) -> type[Class]:
    """Make a frozen dataclass that `jit` and `vmap` can look into."""
    cls.__repr__ = describe  # type: ignore[method-assign]
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def size(name: str, value: int, *, least: int = 1, most: int) -> int:
    """Check a setting that fixes a shape."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} fixes a shape, so it must be static under jit and vmap")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least} and {most:,}, not {value:,}")
    return int(value)


def number(
    name: str,
    value: ArrayLike,
    *,
    least: float = 0.0,
    most: float = np.inf,
    strict: bool = False,
    per_input: bool = False,
) -> Any:
    """Check a numeric setting, and give it one type so that `1` and `1.5` share a trace.

    A traced value cannot raise. Out of range it becomes NaN, which `fit` reports as a status.
    """
    traced = isinstance(value, jax.core.Tracer)
    if not traced and np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {value!r}")
    array = jnp.asarray(value, float) if traced else np.asarray(value, float)
    if array.ndim > per_input:
        shape = "one number" + ", or one for each input" * per_input
        raise ValueError(f"{name} must be {shape}; use jax.vmap to try several")
    in_range = (array > least if strict else array >= least) & (array <= most) & (array < np.inf)
    if traced:
        return jnp.where(in_range, array, jnp.nan)
    if not in_range.all():
        bounds = f"{'above' if strict else 'at least'} {least:g}"
        bounds += f", and at most {most:g}" * (most < np.inf)
        raise ValueError(f"{name} must be finite and {bounds}, not {array[~in_range][0]:g}")
    return array


def switch(name: str, value: bool) -> bool:
    """Check a setting that is on or off."""
    if isinstance(value, jax.core.Tracer) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


@contextmanager
def reproducible() -> Iterator[None]:
    """Pin the two JAX settings that would change a result.

    Accelerators round matrix products to fewer bits unless asked, and the other mode of threefry
    gives other random numbers.
    """
    with jax.default_matmul_precision("highest"), jax.threefry_partitionable(True):
        yield
