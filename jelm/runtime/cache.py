"""Keep compiled programs between runs. A cache that cannot be used only costs time."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from platformdirs import user_cache_path

MAX_BYTES = 500 * 2**20

_CACHE_WARNING = re.compile(
    r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"
)
_older_entries: set[Path] = set()  # in jelm's own folder, from before this process


def use_compilation_cache() -> None:
    """Keep compiled programs on disk, so that the next run of a script starts quickly.

    This points JAX's persistent cache at `jelm/compiled` in the user's cache folder, and keeps it
    under 500 MB. It does nothing if that cache has been given a folder already, or is disabled.
    The estimators and the command line call it themselves.
    """
    config: Any = jax.config
    if config.jax_compilation_cache_dir is not None or not config.jax_enable_compilation_cache:
        return
    if (folder := _private_folder()) is not None:
        _older_entries.update(_trim(folder))
        config.update("jax_compilation_cache_dir", str(folder))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            config.update("jax_persistent_cache_min_compile_time_secs", 0)  # most take under 1 s


@contextmanager
def replacing_corrupt_entries() -> Iterator[None]:
    """Hide JAX's warnings about the cache, and remove what it cannot read: it never overwrites."""
    show = warnings.showwarning

    def remove_if_unreadable(message: Warning | str, *details: Any) -> None:
        failure = _CACHE_WARNING.match(str(message))
        if failure is None:
            show(message, *details)
        elif failure[1] == "reading":  # the warning names the function, not the entry
            for entry in [e for e in list(_older_entries) if e.name.startswith(f"{failure[2]}-")]:
                _older_entries.discard(entry)
                with suppress(OSError):
                    entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _CACHE_WARNING.pattern)
        warnings.showwarning = remove_if_unreadable  # type: ignore[assignment]
        yield


def _private_folder() -> Path | None:
    """The cache holds machine code, so nobody else may write to it."""
    try:
        folder = user_cache_path("jelm", appauthor=False) / "compiled"
        for level in (folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            if hasattr(os, "getuid") and not _secure(level, folder):
                return None
    except (OSError, RuntimeError):  # the latter when there is no home folder
        return None
    return folder


def _secure(level: Path, folder: Path) -> bool:
    status = level.stat()
    if status.st_uid != os.getuid():
        return False
    if status.st_mode & 0o077:
        level.chmod(0o700)
    if level == folder and status.st_mode & 0o022:  # others could have left anything here
        for entry in folder.iterdir():
            entry.unlink()
    return True


def _trim(folder: Path) -> list[Path]:
    """Remove the oldest entries beyond `MAX_BYTES`, and give those that are kept."""
    kept, size = [], 0
    with suppress(OSError):  # another run may be doing the same
        for entry in sorted(folder.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            size += entry.stat().st_size
            if size > MAX_BYTES:
                entry.unlink()
            else:
                kept.append(entry)
    return kept
