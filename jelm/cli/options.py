"""The arguments and flags that several commands share."""

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from jelm.evaluation import TaskName

if TYPE_CHECKING:
    from jelm.tables import Hints

Command = Callable[..., None]


class MethodName(enum.StrEnum):
    DT_ELM = "dt-elm"
    ELM = "elm"
    OP_ELM = "op-elm"
    LOO_IELM = "loo-ielm"
    POOL_ELM = "pool-elm"
    RULE_ELM = "rule-elm"


class LossName(enum.StrEnum):
    SQUARED_ERROR = "squared_error"
    POISSON = "poisson"
    TWEEDIE = "tweedie"
    GAMMA = "gamma"
    HUBER = "huber"
    QUANTILE = "quantile"


@dataclass(frozen=True)
class ColumnRoles:
    """What the user says of a training file's columns, in their own spelling of the names."""

    target: str
    task: TaskName | None = None
    drop: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    min_frequency: int = 5
    exposure: str | None = None
    loss: LossName | None = None  # None for the squared error
    quantile: float | None = None


def only(values: list[str] | None) -> str | None:
    """The value of a flag made by `single`."""
    return values[0] if values else None


def single(metavar: str, help: str, panel: str | None = None) -> Any:
    """A flag that is refused if repeated, since all but its last value would be lost."""

    def check(values: list[str] | None) -> list[str]:
        if values and len(values) > 1:
            raise BadParameter("give it only once")
        return values or []  # older typers fail on None

    return Option(metavar=metavar, help=help, callback=check, rich_help_panel=panel)


def constraint(way: str) -> Any:
    return _columns(
        f"The prediction may only {way} with this column (rule-elm). "
        "For text, add its labels in order: size=S,M,L."
    )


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
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model saved by jelm fit.")]
Methods = Annotated[
    list[MethodName] | None,
    Option("--method", metavar="NAME", help=f"Only these of {', '.join(MethodName)}."),
]
Weight = Annotated[
    list[str] | None, single("COL", "How much each row counts. Not an input.", "Columns")
]
Threshold = Annotated[
    list[str] | None,
    single("LABEL=P", "Of two classes, predict LABEL from this probability up, as in yes=0.2."),
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Copy a column, such as a key, to the output. Repeatable."),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the result as PNG, SVG or PDF.")]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="Draws the neurons and the splits.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def roles_from_flags(
    target: Annotated[list[str], single("COL", "The column to predict.")],
    task: Annotated[
        TaskName | None,
        Option(metavar="NAME", help="regression or classification; inferred if left out."),
    ] = None,
    drop: Annotated[list[str] | None, _columns("Leave a column out.")] = None,
    text: Annotated[list[str] | None, _columns("Read a column as categories.")] = None,
    number: Annotated[list[str] | None, _columns("Read a column as numbers.")] = None,
    group: Annotated[
        list[str] | None,
        single("COL", "Hold out whole groups, such as patients. Not an input.", "Columns"),
    ] = None,
    time: Annotated[
        list[str] | None,
        single("COL", "Forecast along dates or numbers, and hold out the latest rows.", "Columns"),
    ] = None,
    weight: Weight = None,
    min_frequency: Annotated[
        int,
        Option(
            min=1,
            metavar="N",
            help='In a column of over 20 labels, those with fewer rows count as "other".',
            rich_help_panel="Columns",
        ),
    ] = ColumnRoles.min_frequency,
    loss: Annotated[
        LossName | None, Option(metavar="NAME", help=f"One of {', '.join(LossName)} (rule-elm).")
    ] = None,
    quantile: Annotated[
        float | None, Option(metavar="Q", help="Predict this quantile, such as 0.9 (rule-elm).")
    ] = None,
    exposure: Annotated[
        list[str] | None,
        single(
            "COL", "What the target grows in proportion to, such as years. Not an input.", "Columns"
        ),
    ] = None,
) -> ColumnRoles:
    loss = loss or (
        LossName.POISSON if exposure else None if quantile is None else LossName.QUANTILE
    )
    if quantile is not None and (loss is not LossName.QUANTILE or not 0 < quantile < 1):
        raise ValueError("--quantile is a share between 0 and 1, and goes with --loss quantile")
    if exposure and loss not in (LossName.POISSON, LossName.TWEEDIE, LossName.GAMMA):
        raise ValueError(f"--exposure goes with --loss poisson, tweedie or gamma, not {loss}")
    if loss and task is TaskName.CLASSIFICATION:
        raise ValueError("--loss, --quantile and --exposure are for regression")
    task, loss = TaskName.REGRESSION if loss else task, None if loss == "squared_error" else loss
    lists, singles = (drop or (), text or (), number or ()), (only(group), only(time), only(weight))
    return ColumnRoles(
        target[0], task, *lists, *singles, min_frequency, only(exposure), loss, quantile
    )


def hints_from_flags(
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
    year_first: Annotated[
        bool, _reading("--year-first", help="Read 23-01-05 as 5 January 2023.")
    ] = False,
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
        year_first=year_first,
        missing=tuple(missing or ()),
    )


def with_flags(**makers: Callable[..., object]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command by the flags of the function that makes it."""
    flags = {name: inspect.signature(make).parameters for name, make in makers.items()}

    def expand(command: Command) -> Command:
        @functools.wraps(command)
        def expanded(**arguments: Any) -> None:
            for name, make in makers.items():
                arguments[name] = make(**{flag: arguments.pop(flag) for flag in flags[name]})
            command(**arguments)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (flags[name].values() if name in flags else [own])
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {each.name: each.annotation for each in parameters}
        return expanded

    return expand
