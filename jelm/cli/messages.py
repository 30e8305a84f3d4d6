"""Notes, warnings and errors: each one line on stderr, with users' text shown as text."""

import functools
import io
import logging
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from jelm.evaluation import log, note

_IN_PYTHON = " In Python, "  # begins advice on settings that the commands have no flag for

_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: object) -> str:
    """`text` with the characters that would steer a terminal spelled out."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _DIRECTION_MARKS else c
        for c in str(text)
    )


class _Lines(logging.Handler):
    """Print each distinct message once, and keep it for `--json`."""

    def __init__(self) -> None:
        super().__init__()
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().partition(_IN_PYTHON)[0]
        if message not in self.said:
            self.said.append(message)
            # What is said of the data is seldom a fault, so it is worded more mildly.
            label = record.levelname.lower() if record.name == log.name else "note"
            print(f"{label}: {printable(message)}", file=sys.stderr)


_LINES = _Lines()


def said() -> list[str]:
    """The notes and warnings of the running command."""
    return list(_LINES.said)


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's warnings plainly, and end a user's mistake with one line and status 1."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        with _collecting():
            try:
                command(**arguments)
            except BrokenPipeError:
                raise  # as in `jelm predict ... | head`, which typer ends quietly
            except (ValueError, OSError, MemoryError) as error:
                log.error(_describe(error))
                raise typer.Exit(1) from None

    return run


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "there is not enough memory"


def _show_warning(message: Warning | str, category: type[Warning], *_: Any) -> None:
    """The estimators describe the data in plain UserWarnings."""
    (note if category is UserWarning else log.warning)(str(message))


@contextmanager
def _collecting() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII locale
    package_log = logging.getLogger("jelm")
    _LINES.said.clear()
    package_log.addHandler(_LINES)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            yield
    finally:
        package_log.removeHandler(_LINES)
