"""Each command's arguments as a dataclass, whose docstring is its help, and the checks of them."""

import enum
import importlib.util
import os
import tempfile
from dataclasses import MISSING, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jelm.atomic import is_stream
from jelm.evaluation import POWERS, TaskName

if TYPE_CHECKING:
    from jelm.tables import Hints

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".arff")
_EXPORT_LIBRARIES = {".sql": "sqlglot", ".onnx": "onnx"}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FORMATS = "CSV, TSV, space-separated text, Excel, Parquet or ARFF."
_RARE_HELP = 'In a column of over 20 labels, those with fewer rows count as "other".'
_THRESHOLD_HELP = "Of two classes, predict LABEL from this probability up, as in yes=0.2."
_ORDER_HELP = "(rule-elm). For text, add its labels in order: size=S,M,L."


class MethodName(enum.StrEnum):
    DT_ELM = "dt-elm"
    ELM = "elm"
    OP_ELM = "op-elm"
    LOO_IELM = "loo-ielm"
    POOL_ELM = "pool-elm"
    RULE_ELM = "rule-elm"


LossName = enum.StrEnum("LossName", "SQUARED_ERROR POISSON TWEEDIE GAMMA HUBER QUANTILE")


def flag(metavar: str | None, help: str, *names: str, default: Any = None, **settings: Any) -> Any:
    """A field that is also a flag."""
    option = Option(*names, metavar=metavar, help=help, **settings)
    return field(default=default, metadata={"option": option})


def _columns(help: str) -> Any:
    return _column(f"{help} Repeat it for more.")


File = Annotated[Path, Argument(metavar="FILE", help=_FORMATS)]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model saved by jelm fit.")]
_METHODS = ", ".join(MethodName)
_column = partial(flag, "COL", rich_help_panel="Columns")
_reading = partial(flag, show_default=False, rich_help_panel="Reading the file (rarely needed)")
_methods = partial(flag, "NAME", f"Only these of {_METHODS}.", "--method")
_weight = partial(_column, "How much each row counts. Not an input.")
_threshold = partial(flag, "LABEL=P", _THRESHOLD_HELP)
_keep = partial(flag, "COL", "Copy a column, such as a key, to the output. Repeatable.")
_plot = partial(flag, "FILE", "Draw the result as PNG, SVG or PDF.")
_seed = partial(flag, "N", "Draws the neurons and the splits.", default=0, min=0, max=2**32 - 1)
_json = partial(flag, None, "Print one JSON object, for scripts.", "--json", default=False)


@dataclass
class ColumnRoles:
    """What the user says of a training file's columns, in their own spelling of the names.

    `task` and `loss` follow from the other flags; the squared error is None.
    """

    target: str = flag("COL", "The column to predict.", default=MISSING)
    task: TaskName | None = flag("NAME", "regression or classification; inferred if left out.")
    drop: list[str] | None = _columns("Leave a column out.")
    text: list[str] | None = _columns("Read a column as categories.")
    number: list[str] | None = _columns("Read a column as numbers.")
    group: str | None = _column("Hold out whole groups, such as patients. Not an input.")
    time: str | None = _column("Forecast along dates or numbers, and hold out the latest rows.")
    weight: str | None = _weight()
    min_frequency: int = flag("N", _RARE_HELP, default=5, min=1, rich_help_panel="Columns")
    loss: LossName | None = flag("NAME", f"One of {', '.join(LossName)} (rule-elm).")
    quantile: float | None = flag("Q", "Predict this quantile, such as 0.9 (rule-elm).")
    exposure: str | None = _column("Multiplies the target's rate, as years do. Not an input.")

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


@dataclass(kw_only=True)
class _ReadsFile:
    sheet: str | None = _reading("NAME", "A workbook's sheet, by name or number.")
    delimiter: str | None = _reading("MARK", "What separates cells: a mark, tab or space.")
    decimal: str | None = _reading("MARK", "The decimal mark: a point or a comma.")
    day_first: bool | None = _reading(None, "How to read 01/02/2024.", "--day-first/--month-first")
    year_first: bool = _reading(None, "Read 23-01-05 as 5 Jan 2023.", "--year-first", default=False)
    missing: list[str] | None = _reading("WORD", "A word or number that means no value.")
    header_row: int | None = _reading("N", "The row of names; 0 if there is none.", min=0)
    skip_row: list[int] | None = _reading("N", "A row of the file to leave out.", min=1)
    encoding: str | None = _reading("NAME", "The text encoding, such as cp1251.")

    @property
    def hints(self) -> "Hints":
        from jelm.tables import Hints

        delimiter = self.delimiter and _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
        layout = self.sheet, self.encoding, delimiter, self.header_row, set(self.skip_row or ())
        return Hints(*layout, self.decimal, self.day_first, self.missing or (), self.year_first)


@dataclass(kw_only=True)
class Demo:
    """Fit Ensemble DT-ELM on the Wisconsin breast cancer data."""

    seed: int = _seed()
    json: bool = _json()


