"""The arguments and flags that several commands share."""

import enum
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from jelm.tables import Hints


class Method(enum.StrEnum):
    DT_ELM = "dt-elm"
    ELM = "elm"
    OP_ELM = "op-elm"
    LOO_IELM = "loo-ielm"
    POOL_ELM = "pool-elm"


class TaskName(enum.StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


def _only_one(names: list[str]) -> list[str]:
    if len(names) > 1:
        raise BadParameter("name one target; the Python estimators take several")
    return names


def _columns(help: str) -> Any:
    return Option(metavar="COL", help=f"{help} Repeat it for more.", rich_help_panel="Columns")


def _reading(*names: str, help: str, metavar: str | None = None, **limits: Any) -> Any:
    return Option(
        *names,
        help=help,
        metavar=metavar,
        show_default=False,
        rich_help_panel="Reading the file (rarely needed)",
        **limits,
    )


File = Annotated[
    Path, Argument(metavar="FILE", help="CSV, TSV, space-separated text, Excel, Parquet or ARFF.")
]
Target = Annotated[
    list[str], Option(metavar="COL", help="The column to predict.", callback=_only_one)
]
Task = Annotated[
    TaskName | None,
    Option(metavar="NAME", help="regression or classification; inferred if left out."),
]
Drop = Annotated[list[str] | None, _columns("Leave a column out.")]
Text = Annotated[list[str] | None, _columns("Read a column as categories.")]
Number = Annotated[list[str] | None, _columns("Read a column as numbers.")]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="Draws the neurons and the splits.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _hints(
    sheet: Annotated[
        str | None, _reading(metavar="NAME", help="A workbook's sheet, by name or number.")
    ] = None,
    delimiter: Annotated[
        str | None, _reading(metavar="MARK", help="What separates cells: a mark, tab or space.")
    ] = None,
    decimal: Annotated[
        str | None, _reading(metavar="MARK", help="The decimal mark: a point or a comma.")
    ] = None,
    day_first: Annotated[
        bool | None, _reading("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    missing: Annotated[
        list[str] | None, _reading(metavar="WORD", help="A word or number that means no value.")
    ] = None,
    header_row: Annotated[
        int | None, _reading(metavar="N", min=0, help="The row of names; 0 if there is none.")
    ] = None,
    skip_row: Annotated[
        list[int] | None, _reading(metavar="N", min=1, help="A row of the file to leave out.")
    ] = None,
    encoding: Annotated[
        str | None, _reading(metavar="NAME", help="The text encoding, such as cp1251.")
    ] = None,
) -> "Hints":
    from jelm.tables import Hints

    return Hints(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter and _DELIMITER_NAMES.get(delimiter, delimiter),
        header_row=header_row,
        skip_rows=frozenset(skip_row or ()),
        decimal=decimal,
        day_first=day_first,
        missing=tuple(missing or ()),
    )


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, `hints`, by the flags that make it."""
    flags = inspect.signature(_hints).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        command(_hints(**{name: arguments.pop(name) for name in flags}), **arguments)

    parameters = [*own, *flags.values()]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
