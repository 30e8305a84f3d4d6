"""The flags and the error handling that the studies' commands share."""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer

from experiments.errors import StudyError
from experiments.methods import METHODS
from experiments.plans import Plan
from experiments.runner import console
from experiments.store import COMMITTED, ROOT, Store, write_text

WORKSPACE = ROOT / "build" / "experiments"
QUICK_SETS = ("servo", "boston", "cancer", "diabetes")
QUICK_SPLITS = 2

Quick = Annotated[bool, typer.Option("--quick", help="Two splits of a few small sets.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Measure again what is already saved.")]
Sets = Annotated[str | None, typer.Option(help="Data sets, separated by commas.")]
Methods = Annotated[str | None, typer.Option(help="Methods, separated by commas.")]
Out = Annotated[Path, typer.Option(help="The folder for results and reports.", file_okay=False)]


def launch(main: Callable[..., None]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    try:
        app()
    except (StudyError, OSError) as error:
        console.print(f"error: {error}")
        sys.exit(1)


def workspace(out: Path) -> Store:
    store = Store(out / "results")
    if store.folder.resolve() == COMMITTED.folder.resolve():
        raise StudyError("--out would overwrite the committed results. Choose another folder.")
    return store


def choose(flag: str, text: str, known: Collection[str]) -> tuple[str, ...]:
    """The names in a flag's value, in the order of `known`."""
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in known:
            raise StudyError(f"{flag} does not know {name!r}. Choose from: {', '.join(known)}")
    return tuple(name for name in known if name in names)


def narrow(plan: Plan, quick: bool, sets: str | None, methods: str | None) -> Plan:
    """The part of a full plan that the flags ask for."""
    default_sets = QUICK_SETS if quick else plan.sets
    return Plan(
        _installed(plan.methods) if methods is None else _named_methods(methods),
        default_sets if sets is None else choose("--sets", sets, plan.sets),
        QUICK_SPLITS if quick else plan.splits,
    )


def _installed(methods: tuple[str, ...]) -> tuple[str, ...]:
    if absent := [name for name in methods if not METHODS[name].installed]:
        console.print(f"Leaving out {' and '.join(absent)}: pip install '.[peers]' adds them.")
    return tuple(name for name in methods if name not in absent)


def _named_methods(text: str) -> tuple[str, ...]:
    methods = choose("--methods", text, METHODS)
    for name in methods:
        if not METHODS[name].installed:
            raise StudyError(f"{name} is not installed: pip install '.[peers]' adds it.")
    return methods


def deliver(path: Path, page: str, digest: str) -> None:
    """Write a report, and print the part of it that fits a terminal."""
    write_text(path, page)
    print(digest)
    console.print(f"\nThe whole report is in {path}")
