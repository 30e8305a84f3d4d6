"""The flags that several commands share, and the checks of the files that flags name."""

import enum
import functools
import importlib.util
import inspect
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jelm.atomic import is_stream
from jelm.evaluation import POWERS, TaskName

if TYPE_CHECKING:
    from jelm.tables import Hints

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".arff")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_RARE_HELP = 'In a column of over 20 labels, those with fewer rows count as "other".'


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


def flag(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, **settings)


def column(help: str) -> Any:
    return flag("COL", help, rich_help_panel="Columns")


def columns(help: str) -> Any:
    return column(f"{help} Repeat it for more.")


Weight = Annotated[str | None, column("How much each row counts. Not an input.")]


@dataclass
class ColumnRoles:
    """What the user says of a training file's columns, in their own spelling of the names.

    Each field is a flag. `task` and `loss` follow from the others; the squared error is None.
    """

    target: Annotated[str, flag("COL", "The column to predict.")]
    task: Annotated[
        TaskName | None, flag("NAME", "regression or classification; inferred if left out.")
    ] = None
    drop: Annotated[list[str] | None, columns("Leave a column out.")] = None
    text: Annotated[list[str] | None, columns("Read a column as categories.")] = None
    number: Annotated[list[str] | None, columns("Read a column as numbers.")] = None
    group: Annotated[
        str | None, column("Hold out whole groups, such as patients. Not an input.")
    ] = None
    time: Annotated[
        str | None, column("Forecast along dates or numbers, and hold out the latest rows.")
    ] = None
    weight: Weight = None
    min_frequency: Annotated[int, flag("N", _RARE_HELP, min=1, rich_help_panel="Columns")] = 5
    loss: Annotated[LossName | None, flag("NAME", f"One of {', '.join(LossName)} (rule-elm).")] = (
        None
    )
    quantile: Annotated[
        float | None, flag("Q", "Predict this quantile, such as 0.9 (rule-elm).")
    ] = None
    exposure: Annotated[
        str | None, column("What the target grows in proportion to, such as years. Not an input.")
    ] = None

    def __post_init__(self) -> None:
        quantile, has_exposure = self.quantile, self.exposure is not None
        implied = None if quantile is None else LossName.QUANTILE
        loss = self.loss or (LossName.POISSON if has_exposure else implied)
        if quantile is not None and (loss is not LossName.QUANTILE or not 0 < quantile < 1):
            raise ValueError("--quantile is a share between 0 and 1, and goes with --loss quantile")
        if has_exposure and loss not in POWERS:
            raise ValueError(f"--exposure goes with --loss poisson, tweedie or gamma, not {loss}")
        if loss and self.task is TaskName.CLASSIFICATION:
            raise ValueError("--loss, --quantile and --exposure are for regression")
        self.task = TaskName.REGRESSION if loss else self.task
        self.loss = None if loss is LossName.SQUARED_ERROR else loss


_reading = functools.partial(
    flag, show_default=False, rich_help_panel="Reading the file (rarely needed)"
)


def _hints(
    sheet: Annotated[str | None, _reading("NAME", "A workbook's sheet, by name or number.")] = None,
    delimiter: Annotated[
        str | None, _reading("MARK", "What separates cells: a mark, tab or space.")
    ] = None,
    decimal: Annotated[
        str | None, _reading("MARK", "The decimal mark: a point or a comma.")
    ] = None,
    day_first: Annotated[
        bool | None, _reading(None, "How to read 01/02/2024.", "--day-first/--month-first")
    ] = None,
    year_first: Annotated[
        bool, _reading(None, "Read 23-01-05 as 5 January 2023.", "--year-first")
    ] = False,
    missing: Annotated[
        list[str] | None, _reading("WORD", "A word or number that means no value.")
    ] = None,
    header_row: Annotated[
        int | None, _reading("N", "The row of names; 0 if there is none.", min=0)
    ] = None,
    skip_row: Annotated[
        list[int] | None, _reading("N", "A row of the file to leave out.", min=1)
    ] = None,
    encoding: Annotated[str | None, _reading("NAME", "The text encoding, such as cp1251.")] = None,
) -> "Hints":
    from jelm.tables import Hints

    delimiter = delimiter and _DELIMITER_NAMES.get(delimiter, delimiter)
    skipped, gaps = frozenset(skip_row or ()), tuple(missing or ())
    return Hints(
        sheet, encoding, delimiter, header_row, skipped, decimal, day_first, gaps, year_first
    )


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameters `roles` and `hints` by the flags that they are made from."""
    makers: dict[str, Callable[..., object]] = {"roles": ColumnRoles, "hints": _hints}
    own = inspect.signature(command).parameters
    flags = {name: inspect.signature(makers[name]).parameters for name in own if name in makers}

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        for name in flags:
            arguments[name] = makers[name](**{each: arguments.pop(each) for each in flags[name]})
        command(**arguments)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (flags[name].values() if name in flags else [own[name]])
    ]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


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
    if plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(_PLOT_SUFFIXES)}")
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
