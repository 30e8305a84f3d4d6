"""Where a command writes: files are checked before a fit starts, and stdout at every write."""

import importlib.util
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jelm.atomic import is_stream

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".arff")


def check_model_path(out: Path, table: Path) -> None:
    _check_writable("--out", out, table)
    if out.suffix.lower() in _TABLE_SUFFIXES and out.exists():
        advice = "name a file like model.jelm"
        raise ValueError(f"--out {out} would replace a table with a model: {advice}")


def check_plot_path(plot: Path | None, table: Path, model: Path) -> None:
    if plot is None:
        return
    _check_writable("--plot", plot, table)
    if plot.resolve() == model.resolve():
        raise ValueError("the plot and the model would be the same file")
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib: pip install matplotlib")


def _check_writable(flag: str, path: Path, table: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise ValueError(f"{flag} {path} is a folder: name a file")
    if not folder.is_dir():
        raise ValueError(f"{flag} {path}: its folder does not exist")
    if path.exists() and table.exists() and path.samefile(table):
        raise ValueError(f"{flag} {path} would replace the table that is being read")
    if is_stream(path):
        if not os.access(path, os.W_OK):
            raise ValueError(f"{flag} {path}: there is no permission to write there")
        if path.is_fifo() and os.path.samestat(path.stat(), os.fstat(1)):
            raise ValueError(f"{flag} {path} is where the report goes: name a file, or >(COMMAND)")
        return
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"{flag} {path}: cannot write there ({error.strerror})") from None


@contextmanager
def checked_stdout() -> Iterator[None]:
    """End with one line and status 1 if any of the output is lost.

    Under PYTHONUNBUFFERED, Python's own stdout ignores a write that is cut short. Otherwise it
    reports the failure of its last write as an ignored exception.
    """
    original = sys.__stdout__
    if original is None:
        raise SystemExit("error: standard output is closed")
    if sys.stdout is not original or original.isatty():
        yield
        return
    raw = _Stdout(original.fileno(), "w", closefd=False)
    checked = sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(raw), original.encoding, original.errors, line_buffering=True
    )
    try:
        try:
            yield
        finally:
            checked.flush()
    except OSError as error:
        if not raw.failed:
            raise
        is_quiet = isinstance(error, BrokenPipeError)  # as in `jelm predict ... | head`
        raise SystemExit(1 if is_quiet else f"error: {error.filename}: {error.strerror}") from None


class _Stdout(io.FileIO):
    """Names itself in its first error, then drops what is left, so that it is reported once."""

    failed = False

    def write(self, data: Any, /) -> int:
        if self.failed:
            return len(data)
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            self.failed, error.filename = True, "standard output"
            raise
