"""The container: a ZIP archive of `model.json` and numbered `.npy` arrays."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from jelm.atomic import atomic_write

FilePath: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "jelm", 2
MAX_BYTES = 2**31
MAX_JSON_BYTES = 2**28
ARRAY_KINDS = "biufUSmM"

_DOCUMENT = "model.json"
_MAX_EXPANSION = 200  # we do not compress, but a file that was zipped again still opens
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError)


class ModelFileError(ValueError):
    """A file is not a model that this version of jelm can load. The message says why."""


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
            with archive.open(zipfile.ZipInfo(_entry(number)), "w") as entry:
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
                return document, [_read_array(archive, _entry(number)) for number in range(count)]
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"it is truncated or damaged ({error})") from error


def _entry(number: int) -> str:
    return f"arrays/{number}.npy"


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
        raise ModelFileError(
            f"it has format version {version}, which is newer than the version {VERSION} that this "
            "jelm reads: upgrade jelm"
        )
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
    shape, fortran, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError(f"{name} holds values of type {dtype}, which a model never does")
    stored = len(content) - stream.tell()
    if max(shape, default=0) > MAX_BYTES or math.prod(shape) * dtype.itemsize != stored:
        raise ValueError(f"{name} does not hold the {shape} values that it declares")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    array: NDArray[Any] = flat.reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="))
