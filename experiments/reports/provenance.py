"""How the figures on a page were measured: settings, commits, versions and hardware."""

from collections.abc import Iterable, Mapping, Sequence

from experiments.environment import machine
from experiments.methods import METHODS
from experiments.plans import Plan
from experiments.reports.markdown import listing
from experiments.store import Record, Store


def section(plan: Plan, store: Store) -> str:
    parts = (
        "## How it was measured",
        commits(commit_of_each(plan, store)),
        setups(plan.methods),
        machines({"these runs": environments(plan, store)}),
    )
    return "\n\n".join(filter(None, parts))


def setups(methods: Iterable[str]) -> str:
    learners = (METHODS[name] for name in dict.fromkeys(methods))
    return "\n".join(f"- **{learner.label}.** {learner.setup}" for learner in learners)


def environments(plan: Plan, store: Store) -> list[Record]:
    known = store.environments()
    return [known[name] for name in plan.runs(store)["environment"].unique()]


def machines(studies: Mapping[str, Sequence[Record]]) -> str:
    """Each kind of machine with the studies that ran on it, and every version that was used."""
    used: dict[str, dict[str, None]] = {}
    versions: dict[str, set[str]] = {}
    for study, records in studies.items():
        for record in records:
            used.setdefault(machine(record), {})[study] = None
            for package, version in {"Python": record["python"], **record["packages"]}.items():
                versions.setdefault(package, set()).add(version)
    lines = [f"- {kind}: {listing(names)}." for kind, names in used.items()]
    software = listing(f"{name} {' or '.join(sorted(found))}" for name, found in versions.items())
    return "\n".join(
        ["These machines were used:", "", *lines, "", f"The versions were {software}."]
    )


def commit_of_each(plan: Plan, store: Store) -> dict[str, str]:
    """The commits of jelm's methods. A method's suites are named where they differ in commit."""
    labels: dict[tuple[str, str], list[str]] = {}
    for method, runs in plan.runs(store).dropna(subset="commit").groupby("method", sort=False):
        for commit, suites in runs.groupby("commit", sort=False)["suite"]:
            where = "" if len(suites) == len(runs) else f" on {listing(suites.unique())}"
            labels.setdefault((str(commit), where), []).append(METHODS[str(method)].label)
    return {listing(names) + where: commit for (commit, where), names in labels.items()}


def commits(parts: Mapping[str, str]) -> str:
    """One statement of the commit at which each of the `parts` was measured."""
    grouped: dict[str, list[str]] = {}
    for part, commit in parts.items():
        grouped.setdefault(commit, []).append(part)
    if len(grouped) < 2:
        return "".join(f"jelm was measured at commit `{commit}`." for commit in grouped)
    lines = (f"- `{commit}`: {'; '.join(names)}." for commit, names in grouped.items())
    return "jelm was measured at these commits:\n\n" + "\n".join(lines)