@dataclass(kw_only=True)
class Fit(_ReadsFile, ColumnRoles):
    """Score a model on held-out rows, then fit it on all rows and save it."""

    file: File
    out: Path = flag("FILE", "Where to save the model.", default=MISSING)
    method: MethodName = flag("NAME", f"One of {_METHODS}.", default=MethodName.RULE_ELM)
    increasing: list[str] | None = _columns(f"The prediction may only rise with it {_ORDER_HELP}")
    decreasing: list[str] | None = _columns(f"The prediction may only fall with it {_ORDER_HELP}")
    seed: int = _seed()
    plot: Path | None = _plot()
    json: bool = _json()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_model_path(self.out, self.file)
        _check_plot_path(self.plot, self.file, self.out)
        if (self.increasing or self.decreasing or self.loss) and self.method != "rule-elm":
            raise ValueError("--increasing, --decreasing and --loss need --method rule-elm")


@dataclass(kw_only=True)
class Predict(_ReadsFile):
    """Print a prediction for each row as CSV, with intervals or probabilities."""

    model: ModelFile
    file: File
    keep: list[str] | None = _keep()
    coverage: float | None = flag("SHARE", "How often an interval holds the truth; 0.9 by default.")
    threshold: str | None = _threshold()
    reasons: int = flag("N", "Add the N columns that moved a row most.", default=0, min=0, max=100)
    output: str | None = flag("CLASS", "Give only reasons that speak for this class.")
    json: bool = _json()

    def __post_init__(self) -> None:
        if (share := self.coverage) is not None and not 0 < share < 1:
            raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9, not {share:g}")


@dataclass(kw_only=True)
class Score(_ReadsFile):
    """Score a saved model on a file that holds the true values."""

    model: ModelFile
    file: File
    target: str | None = _column("The column of true values, if not named as in training.")
    weight: str | None = _weight()
    threshold: str | None = _threshold()
    plot: Path | None = _plot()
    json: bool = _json()

    def __post_init__(self) -> None:
        _check_plot_path(self.plot, self.file, self.model)


@dataclass(kw_only=True)
class Explain(_ReadsFile):
    """Show what each column does in a Rule ELM, list its rules, or cut it to a scorecard."""

    model: ModelFile
    rules: int | None = flag("N", "How many rules to list, or to simplify to; 20 for that.", min=1)
    simplify: Path | None = flag("FILE", "Fit a short model that follows this one on these rows.")
    out: Path | None = flag("FILE", "Where to save the short model.")
    plot: Path | None = _plot()
    output: str | None = flag("CLASS", "Whose curves to show.")
    json: bool = _json()

    def __post_init__(self) -> None:
        if (out := self.out) is not None:
            if self.simplify is None:
                raise ValueError("--out saves a simplified model, so it needs --simplify FILE")
            if out.exists() and out.samefile(self.model):
                raise ValueError(f"--out {out} would replace the full model: name another file")
            check_model_path(out, self.simplify)
            _check_plot_path(self.plot, self.simplify, out)
        _check_plot_path(self.plot, self.simplify or self.model, self.model)


@dataclass(kw_only=True)
class Export:
    """Write a model as SQL or ONNX, to run where jelm is not installed."""

    model: ModelFile
    out: Path = flag("FILE", "Where to write: model.sql or model.onnx.", default=MISSING)
    table: str | None = flag("NAME", "The table that the SQL reads; input if left out.")
    dialect: str | None = flag("NAME", "sqlite, duckdb or postgres; sqlite if left out.")
    keep: list[str] | None = _keep()
    threshold: str | None = _threshold()

    def __post_init__(self) -> None:
        out, table, suffix = self.out, self.table, self.out.suffix.lower()
        if suffix not in _EXPORT_LIBRARIES:
            raise ValueError(f"--out {out} must end in .sql or .onnx")
        if suffix != ".sql" and (self.keep or (table, self.dialect) != (None, None)):
            raise ValueError(f"--table, --dialect and --keep are for SQL, and {out} is ONNX")
        if table is not None and not all(table.split(".")):
            raise ValueError(f"--table is a name such as sales or shop.sales, not {table!r}")
        if importlib.util.find_spec(library := _EXPORT_LIBRARIES[suffix]) is None:
            advice = f"from jelm's export extra: pip install {library}"
            raise ValueError(f"writing {suffix} needs {library}, {advice}")
        if out.exists() and out.samefile(self.model):
            raise ValueError(f"--out {out} would replace the model that is being read")


@dataclass(kw_only=True)
class Compare(_ReadsFile, ColumnRoles):
    """Cross-validate every method, and print its error, size and time."""

    file: File
    methods: list[MethodName] = _methods()
    seed: int = _seed()
    json: bool = _json()

    def __post_init__(self) -> None:
        super().__post_init__()
        able = [MethodName.RULE_ELM] if self.loss else list(MethodName)
        self.methods = list(dict.fromkeys(self.methods or able))
        if not set(self.methods) <= set(able):
            raise ValueError("--loss needs --method rule-elm")


@dataclass(kw_only=True)
class CheckDevice:
    """Fit every method on your accelerator and on the CPU, and print agreement and speed."""

    methods: list[MethodName] | None = _methods()
    rows: int = flag("N", "Rows of the synthetic table.", default=1000, min=50, max=1_000_000)
    json: bool = _json()


def check_model_path(out: Path, table: Path) -> None:
    _check_writable("--out", out, table)
    if out.suffix.lower() in _TABLE_SUFFIXES and out.exists():
        advice = "name a file like model.jelm"
        raise ValueError(f"--out {out} would replace a table with a model: {advice}")


def _check_plot_path(plot: Path | None, table: Path, model: Path) -> None:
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
