"""How the figures on a page were measured: settings, commits, versions and hardware."""

from collections.abc import Iterable

import pandas as pd

from experiments.datasets import SUITES
from experiments.methods import METHODS, OURS
from experiments.plans import Plan
from experiments.reports.markdown import fill, listing
from experiments.store import Record, Store


def section(plan: Plan, store: Store) -> str:
    runs = plan.runs(store)
    setups = (
        f"- **{METHODS[name].label}.** {METHODS[name].setup}"
        + (_commits(runs[runs["method"] == name], store) if name in OURS else "")
        for name in plan.methods
    )
    return fill(
        "provenance", setups="\n".join(setups), machines=machines(runs["environment"], store)
    )


def suite_of(name: str) -> str:
    return next((suite for suite, sets in SUITES.items() if name in sets), "your own")


def machines(ids: Iterable[str], store: Store, *, commit: bool = False) -> str:
    """A line for each distinct machine and set of versions among the environments `ids`."""
    known = [store.environments()[name] for name in set(ids)]
    lines = {describe(each) + (f" jelm at `{each['commit']}`." if commit else "") for each in known}
    return "\n".join(f"- {line}" for line in sorted(lines))


def describe(machine: Record) -> str:
    packages = listing(f"{name} {version}" for name, version in machine["packages"].items())
    threads = machine.get("blas_threads")
    return (
        f"{machine['processor']}, {machine['cores']} cores, {machine['memory_gb']} GB, "
        f"{machine['system']}, JAX on {machine['jax_backend'].upper()}"
        f"{f', OMP_NUM_THREADS={threads}' if threads else ''}. "
        f"Python {machine['python']}, {packages}."
    )


def _commits(runs: pd.DataFrame, store: Store) -> str:
    known = store.environments()
    suites: dict[str, dict[str, None]] = {}
    for name, environment in zip(runs["dataset"], runs["environment"], strict=True):
        suites.setdefault(known[environment]["commit"], {})[suite_of(name)] = None
    measured = listing(f"`{commit}` ({', '.join(names)})" for commit, names in suites.items())
    return f" Measured at {measured}." if suites else " Not run."
