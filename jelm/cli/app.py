"""The commands and their arguments. Each checks its flags, and only then imports its work."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from jelm import __version__
from jelm.cli import options
from jelm.cli.options import ColumnRoles, MethodName, Weight, column, columns, flag
from jelm.cli.terminal import reporting

if TYPE_CHECKING:
    from jelm.tables import Hints

_METHODS = ", ".join(MethodName)
_CONSTRAINT = (
    "The prediction may only {} with this column (rule-elm). "
    "For text, add its labels in order: size=S,M,L."
)

File = Annotated[
    Path, Argument(metavar="FILE", help="CSV, TSV, space-separated text, Excel, Parquet or ARFF.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model saved by jelm fit.")]
Methods = Annotated[list[MethodName] | None, flag("NAME", f"Only these of {_METHODS}.", "--method")]
Threshold = Annotated[
    str | None,
    flag("LABEL=P", "Of two classes, predict LABEL from this probability up, as in yes=0.2."),
]
Keep = Annotated[
    list[str] | None, flag("COL", "Copy a column, such as a key, to the output. Repeatable.")
]
Plot = Annotated[Path | None, flag("FILE", "Draw the result as PNG, SVG or PDF.")]
Seed = Annotated[int, flag("N", "Draws the neurons and the splits.", min=0, max=2**32 - 1)]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second column or threshold where one is taken, since the first would be lost."""
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[-1]
        for each in given:
            if each.metavar in ("COL", "LABEL=P") and not each.multiple and given.count(each) > 1:
                raise typer.BadParameter("give it only once", ctx, each)
        return super().parse_args(ctx, args)


def _command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(cls=_Command)(reporting(options.with_flags(function)))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jelm {__version__}")
        raise typer.Exit


@app.callback()
def jelm(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Extreme Learning Machines that choose their own size."""


@_command
def demo(seed: Seed = 0, json: Json = False) -> None:
    """Fit Ensemble DT-ELM on the Wisconsin breast cancer data."""
    from jelm.cli.checks import demo

    demo(seed, json)


@_command
def fit(
    file: File,
    roles: ColumnRoles,
    hints: "Hints",
    out: Annotated[Path, flag("FILE", "Where to save the model.")],
    method: Annotated[MethodName, flag("NAME", f"One of {_METHODS}.")] = MethodName.RULE_ELM,
    increasing: Annotated[list[str] | None, columns(_CONSTRAINT.format("rise"))] = None,
    decreasing: Annotated[list[str] | None, columns(_CONSTRAINT.format("fall"))] = None,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a model on held-out rows, then fit it on all rows and save it."""
    from jelm.cli.training import constrained, read_training

    options.check_model_path(out, file)
    options.check_plot_path(plot, file, out)
    if (increasing or decreasing or roles.loss) and method is not MethodName.RULE_ELM:
        raise ValueError("--increasing, --decreasing and --loss need --method rule-elm")
    training = read_training(file, hints, roles)
    if increasing or decreasing:
        training = constrained(training, file, increasing or [], decreasing or [])
    from jelm.cli.fit import fit  # after the reading, so that a mistake is answered quickly

    fit(training, method, seed, out, plot, json)


@_command
def predict(
    model: ModelFile,
    file: File,
    hints: "Hints",
    keep: Keep = None,
    coverage: Annotated[
        float | None, flag("SHARE", "How often an interval should hold the truth; 0.9 if left out.")
    ] = None,
    threshold: Threshold = None,
    reasons: Annotated[
        int, flag("N", "Add the N columns that moved each row most.", min=0, max=100)
    ] = 0,
    output: Annotated[
        str | None, flag("CLASS", "Give only reasons that speak for this class.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a prediction for each row as CSV, with intervals or probabilities."""
    from jelm.cli.predict import predict

    predict(model, file, hints, keep or [], coverage, threshold, reasons, output, json)


@_command
def score(
    model: ModelFile,
    file: File,
    hints: "Hints",
    target: Annotated[
        str | None, column("The column of true values, if not named as in training.")
    ] = None,
    weight: Weight = None,
    threshold: Threshold = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a saved model on a file that holds the true values."""
    options.check_plot_path(plot, file, model)
    from jelm.cli.predict import score

    score(model, file, hints, target, weight, threshold, plot, json)


@_command
def explain(
    model: ModelFile,
    hints: "Hints",
    rules: Annotated[
        int | None, flag("N", "How many rules to list, or to simplify to; 20 for that.", min=1)
    ] = None,
    simplify: Annotated[
        Path | None, flag("FILE", "Fit a short model that follows this one on these rows.")
    ] = None,
    out: Annotated[Path | None, flag("FILE", "Where to save the short model.")] = None,
    plot: Plot = None,
    output: Annotated[str | None, flag("CLASS", "Whose curves to show.")] = None,
    json: Json = False,
) -> None:
    """Show what each column does in a Rule ELM, list its rules, or cut it to a scorecard."""
    if out is not None:
        if simplify is None:
            raise ValueError("--out saves a simplified model, so it needs --simplify FILE")
        if out.exists() and out.samefile(model):
            raise ValueError(f"--out {out} would replace the full model: name another file")
        options.check_model_path(out, simplify)
        options.check_plot_path(plot, simplify, out)
    options.check_plot_path(plot, simplify or model, model)
    from jelm.cli.explain import explain

    explain(model, rules, simplify, hints, out, plot, output, json)


@_command
def export(
    model: ModelFile,
    out: Annotated[Path, flag("FILE", "Where to write: model.sql or model.onnx.")],
    table: Annotated[
        str | None, flag("NAME", "The table that the SQL reads; input if left out.")
    ] = None,
    dialect: Annotated[
        str | None, flag("NAME", "sqlite, duckdb or postgres; sqlite if left out.")
    ] = None,
    keep: Keep = None,
    threshold: Threshold = None,
) -> None:
    """Write a model as SQL or ONNX, to run where jelm is not installed."""
    from jelm.cli.saved import export

    export(model, out, table, dialect, keep or [], threshold)


@_command
def compare(
    file: File,
    roles: ColumnRoles,
    hints: "Hints",
    methods: Methods = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Cross-validate every method, and print its error, size and time."""
    from jelm.cli.training import read_training

    able = [MethodName.RULE_ELM] if roles.loss else list(MethodName)
    if not set(methods or able) <= set(able):
        raise ValueError("--loss needs --method rule-elm")
    training = read_training(file, hints, roles)
    from jelm.cli.fit import compare

    compare(training, list(dict.fromkeys(methods or able)), seed, json)


@_command
def check_device(
    methods: Methods = None,
    rows: Annotated[int, flag("N", "Rows of the synthetic table.", min=50, max=1_000_000)] = 1000,
    json: Json = False,
) -> None:
    """Fit every method on your accelerator and on the CPU, and print agreement and speed."""
    from jelm.cli.checks import check_device

    check_device(list(dict.fromkeys(methods or MethodName)), rows, json)
