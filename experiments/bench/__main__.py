"""`python -m experiments.bench`: run the parts one at a time, saving each as it ends."""

import importlib
import json
from typing import Annotated

import typer

from experiments import command, environment
from experiments.bench.measure import Figures, isolated
from experiments.runner import console
from experiments.store import COMMITTED, write_text

PARTS = (
    "speed",
    "peers",
    "breakdown",
    "functional",
    "first_fit",
    "scaling",
    "million",
    "reading",
    "calibration",
)


def main(
    parts: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(PARTS),
    publish: Annotated[
        bool, typer.Option("--publish", help="Replace the committed results.")
    ] = False,
) -> None:
    """Measure jelm beside its peers. Nothing else should be running."""
    folder = (COMMITTED if publish else command.workspace(command.WORKSPACE)).folder / "bench"
    for part in command.choose("--parts", parts, PARTS):
        console.print(f"Running {part}.")
        module = importlib.import_module(f"experiments.bench.{part}")
        figures: Figures = isolated(module.run)
        rounded = {name: float(f"{value:.4g}") for name, value in figures.items()}
        record = {"environment": environment.describe(), "figures": rounded}
        write_text(folder / f"{part}.json", json.dumps(record, indent=2) + "\n")
        for name, value in rounded.items():
            print(f"  {name:48}{value:10g}", flush=True)
    console.print(f"The figures are in {folder}")


if __name__ == "__main__":
    command.launch(main)
