"""`python -m experiments.publish`: commit-ready results, and the page made from them."""

from collections.abc import Iterator
from dataclasses import replace

from experiments import command
from experiments.claims import CLAIMS
from experiments.command import WORKSPACE, Out
from experiments.datasets import SUITES
from experiments.methods import uses_jelm
from experiments.plans import COMPARISON, REPRODUCTION
from experiments.reports import comparison, reproduction, results, verdicts
from experiments.runner import Job, console
from experiments.store import COMMITTED, ROOT, Store, write_text

PAGE = ROOT / "docs" / "results.md"


def main(out: Out = WORKSPACE) -> None:
    """Copy each complete block of results into experiments/results/, and write docs/results.md.

    Each study's own report of the committed results, set by set, goes to OUT/published/.
    """
    copy_complete(command.workspace(out), COMMITTED)
    findings, details = published_findings(), out / "published"
    for folder in (PAGE.parent, details):
        verdicts.draw(findings, folder)
        comparison.draw(COMPARISON, COMMITTED, folder)
    write_text(PAGE, results.page(findings, COMMITTED))
    write_text(details / "comparison.md", comparison.page(COMPARISON, COMMITTED))
    write_text(details / "tables.md", reproduction.page(REPRODUCTION, COMMITTED))
    write_text(details / "claims.md", verdicts.page(findings, COMMITTED))
    console.print(f"Wrote {PAGE}. Each set's figures are in {details}")


def published_findings() -> verdicts.Findings:
    return {claim: claim.finding(COMMITTED) for claim in CLAIMS.values()}


def copy_complete(source: Store, target: Store) -> None:
    """Replace only whole blocks of one commit, so that a partial run displaces nothing."""
    used: set[str] = set()
    known = source.environments()
    for label, jobs in _blocks():
        saved = {series: source.read(series) for series in {job.series for job in jobs}}
        found = [(job, saved[job.series].get((job.dataset, job.split))) for job in jobs]
        records = {job: record for job, record in found if record}
        commits = {known[r["environment"]]["commit"] for job, r in records.items() if job.uses_jelm}
        if len(commits) > 1:
            console.print(f"Left out {label}: it mixes commits {', '.join(sorted(commits))}.")
        elif len(records) == len(jobs):
            used |= {record["environment"] for record in records.values()}
            for series in saved:
                new = {(j.dataset, j.split): r for j, r in records.items() if j.series == series}
                target.write(series, target.read(series) | new)
            console.print(f"Copied {label}.")
        elif records:
            console.print(f"Left out {label}: it has {len(records)} of {len(jobs)} results.")
    for name, environment in known.items():
        if name in used:
            target.add_environment(environment)
    for part, result in source.benchmarks().items():
        target.add_benchmark(part, result)
        console.print(f"Copied the benchmark {part}.")
    for method, result in source.ablations().items():
        if lacking := target.ablations().get(method, result)["sets"].keys() - result["sets"].keys():
            console.print(f"Left out the ablation of {method}: it lacks {min(lacking)}.")
        else:
            target.add_ablation(method, result)
            console.print(f"Copied the ablation of {method}.")


def _blocks() -> Iterator[tuple[str, list[Job]]]:
    """The sets of results that are published whole or not at all, each with a label."""
    ours = tuple(filter(uses_jelm, REPRODUCTION.methods))  # the claims divide one by another
    peers = [(method,) for method in REPRODUCTION.methods if method not in ours]
    for methods in (ours, *peers):
        jobs = replace(REPRODUCTION, methods=methods).jobs()
        yield f"{', '.join(methods)} in the reproduction", jobs
    for method in COMPARISON.methods:
        for suite, sets in SUITES.items():
            if jobs := replace(COMPARISON, methods=(method,), sets=tuple(sets)).jobs():
                yield f"{method} on the {suite} suite", jobs
    experiments = {e.series: e for claim in CLAIMS.values() for e in claim.experiments}
    for series, experiment in experiments.items():
        if series.startswith("claims/"):
            yield series, experiment.jobs()


if __name__ == "__main__":
    command.launch(main)
