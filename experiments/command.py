"""The flags and the error handling that the studies' commands share."""

import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from experiments import own
from experiments.datasets import DATASETS, SUITES
from experiments.errors import StudyError
from experiments.methods import BUILT_IN, METHODS
from experiments.plans import EBM, Plan
from experiments.runner import console
from experiments.store import COMMITTED, ROOT, Store, write_text

WORKSPACE = ROOT / "build" / "experiments"
QUICK_SETS = ("servo", "boston", "cancer", "diabetes")
QUICK_SPLITS = 2

Quick = Annotated[bool, typer.Option("--quick", help="Two splits of a few small sets.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Measure again what is already saved.")]
Sets = Annotated[str | None, typer.Option(help="Data sets, separated by commas.")]
Tables = Annotated[
    str | None,
    typer.Option(help="Data sets, suites or your own FILE[:TARGET], separated by commas."),
]
Methods = Annotated[
    str | None, typer.Option(help="Methods or your own MODULE:NAME, separated by commas.")
]
Untimed = Annotated[
    bool, typer.Option("--untimed", help="Save no times, as the machine is busy with other work.")
]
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
    """The plan that the flags ask for. Whatever is wrong with them is refused here."""
    default_sets = QUICK_SETS if quick else plan.sets
    narrowed = replace(
        plan,
        methods=_installed(plan.methods) if methods is None else _named_methods(methods, plan),
        sets=default_sets if sets is None else _named_sets(sets),
        splits=QUICK_SPLITS if quick else plan.splits,
        allow_missing=False,
    )
    if EBM in narrowed.methods and not any(narrowed.slots(EBM, name) for name in narrowed.sets):
        if narrowed.methods == (EBM,):
            raise StudyError(f"{EBM} runs on the everyday tables only, and --sets names none.")
        console.print(f"Leaving out {EBM}, which runs on the everyday tables only.")
        narrowed = replace(narrowed, methods=tuple(m for m in narrowed.methods if m != EBM))
    for name in narrowed.sets:
        for method in narrowed.methods:
            try:
                METHODS[method].build(DATASETS[name].classify, seed=0)
            except StudyError as error:
                raise StudyError(f"{error}, which {name} needs. --sets chooses others.") from error
    return narrowed


def _named_sets(text: str) -> tuple[str, ...]:
    names: list[str] = []
    for part in map(str.strip, text.split(",")):
        if own.is_table(part):
            names.append(own.add_table(part))
        else:
            (name,) = choose("--sets", part, [*SUITES, *(n for s in SUITES.values() for n in s)])
            names.extend(SUITES.get(name, [name]))
    return tuple(dict.fromkeys(names))


def _installed(methods: tuple[str, ...]) -> tuple[str, ...]:
    if absent := [name for name in methods if not METHODS[name].installed]:
        console.print(f"Leaving out {' and '.join(absent)}: pip install '.[peers]' adds them.")
    return tuple(name for name in methods if name not in absent)


def _named_methods(text: str, plan: Plan) -> tuple[str, ...]:
    """A user's own methods come first, so that they fail early. Alone, they join the plan's."""
    parts = [part.strip() for part in text.split(",")]
    added = tuple(dict.fromkeys(own.add_method(part) for part in parts if own.is_method(part)))
    if not (others := [part for part in parts if not own.is_method(part)]):
        return added + _installed(plan.methods)
    named = choose("--methods", ",".join(others), BUILT_IN)
    for name in named:
        if not METHODS[name].installed:
            raise StudyError(f"{name} is not installed: pip install '.[peers]' adds it.")
    return added + named


def write_report(path: Path, page: str, digest: str) -> None:
    """Write a report, and print the part of it that fits a terminal."""
    write_text(path, page)
    print(digest)
    console.print(f"\nThe whole report is in {path}")
