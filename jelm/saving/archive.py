"""`save` and `load`: a tree of named parts, in a ZIP archive of `model.json` and `.npy` arrays.

A functional model needs neither scikit-learn nor pandas.
"""

import dataclasses
import io
import json
import math
import os
import pkgutil
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from jelm import __version__
from jelm.atomic import atomic_write
from jelm.core.model import Model
from jelm.predicting import predict

FilePath: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "jelm", 2
MAX_BYTES = 2**31
MAX_JSON_BYTES = 2**28
ARRAY_KINDS = "biufUSmM"

_DOCUMENT, _ARRAY = "model.json", "arrays/{}.npy"
_MAX_EXPANSION = 200  # we do not compress, but a file that was zipped again still opens
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError)
_MISFITS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)

# The only classes and functions that a file can name, by the module that defines them. A part's
# name and fields are the format, and change only with its version. Its code may move or be renamed.
_MODULES = {
    "core.lstsq.moments": ["Moments"],
    "core.model": ["Model", "Network"],
    "core.neurons": ["Linked", "Mixed", "gaussian", "linked", "mixed", "relu", "sigmoid", "wave"],
    "core.pool.elms": ["FoldMean", "linear"],
    "core.pool.folds": ["Link"],
    "core.pool.method": ["Blend", "Warp"],
    "core.pool.net": ["Net", "Nets"],
    "core.pool.trees": ["Grids"],
    "core.rules": ["Rules", "rule"],
    "core.scaling": ["Scaler", "Units"],
    "core.types": ["Info"],
    "saving.models_version_1": ["Centres", "Skew", "Skewed", "radial"],
    "saving.record": ["Record"],
    "tabular.cells": ["Schema", "Zone"],
    "tabular.encoder": ["Encoder", "StandIns"],
    "tabular.fitted": ["Background", "Fitted", "Tally"],
    "tabular.linear": ["Drift", "LinearPart", "Series"],
    "tabular.numbers": ["CycleEncoder", "NumberEncoder"],
    "tabular.rule_set": ["Conditions", "Reading", "RuleSet"],
    "tabular.targets": ["Labels", "OutputScale"],
    "tabular.text": ["TextEncoder"],
    "tabular.uncertainty": ["Clues", "Intervals", "Softmax"],
}
_RENAMED = {"Grids": "Forest", "Tally": "BatchSums"}  # from the name in a file to that in the code
_PARTS = {
    name: f"jelm.{module}:{_RENAMED.get(name, name)}"
    for module, names in _MODULES.items()
    for name in names
}
# What reads a part in a file of version 1, where its fields were others.
_CHANGED = "Fitted", "Ensemble", "StandIns", "TextEncoder"
_VERSION_1 = dict.fromkeys(_CHANGED, "jelm.saving.record:Fields")
_VERSION_1["Record"] = "jelm.saving.record:from_version_1"
_VERSION_1["Units"] = "jelm.saving.models_version_1:units"
_NAMES = {code: name for name, code in _PARTS.items()}
_CUSTOM = "custom:"


class ModelFileError(ValueError):
    """A file is not a model that this version of jelm can load. The message says why."""


class Registry:
    """jelm's own parts, and those that the caller names. Modules load only when they are needed."""

    def __init__(self, custom: Mapping[str, Any] | None, version: int = VERSION) -> None:
        self.migrations = _VERSION_1 if version == 1 else {}
        self.custom = {_CUSTOM + name: part for name, part in (custom or {}).items()}

    def name_of(self, part: Any) -> str:
        name: str = getattr(part, "__name__", repr(part))
        if (code := f"{getattr(part, '__module__', None)}:{name}") in _NAMES:
            return _NAMES[code]
        for given, known in self.custom.items():
            if known is part:
                return given
        raise TypeError(
            f"the model uses {name}, which is not part of jelm, and a model file holds no code. "
            f"Pass custom={{{name!r}: {name}}} to both jelm.save and jelm.load."
        )

    def part_named(self, name: str) -> Any:
        if name in self.custom:
            return self.custom[name]
        if code := self.migrations.get(name, _PARTS.get(name)):
            return pkgutil.resolve_name(code)
        if name.startswith(_CUSTOM):
            given = name.removeprefix(_CUSTOM)
            raise ModelFileError(f"it needs code of yours: pass custom={{{given!r:.80}: ...}}")
        raise ModelFileError(f"it needs {name!r:.80}, which only a newer jelm may have")


