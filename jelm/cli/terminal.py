"""Reports on stdout, and progress on stderr. Nothing is ever read as markup."""

import functools
import io
import json
import logging
import os
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from jelm.evaluation import log, note

Advance = Callable[[float], None]

_PIPE_WIDTH = 400  # a file or a pipe has no edge to wrap at
_IN_PYTHON = " In Python, "  # begins advice on settings that the commands have no flag for

_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def show(line: str = "", style: str = "") -> None:
    _console().print(Text(printable(line), style), soft_wrap=True)


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: Sequence[int] = (0,)
) -> None:
    """An indented table whose columns are aligned right, except the `text_columns`."""
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="bold")
    for position, name in enumerate(header):
        side = "left" if position in text_columns else "right"
        table.add_column(Text(name), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = _console()
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_json(report: Mapping[str, Any]) -> None:
    """With null in place of NaN and infinity, which JSON lacks."""
    loose = json.dumps({**report, "warnings": _LINES.said}, default=os.fspath)
    print(json.dumps(json.loads(loose, parse_constant=lambda _: None)))


@contextmanager
def progress(description: str) -> Iterator[Advance]:
    """Yield a function that takes the fraction done. Only a terminal shows the bar."""
    label = TextColumn("{task.description}", markup=False)
    parts = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console, off = Console(stderr=True), not sys.stderr.isatty()
    with Progress(
        *parts, console=console, transient=True, redirect_stdout=False, disable=off
    ) as bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def part_of(advance: Advance, index: int, count: int) -> Advance:
    """`advance` for step `index` of `count` equal steps."""
    return lambda fraction: advance((index + fraction) / count)


def printable(text: object) -> str:
    """`text` with the characters that would steer a terminal spelled out."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _DIRECTION_MARKS else c
        for c in str(text)
    )


class _Lines(logging.Handler):
    """Print each distinct message once, and keep it for `--json`."""

    said: ClassVar[list[str]] = []  # the notes and warnings of the running command

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().partition(_IN_PYTHON)[0]
        if message not in self.said:
            self.said.append(message)
            # What is said of the data is seldom a fault, so it is worded more mildly.
            label = record.levelname.lower() if record.name == log.name else "note"
            print(f"{label}: {printable(message)}", file=sys.stderr)


_LINES = _Lines()


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's warnings plainly, and end a user's mistake with one line and status 1."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash an ASCII locale
            sys.stdout.reconfigure(errors="backslashreplace")
        _LINES.said.clear()
        logging.getLogger("jelm").addHandler(_LINES)
        try:
            with warnings.catch_warnings():
                say: Any = {UserWarning: note}  # in which the estimators describe the data
                warnings.showwarning = lambda text, kind, *_: say.get(kind, log.warning)(str(text))
                command(**arguments)
        except BrokenPipeError:
            raise  # as in `jelm predict ... | head`, which typer ends quietly
        except (ValueError, OSError, MemoryError) as error:
            if isinstance(error, OSError) and error.filename:
                log.error(f"{error.filename}: {error.strerror}")
            else:
                log.error(str(error) or "there is not enough memory")
            raise typer.Exit(1) from None
        finally:
            logging.getLogger("jelm").removeHandler(_LINES)

    return run
