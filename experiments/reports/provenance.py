"""How the figures on a page were measured: settings, versions and hardware."""

from collections.abc import Iterable

from experiments.methods import METHODS
from experiments.plans import Plan
from experiments.reports.markdown import fill, listing
from experiments.store import Record, Store


def section(plan: Plan, store: Store) -> str:
    setups = (f"- **{METHODS[name].label}.** {METHODS[name].setup}" for name in plan.methods)
    return fill(
        "provenance",
        setups="\n".join(setups),
        machines=machines(plan.runs(store)["environment"], store),
    )


def machines(ids: Iterable[str], store: Store) -> str:
    """A line for each distinct machine and set of versions among the environments `ids`."""
    known = store.environments()
    return "\n".join(sorted({f"- {_describe(known[name])}" for name in ids}))


def _describe(machine: Record) -> str:
    packages = listing(f"{name} {version}" for name, version in machine["packages"].items())
    return (
        f"{machine['processor']}, {machine['cores']} cores, {machine['memory_gb']} GB, "
        f"{machine['system']}, JAX on {machine['jax_backend'].upper()}. "
        f"Python {machine['python']}, {packages}."
    )