def write(path: FilePath, content: dict[str, Any], arrays: Sequence[NDArray[Any]]) -> None:
    """The same content always gives the same bytes."""
    document = {"format": FORMAT, "version": VERSION, **content}
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    total = len(text) + sum(array.nbytes + 512 for array in arrays)
    if excess := _excess(total, len(text)):
        raise ValueError(f"the model cannot be saved: {excess}")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(_ARRAY.format(number)), "w") as entry:
                npy.write_array(entry, array, version=(1, 0), allow_pickle=False)


def read(path: FilePath) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """The document and its arrays. Every size is checked before it is allocated."""
    if Path(path).exists() and not Path(path).is_file():
        raise ModelFileError("it is not a regular file")
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if excess := _excess(size, 0):
            raise ModelFileError(excess)
        if file.read(4) != b"PK\x03\x04":
            raise ModelFileError("it is not a jelm model file" if size else "it is empty")
        try:
            with zipfile.ZipFile(file) as archive:
                document = _read_document(archive, size)
                count = sum(name.endswith(".npy") for name in archive.namelist())
                return document, [_read_array(archive, _ARRAY.format(n)) for n in range(count)]
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"it is truncated or damaged ({error})") from error


def _excess(total: int, text: int) -> str | None:
    for what, size, limit in [("it", total, MAX_BYTES), ("its JSON", text, MAX_JSON_BYTES)]:
        if size > limit:
            return f"{what} is too large, at {size:,} bytes; the limit is {limit:,}"
    return None


def _read_document(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    if _DOCUMENT not in archive.namelist():
        raise ModelFileError("it is a ZIP archive, but not a jelm model file")
    total = sum(entry.file_size for entry in archive.infolist())
    if excess := _excess(total, archive.getinfo(_DOCUMENT).file_size):
        raise ModelFileError(f"unpacked, {excess}")
    if total > max(_MAX_EXPANSION * file_size, 2**24):
        raise ModelFileError(f"it is too large unpacked: {total:,} bytes from only {file_size:,}")
    document = json.loads(_read_entry(archive, _DOCUMENT))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError("it is not a jelm model file")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ModelFileError("it is damaged: it has no valid format version")
    if version > VERSION:
        newer = f"newer than the version {VERSION} that this jelm reads"
        raise ModelFileError(f"it has format version {version}, which is {newer}: upgrade jelm")
    return document


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unsupported way")
    with archive.open(name) as entry:  # asking for the declared size bounds what is unpacked
        return entry.read(archive.getinfo(name).file_size + 1)


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    content = _read_entry(archive, name)
    stream = io.BytesIO(content)
    if npy.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
    shape, _, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError(f"{name} holds values of type {dtype}, which a model never does")
    stored = len(content) - stream.tell()
    if max(shape, default=0) > MAX_BYTES or math.prod(shape) * dtype.itemsize != stored:
        raise ValueError(f"{name} does not hold the {shape} values that it declares")
    return npy.read_array(io.BytesIO(content)).astype(dtype.newbyteorder("="), copy=False)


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
    write(path, {"written_by": f"jelm {__version__}", "model": tree}, arrays)


def load(path: FilePath, *, custom: Mapping[str, Any] | None = None) -> Any:
    """Read what `save` wrote. No code comes from the file.

    Raises:
        ModelFileError: if the file is foreign, damaged, too large or from a newer jelm.
    """
    try:
        document, arrays = read(path)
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
        fault = "this model was fitted in float64 and is loaded in float32"
        advice = "for identical predictions, load and use it under jax.enable_x64(True)"
        warnings.warn(f"{fault}; {advice}", stacklevel=3)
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
