"""A tree of registered parts, to and from JSON values and a list of arrays."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jelm.saving.archive import ARRAY_KINDS
from jelm.saving.registry import Registry


def encode(value: Any, arrays: list[NDArray[Any]], registry: Registry) -> Any:
    """Return JSON for `value`, and append its arrays to `arrays`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, registry) for item in items]

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value)
        if array.dtype == object and array.ndim == 1:
            return {"objects": each(array)}
        if array.dtype.kind not in ARRAY_KINDS:
            raise TypeError(f"an array of {array.dtype} cannot be saved")
        arrays.append(array)
        return {"array": len(arrays) - 1}
    if (names := _field_names(type(value))) is not None:
        part, values = registry.name_of(type(value)), each(getattr(value, name) for name in names)
        return {"part": part, "fields": dict(zip(names, values, strict=True))}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if callable(value):
        return {"function": registry.name_of(value)}
    raise TypeError(f"{value!r:.80} cannot be saved: a {type(value).__name__} is not JSON")


def decode(node: Any, arrays: Sequence[NDArray[Any]], registry: Registry) -> Any:
    """Undo `encode`. It calls nothing but the constructors of registered records."""

    def each(items: Any) -> list[Any]:
        return [decode(item, arrays, registry) for item in items]

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return each(node)
        case {"float": "nan" | "inf" | "-inf" as spelling}:
            return float(spelling)
        case {"array": int(number)} if 0 <= number < len(arrays):
            return arrays[number]
        case {"objects": list(items)}:
            return np.fromiter(each(items), object, len(items))
        case {"tuple": list(items)}:
            return tuple(each(items))
        case {"dict": list(pairs)}:
            return dict(each(pairs))
        case {"function": str(name)} if name not in registry.migrations:
            if not isinstance(found := registry.part_named(name), type):
                return found
        case {"part": str(name), "fields": dict(fields)}:
            part = registry.part_named(name)
            if _field_names(part) is not None or name in registry.migrations:
                return part(**dict(zip(fields, each(fields.values()), strict=True)))
    raise ValueError(f"unexpected value {node!r:.80}")


def _field_names(kind: Any) -> Sequence[str] | None:
    """The fields of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "_fields", None)
