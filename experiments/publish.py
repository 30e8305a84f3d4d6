"""`python -m experiments.publish`: commit-ready results, and the two pages made from them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from experiments import command, methods
from experiments.claims import CLAIMS
from experiments.command import WORKSPACE, Out
from experiments.plans import COMPARISON, REPRODUCTION, retimed
from experiments.reports import comparison, reproduction, verdicts
from experiments.runner import console
from experiments.store import COMMITTED, ROOT, Record, Slot, Store, write_text

DOCS = ROOT / "docs"


def main(out: Out = WORKSPACE) -> None:
    """Copy each complete series of results into experiments/results/, and rewrite the docs."""
    adopt(command.workspace(out), COMMITTED)
    adopt_reference(command.workspace(out), COMMITTED)
    write_pages(COMMITTED, DOCS)


def adopt(source: Store, target: Store) -> None:
    """Replace whole series only, so that a quick or partial run displaces nothing."""
    for series, slots in _required().items():
        records = {slot: record for slot, record in source.read(series).items() if slot in slots}
        if len(records) == len(slots):
            _copy(records, source, target, series)
        elif records:
            console.print(f"Left out {series}: it has {len(records)} of {len(slots)} results.")


def adopt_reference(source: Store, target: Store) -> None:
    """Keep CatBoost's times from this run too: even one model of processor varies in speed."""
    plan, records = replace(COMPARISON, methods=("catboost",)), source.read("runs/catboost")
    if all((job.dataset, job.split) in records for job in plan.jobs()):
        environment = plan.environments(source)["catboost"]
        if environment != plan.environments(target)["catboost"]:
            _copy(records, source, target, methods.series(retimed("catboost", environment)))


def write_pages(store: Store, folder: Path) -> None:
    findings = {claim: claim.finding(store) for claim in CLAIMS.values()}
    pages = {
        "reproduction.md": reproduction.page(findings, store),
        "comparison.md": comparison.page(COMPARISON, store),
    }
    verdicts.draw(findings, folder)
    comparison.draw(COMPARISON, store, folder)
    for name, text in pages.items():
        write_text(folder / name, text)
        console.print(f"Wrote {folder / name}")


def _copy(records: dict[Slot, Record], source: Store, target: Store, series: str) -> None:
    for name in sorted({record["environment"] for record in records.values()}):
        target.add_environment(source.environments()[name])
    target.write(series, records)
    console.print(f"Copied {series}.")


def _required() -> dict[str, set[Slot]]:
    claims = [job for claim in CLAIMS.values() for e in claim.experiments for job in e.jobs()]
    slots = defaultdict(set)
    for job in [*REPRODUCTION.jobs(), *COMPARISON.jobs(), *claims]:
        slots[job.series].add((job.dataset, job.split))
    return slots


if __name__ == "__main__":
    command.launch(main)
