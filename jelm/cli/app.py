"""The commands and their arguments. Each hands over to the module of its name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from jelm import __version__
from jelm.cli.destinations import check_model_path, check_plot_path
from jelm.cli.options import (
    ColumnRoles,
    File,
    Json,
    Keep,
    MethodName,
    Methods,
    ModelFile,
    Plot,
    Seed,
    Threshold,
    Weight,
    constraint,
    hints_from_flags,
    only,
    roles_from_flags,
    single,
    with_flags,
)
from jelm.cli.terminal import reporting

if TYPE_CHECKING:
    from jelm.tables import Hints

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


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


@app.command()
@reporting
def demo(seed: Seed = 0, json: Json = False) -> None:
    """Fit Ensemble DT-ELM on the Wisconsin breast cancer data."""
    from jelm.cli import demo

    demo.run(seed, json)


@app.command()
@reporting
@with_flags(roles=roles_from_flags, hints=hints_from_flags)
def fit(
    file: File,
    roles: ColumnRoles,
    hints: "Hints",
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")],
    method: Annotated[
        MethodName, Option(metavar="NAME", help=f"One of {', '.join(MethodName)}.")
    ] = MethodName.RULE_ELM,
    increasing: Annotated[list[str] | None, constraint("rise")] = None,
    decreasing: Annotated[list[str] | None, constraint("fall")] = None,
    seed: Seed = 0,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a model on held-out rows, then fit it on all rows and save it."""
    from jelm.cli.training import constrained, read_training

    check_model_path(out, file)
    check_plot_path(plot, file, out)
    if (increasing or decreasing or roles.loss) and method is not MethodName.RULE_ELM:
        raise ValueError("--increasing, --decreasing and --loss need --method rule-elm")
    training = read_training(file, hints, roles)
    if increasing or decreasing:
        training = constrained(training, file, increasing or [], decreasing or [])

    from jelm.cli import fit  # after the reading, so that a mistake is answered quickly

    fit.run(training, method, seed, out, plot, json)


@app.command()
@reporting
@with_flags(hints=hints_from_flags)
def predict(
    model: ModelFile,
    file: File,
    hints: "Hints",
    keep: Keep = None,
    coverage: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="How often an interval should hold the truth; 0.9 if left out."
        ),
    ] = None,
    threshold: Threshold = None,
    reasons: Annotated[
        int,
        Option(min=0, max=100, metavar="N", help="Add the N columns that moved each row most."),
    ] = 0,
    output: Annotated[
        str | None, Option(metavar="CLASS", help="Give only reasons that speak for this class.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a prediction for each row as CSV, with intervals or probabilities."""
    from jelm.cli import predict

    predict.run(model, file, hints, keep or [], coverage, only(threshold), reasons, output, json)


@app.command()
@reporting
@with_flags(hints=hints_from_flags)
def score(
    model: ModelFile,
    file: File,
    hints: "Hints",
    target: Annotated[
        list[str] | None,
        single("COL", "The column of true values, if not named as in training.", "Columns"),
    ] = None,
    weight: Weight = None,
    threshold: Threshold = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score a saved model on a file that holds the true values."""
    check_plot_path(plot, file, model)

    from jelm.cli import score

    score.run(model, file, hints, only(target), only(weight), only(threshold), plot, json)


@app.command()
@reporting
@with_flags(hints=hints_from_flags)
def explain(
    model: ModelFile,
    hints: "Hints",
    rules: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many rules to list, or to simplify to; 20 for that."),
    ] = None,
    simplify: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fit a short model that follows this one on these rows."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to save the short model.")
    ] = None,
    plot: Plot = None,
    output: Annotated[str | None, Option(metavar="CLASS", help="Whose curves to show.")] = None,
    json: Json = False,
) -> None:
    """Show what each column does in a Rule ELM, list its rules, or cut it to a scorecard."""
    if out is not None:
        if simplify is None:
            raise ValueError("--out saves a simplified model, so it needs --simplify FILE")
        if out.exists() and out.samefile(model):
            raise ValueError(f"--out {out} would replace the full model: name another file")
        check_model_path(out, simplify)
        check_plot_path(plot, simplify, out)
    check_plot_path(plot, simplify or model, model)

    from jelm.cli import explain

    explain.run(model, rules, simplify, hints, out, plot, output, json)


@app.command()
@reporting
def export(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write: model.sql or model.onnx.")],
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that the SQL reads; input if left out.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="sqlite, duckdb or postgres; sqlite if left out.")
    ] = None,
    keep: Keep = None,
    threshold: Threshold = None,
) -> None:
    """Write a model as SQL or ONNX, to run where jelm is not installed."""
    from jelm.cli import export

    export.run(model, out, table, dialect, keep or [], only(threshold))


@app.command()
@reporting
@with_flags(roles=roles_from_flags, hints=hints_from_flags)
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

    from jelm.cli import compare

    compare.run(training, list(dict.fromkeys(methods or able)), seed, json)


@app.command()
@reporting
def check_device(
    methods: Methods = None,
    rows: Annotated[
        int, Option(min=50, max=1_000_000, metavar="N", help="Rows of the synthetic table.")
    ] = 1000,
    json: Json = False,
) -> None:
    """Fit every method on your accelerator and on the CPU, and print agreement and speed."""
    from jelm.cli import check_device

    check_device.run(list(dict.fromkeys(methods or MethodName)), rows, json)
