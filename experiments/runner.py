"""Run jobs one after another, save each result as it comes, and skip those already saved."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from experiments import datasets, environment
from experiments.store import Record, Store

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@dataclass(frozen=True)
class Job:
    """`measure` takes a split and a seed, which is the split's number."""

    series: str
    dataset: str
    split: int
    measure: Callable[[datasets.Split, int], Record]
    uses_jelm: bool = True  # if so, its result holds for one commit only


def run(jobs: Sequence[Job], store: Store, *, fresh: bool = False, timed: bool = True) -> None:
    """Complete `jobs` in `store`. With `fresh`, their saved results are first thrown away.

    So are results of jelm at another commit, since no report may mix them with the new ones.
    A timed run turns off the compilation cache on disk, so that no earlier run shortens it.
    """
    for name in dict.fromkeys(job.dataset for job in jobs):
        datasets.load(name)  # a failed download should stop the run now, not an hour in
    current = environment.describe()
    outdated = _of_other_commits(jobs, store, current["commit"])
    if outdated:
        console.print(f"jelm has changed, so {len(outdated)} saved results are measured again.")
    _discard(jobs if fresh else outdated, store)
    saved = {series: store.read(series) for series in {job.series for job in jobs}}
    pending = [job for job in jobs if (job.dataset, job.split) not in saved[job.series]]
    if reused := len(jobs) - len(pending):
        console.print(
            f"Reusing {reused} of {len(jobs)} results from {store.folder}. "
            "--fresh measures them again."
        )
    if pending:
        with _cache_on_disk(not timed):
            _run_all(pending, store, current, timed)


def _of_other_commits(jobs: Sequence[Job], store: Store, commit: str) -> list[Job]:
    others = {name for name, each in store.environments().items() if each["commit"] != commit}
    outdated = {
        (series, *slot)
        for series in {job.series for job in jobs if job.uses_jelm}
        for slot, record in store.read(series).items()
        if record["environment"] in others
    }
    return [job for job in jobs if (job.series, job.dataset, job.split) in outdated]


def _discard(jobs: Sequence[Job], store: Store) -> None:
    for series in {job.series for job in jobs}:
        stale = {(job.dataset, job.split) for job in jobs if job.series == series}
        store.write(series, {s: r for s, r in store.read(series).items() if s not in stale})


@contextmanager
def _cache_on_disk(allowed: bool) -> Iterator[None]:
    config: Any = jax.config
    before = config.jax_enable_compilation_cache
    config.update("jax_enable_compilation_cache", before and allowed)
    try:
        yield
    finally:
        config.update("jax_enable_compilation_cache", before)


def _run_all(jobs: Sequence[Job], store: Store, current: Record, timed: bool) -> None:
    store.add_environment(current)
    warm: set[tuple[str, str]] = set()
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        for number, job in enumerate(progress.track(jobs, description="Measuring"), start=1):
            first = (job.series, job.dataset) not in warm  # this one compiles whatever is new
            warm.add((job.series, job.dataset))
            figures, times = _measure(job)
            slot = {"dataset": job.dataset, "split": job.split, "seed": job.split}
            timing = times | {"first": first} if timed else {}
            store.add(job.series, slot | figures | timing | {"environment": current["id"]})
            console.print(
                f"[{number}/{len(jobs)}] {job.series} on {job.dataset}, split {job.split}: "
                f"{times['wall_seconds']:.2f} s"
            )


def _measure(job: Job) -> tuple[Record, Record]:
    split = datasets.split(job.dataset, job.split)
    cpu, wall = time.process_time(), time.perf_counter()
    figures = job.measure(split, job.split)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return figures, {"cpu_seconds": round(cpu, 4), "wall_seconds": round(wall, 4)}
