"""Reports on stdout, and progress on stderr. Nothing is ever read as markup."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from jelm.cli.messages import printable, said

Advance = Callable[[float], None]

_PIPE_WIDTH = 400  # a file or a pipe has no edge to wrap at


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
    print(json.dumps(_finite({**report, "warnings": said()}), allow_nan=False))


def _finite(value: Any) -> Any:
    """`value` with null in place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(description: str) -> Iterator[Advance]:
    """Yield a function that takes the fraction done. Only a terminal shows the bar."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    with bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def part_of(advance: Advance, index: int, count: int) -> Advance:
    """`advance` for step `index` of `count` equal steps."""
    return lambda fraction: advance((index + fraction) / count)
