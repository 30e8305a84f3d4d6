"""`python -m experiments.bench`: run the parts one at a time, saving each as it ends."""

import importlib
from typing import Annotated

import typer

from experiments import command, environment
from experiments.bench.measure import Figures, isolated
from experiments.command import WORKSPACE, Out
from experiments.reports import benchmarks
from experiments.runner import console
from experiments.store import COMMITTED, write_text


def main(
    parts: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(benchmarks.PARTS),
    publish: Annotated[
        bool, typer.Option("--publish", help="Also replace the committed results.")
    ] = False,
    out: Out = WORKSPACE,
) -> None:
    """Measure jelm beside its peers. Nothing else should be running."""
    store = command.workspace(out)
    for part in command.choose("--parts", parts, benchmarks.PARTS):
        console.print(f"Running {part}.")
        module = importlib.import_module(f"experiments.bench.{part}")
        figures: Figures = isolated(module.run)
        rounded = {name: float(f"{value:.4g}") for name, value in figures.items()}
        result = {"environment": environment.describe(), "figures": rounded}
        for target in [store, COMMITTED] if publish else [store]:
            target.add_benchmark(part, result)
        write_text(out / "benchmarks.md", benchmarks.page(store))
        print(benchmarks.PARTS[part](rounded), end="\n\n", flush=True)
    console.print(f"The whole report is in {out / 'benchmarks.md'}")


if __name__ == "__main__":
    command.launch(main)
