"""The commands and their arguments. Each hands over to the module of its name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jelm import __version__
from jelm.cli.messages import reporting
from jelm.cli.options import (
    Drop,
    File,
    Json,
    Method,
    Number,
    Seed,
    Target,
    Task,
    Text,
    with_reading_flags,
)

if TYPE_CHECKING:
    from jelm.tables import Hints

_METHODS = ", ".join(Method)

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
@with_reading_flags
def fit(
    hints: "Hints",
    file: File,
    target: Target,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")],
    method: Annotated[Method, Option(metavar="NAME", help=f"One of {_METHODS}.")] = Method.DT_ELM,
    task: Task = None,
    drop: Drop = None,
    text: Text = None,
    number: Number = None,
    seed: Seed = 0,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the fit as PNG, SVG or PDF.")
    ] = None,
    json: Json = False,
) -> None:
    """Score a model on held-out rows, then fit it on all rows and save it."""
    from jelm.cli.outputs import check_outputs
    from jelm.cli.training import read_training

    check_outputs(file, out, plot)
    training = read_training(file, hints, target[0], task, drop or [], text or [], number or [])

    from jelm.cli import fit  # after the file is read, so that a mistake is answered quickly

    fit.run(training, method, seed, out, plot, json)


@app.command()
@reporting
@with_reading_flags
def predict(
    hints: "Hints",
    model: Annotated[Path, Argument(metavar="MODEL", help="A model saved by jelm fit.")],
    file: File,
    coverage: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="How often an interval should hold the truth; 0.9 if left out."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Print a prediction for each row as CSV, with intervals or probabilities."""
    from jelm.cli import predict

    predict.run(model, file, hints, coverage, json)


@app.command()
@reporting
@with_reading_flags
def compare(
    hints: "Hints",
    file: File,
    target: Target,
    method: Annotated[
        list[Method] | None, Option(metavar="NAME", help=f"Only these of {_METHODS}.")
    ] = None,
    task: Task = None,
    drop: Drop = None,
    text: Text = None,
    number: Number = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Cross-validate every method, and print its error, size and time."""
    from jelm.cli.training import read_training

    training = read_training(file, hints, target[0], task, drop or [], text or [], number or [])

    from jelm.cli import compare

    compare.run(training, list(dict.fromkeys(method or Method)), seed, json)


@app.command()
@reporting
def check_device(
    method: Annotated[
        list[Method] | None, Option(metavar="NAME", help=f"Only these of {_METHODS}.")
    ] = None,
    rows: Annotated[
        int, Option(min=50, max=1_000_000, metavar="N", help="Rows of the synthetic table.")
    ] = 1000,
    json: Json = False,
) -> None:
    """Fit every method on your accelerator and on the CPU, and print agreement and speed."""
    from jelm.cli import check_device

    check_device.run(list(dict.fromkeys(method or Method)), rows, json)
