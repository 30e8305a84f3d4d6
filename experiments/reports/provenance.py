"""How the figures on a page were measured: settings, commits, versions and hardware."""

from collections.abc import Mapping

from experiments.environment import machine
from experiments.methods import METHODS
from experiments.plans import Plan
from experiments.reports.markdown import fill, listing
from experiments.store import Record, Store


def section(plan: Plan, store: Store) -> str:
    setups = (f"- **{METHODS[name].label}.** {METHODS[name].setup}" for name in plan.methods)
    known = store.environments()
    machines = sorted({f"- {describe(known[name])}" for name in set(plan.runs(store).environment)})
    return fill("provenance", setups="\n".join(setups), machines="\n".join(machines))


def describe(environment: Record) -> str:
    packages = listing(f"{name} {version}" for name, version in environment["packages"].items())
    return f"{machine(environment)}. Python {environment['python']}, {packages}."


def commit_of_each(plan: Plan, store: Store) -> dict[str, str]:
    """The commits of jelm's methods. A method's suites are named where they differ in commit."""
    labels: dict[tuple[str, str], list[str]] = {}
    for method, runs in plan.runs(store).dropna(subset="commit").groupby("method", sort=False):
        for commit, suites in runs.groupby("commit", sort=False)["suite"]:
            where = "" if len(suites) == len(runs) else f" on the {listing(suites.unique())} sets"
            labels.setdefault((str(commit), where), []).append(METHODS[str(method)].label)
    return {listing(names) + where: commit for (commit, where), names in labels.items()}


def commits(parts: Mapping[str, str]) -> str:
    """A page's one statement of the commit at which each of its parts was measured."""
    grouped: dict[str, list[str]] = {}
    for part, commit in parts.items():
        grouped.setdefault(commit, []).append(part)
    if len(grouped) < 2:
        return "".join(f"jelm's figures were measured at commit `{commit}`." for commit in grouped)
    lines = (f"- `{commit}`: {'; '.join(names)}." for commit, names in grouped.items())
    return "Each of jelm's figures was measured at one of these commits:\n\n" + "\n".join(lines)
