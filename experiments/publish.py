"""`python -m experiments.publish`: commit-ready results, and the pages made from them."""

from collections.abc import Iterator
from dataclasses import replace

from experiments import command
from experiments.claims import CLAIMS
from experiments.command import WORKSPACE, Out
from experiments.datasets import SUITES
from experiments.plans import COMPARISON, REPRODUCTION
from experiments.reports import benchmarks, comparison, reproduction, verdicts
from experiments.runner import Job, console
from experiments.store import COMMITTED, ROOT, Store, write_text

DOCS = ROOT / "docs"


def main(out: Out = WORKSPACE) -> None:
    """Copy each complete block of results into experiments/results/, and rewrite the docs."""
    adopt(command.workspace(out), COMMITTED)
    verdicts.draw({claim: claim.finding(COMMITTED) for claim in CLAIMS.values()}, DOCS)
    comparison.draw(COMPARISON, COMMITTED, DOCS)
    for name, text in pages(COMMITTED).items():
        write_text(DOCS / name, text)
        console.print(f"Wrote {DOCS / name}")


def adopt(source: Store, target: Store) -> None:
    """Replace whole blocks only, so that a quick or partial run displaces nothing."""
    used: set[str] = set()
    for label, jobs in _blocks():
        series, slots = jobs[0].series, {(job.dataset, job.split) for job in jobs}
        records = {slot: record for slot, record in source.read(series).items() if slot in slots}
        if len(records) == len(slots):
            used |= {record["environment"] for record in records.values()}
            target.write(series, target.read(series) | records)
            console.print(f"Copied {series} for {label}.")
        elif records:
            console.print(f"Left out {series} for {label}: {len(records)} of {len(slots)} results.")
    for name, environment in source.environments().items():
        if name in used:
            target.add_environment(environment)
    for part, result in source.benchmarks().items():
        target.add_benchmark(part, result)
        console.print(f"Copied the benchmark {part}.")


def pages(store: Store) -> dict[str, str]:
    findings = {claim: claim.finding(store) for claim in CLAIMS.values()}
    return {
        "reproduction.md": reproduction.page(findings, store),
        "comparison.md": comparison.page(COMPARISON, store),
        "benchmarks.md": benchmarks.page(store),
    }


def _blocks() -> Iterator[tuple[str, list[Job]]]:
    """What is published as one: a method in the reproduction or on a suite, or a claim."""
    for method in REPRODUCTION.methods:
        yield "the reproduction", replace(REPRODUCTION, methods=(method,)).jobs()
    for method in COMPARISON.methods:
        for suite, sets in SUITES.items():
            plan = replace(COMPARISON, methods=(method,), sets=tuple(sets))
            yield f"the {suite} suite", plan.jobs()
    experiments = {e.series: e for claim in CLAIMS.values() for e in claim.experiments}
    for series, experiment in experiments.items():
        if series.startswith("claims/"):
            yield "the claims", experiment.jobs()


if __name__ == "__main__":
    command.launch(main)
