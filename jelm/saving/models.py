"""`save` and `load`: a tree of registered parts, to and from JSON values and a list of arrays.

A functional model needs neither scikit-learn nor pandas.
"""

import dataclasses
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jelm import __version__
from jelm.core.model import Model
from jelm.predicting import predict
from jelm.saving import archive
from jelm.saving.archive import ARRAY_KINDS, FilePath, ModelFileError
from jelm.saving.registry import Registry

_MISFITS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def save(path: FilePath, model: Any, *, custom: Mapping[str, Any] | None = None) -> None:
    """Write a fitted estimator or a functional model to one file, atomically and without pickle.

    Args:
        path: replaced only once the new file is whole.
        model: a fitted jelm estimator, or the first result of `fit` or `fit_ensemble`.
        custom: a name for each function or dataclass of your own in the model, such as a neuron
            family's `activate`. The file holds only the names; give `load` the same mapping.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save takes the path first and then the model, not {type(path).__name__}")
    if not isinstance(model, Model):
        from jelm.saving.record import Record

        model = Record.of(model)
    arrays: list[NDArray[Any]] = []
    tree = encode(model, arrays, Registry(custom))
    archive.write(path, {"written_by": f"jelm {__version__}", "model": tree}, arrays)


def load(path: FilePath, *, custom: Mapping[str, Any] | None = None) -> Any:
    """Read what `save` wrote. No code comes from the file.

    Raises:
        ModelFileError: if the file is foreign, damaged, too large or from a newer jelm.
    """
    try:
        document, arrays = archive.read(path)
        try:
            registry = Registry(custom, document["version"])
            return _restore(decode(document["model"], arrays, registry))
        except ModelFileError:
            raise
        except _MISFITS as error:
            raise ModelFileError(f"it is damaged: its parts do not fit ({error!s:.200})") from error
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def _restore(content: Any) -> Any:
    if not isinstance(content, Model):
        return content.restore()
    centre = content.units.inputs.centre
    if centre.dtype != jax.dtypes.canonicalize_dtype(centre.dtype):
        warnings.warn(
            "this model was fitted in float64 and is loaded in float32; for identical predictions, "
            "load and use it under jax.enable_x64(True)",
            stacklevel=3,
        )
    model = jax.device_put(content)
    check = predict
    for _ in centre.shape[:-1]:  # a batch of models from `jax.vmap`
        check = jax.vmap(check, in_axes=(0, None))
    jax.eval_shape(check, model, np.zeros((1, centre.shape[-1]), np.float32))
    return model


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
