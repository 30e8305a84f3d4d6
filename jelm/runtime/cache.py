"""Keep compiled programs between runs. A cache that cannot be used only costs time.

JAX's own cache is one for the whole process, and would take in the caller's programs too. So
jelm writes its programs itself, under a name that it can work out without tracing them.
"""

import functools
import hashlib
import importlib.metadata
import io
import os
import pickle
import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from platformdirs import user_cache_path

from jelm.atomic import atomic_write

MAX_BYTES = 500 * 2**20

_OWN_PACKAGES = {"jelm", "jax", "jaxlib", "numpy", "optax", "builtins"}
# Read on import, so that it describes the code that runs even if the files change later.
_FILES = sorted(Path(__file__).parents[1].rglob("*.py"))
_SOURCE = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()
_folder: Path | None = None


def use_compilation_cache() -> None:
    """Keep every program that this process compiles on disk, your own too, for the next run.

    This points JAX's persistent cache at `jelm/compiled` in the user's cache folder, which is kept
    under 500 MB, and sets `jax_persistent_cache_min_compile_time_secs` to 0. It does nothing if
    that cache has been given a folder already, or is disabled. The estimators do not need it: they
    keep jelm's programs in that folder, and change no setting.
    """
    keep_own_programs()
    if _folder is not None and _left_to_jelm():
        _remove_truncated(_folder)
        jax.config.update("jax_compilation_cache_dir", str(_folder))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # most are quick


def keep_own_programs() -> None:
    """From now on keep jelm's programs on disk, unless the caller has set JAX's cache up or off."""
    global _folder
    if _folder is None and _left_to_jelm() and (folder := _private_folder()) is not None:
        _trim(folder)
        _folder = folder


def entry_for(name: str, signature: Any, device: Any) -> Path | None:
    """The file for a program, or None if it is not to be kept.

    `signature` must hold all that decides the program, beside the software and the machine.
    """
    if _folder is None or not _left_to_jelm():
        return None
    try:
        described = _pickled((signature, _environment(device)))
    except Exception:  # a function of the caller's, or a JAX that cannot describe the machine
        return None
    return _folder / f"{name}-{hashlib.sha256(described).hexdigest()}"


def load(entry: Path, arguments: Any, device: Any) -> Any:
    """The executable in an entry, or None if it is missing or damaged."""
    try:
        code, result_tree = pickle.loads(zlib.decompress(entry.read_bytes()))  # zlib has a checksum
        _start_lapack()
        trees = jax.tree.structure((arguments, {})), result_tree
        executable = deserialize_and_load(code, *trees, device.client, [device])
    except Exception:
        return None
    with suppress(OSError):
        os.utime(entry)  # so that it is among the last to be trimmed
    return executable


def save(entry: Path, executable: Any) -> None:
    """Write an entry, over any damaged one."""
    with suppress(Exception):  # a full disk, or a backend that cannot serialise
        code, _, result_tree = serialize(executable)
        contents = zlib.compress(_pickled((code, result_tree)), level=1)
        with atomic_write(entry) as file:
            file.write(contents)


class _OwnPickler(pickle.Pickler):
    """Refuses the caller's functions and classes, whose code a name does not pin down."""

    def reducer_override(self, value: Any) -> Any:
        if callable(value) and value.__module__.partition(".")[0] not in _OWN_PACKAGES:
            raise pickle.PicklingError(f"{value!r} is not jelm's")
        return NotImplemented


def _pickled(value: Any) -> bytes:
    pickler = _OwnPickler(file := io.BytesIO())
    pickler.fast = True  # no back-references, so that equal values give equal bytes
    pickler.dump(value)
    return file.getvalue()


@functools.cache
def _environment(device: Any) -> tuple[Any, ...]:
    """A home folder may be shared by machines that cannot run each other's code."""
    from jaxlib import xla_client  # not public: if it goes, `entry_for` keeps no program

    versions = map(importlib.metadata.version, ("jax", "jaxlib", "numpy", "optax", "scipy"))
    flags = os.environ.get("XLA_FLAGS"), os.environ.get("LIBTPU_INIT_ARGS")
    machine = xla_client.get_topology_for_devices([device]).fingerprint()  # as JAX's cache does
    backend = device.id, device.device_kind, device.client.platform_version
    return _SOURCE, sys.version, *versions, *flags, machine, *backend


@functools.cache
def _start_lapack() -> None:
    """JAX links LAPACK when it first lowers a call to it. A loaded program would crash before."""
    traced = jax.jit(jax.lax.linalg.cholesky).trace(jax.ShapeDtypeStruct((1, 1), "float32"))
    traced.lower(lowering_platforms=("cpu",))  # the default device may be a GPU


def _left_to_jelm() -> bool:
    config: Any = jax.config
    unclaimed = config.jax_compilation_cache_dir in (None, str(_folder))
    return unclaimed and bool(config.jax_enable_compilation_cache)


def _private_folder() -> Path | None:
    """The cache holds machine code, so nobody else may write to it."""
    try:
        folder = user_cache_path("jelm", appauthor=False) / "compiled"
        for level in (folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not hasattr(os, "getuid"):
                continue
            if (status := level.stat()).st_uid != os.getuid():
                return None
            if level == folder and status.st_mode & 0o022:  # others could have left anything here
                shutil.rmtree(folder)
                folder.mkdir(mode=0o700)
            elif status.st_mode & 0o077:
                level.chmod(0o700)
    except (OSError, RuntimeError):  # the latter when there is no home folder
        return None
    return folder


def _trim(folder: Path) -> None:
    """Remove the oldest files beyond `MAX_BYTES`. Another run may be doing the same."""
    files, size = [], 0
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(OSError):
            files.append((path, path.lstat()))
    for path, status in sorted(files, key=lambda file: -file[1].st_mtime):
        size += status.st_size
        if size > MAX_BYTES:
            with suppress(OSError):
                path.unlink()


def _remove_truncated(folder: Path) -> None:
    """Check the entries that JAX has written since the last run: it never replaces a bad one."""
    with suppress(OSError, ImportError):
        from jax._src.compilation_cache import decompress_executable  # it alone knows the format

        mark, checked = folder / "checked-until", 0
        with suppress(OSError, ValueError):
            checked = int(mark.read_text())
        written = {entry: entry.stat().st_mtime_ns for entry in folder.glob("*-cache")}
        for entry in (entry for entry, time in written.items() if time > checked):
            try:
                decompress_executable(entry.read_bytes())
            except Exception:
                entry.unlink(missing_ok=True)
        mark.write_text(str(max(written.values(), default=0)))
