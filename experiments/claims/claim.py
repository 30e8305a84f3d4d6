"""What the claims share: experiments to run, and findings to report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from experiments import environment, methods
from experiments.datasets import Split
from experiments.plans import REPRODUCTION
from experiments.runner import Job
from experiments.store import Record, Store

# The paper's sets of under 1,000 rows, on which hundreds of members take seconds.
SMALL_SETS = ("servo", "stocks", "boston", "cancer", "diabetes")


@dataclass(frozen=True)
class Results:
    """An experiment's records, by data set."""

    records: dict[str, list[Record]]

    def stacked(self, field: str) -> dict[str, NDArray[Any]]:
        """For each set, one field with a leading axis of splits."""
        return {name: np.array([r[field] for r in rows]) for name, rows in self.records.items()}

    def mean(self, field: str) -> pd.DataFrame:
        """The mean over splits: a row for each set, and a column for each entry of the field."""
        means = {name: np.ravel(rows.mean(axis=0)) for name, rows in self.stacked(field).items()}
        return pd.DataFrame(means).T

    @property
    def splits(self) -> int:
        return min(map(len, self.records.values()))


@dataclass(frozen=True)
class Experiment:
    series: str
    measure: Callable[[Split, int], Record]
    sets: tuple[str, ...] = SMALL_SETS
    splits: int = 3

    def within(self, sets: tuple[str, ...], splits: int) -> "Experiment":
        shared = tuple(name for name in self.sets if name in sets)
        return replace(self, sets=shared, splits=min(self.splits, splits))

    def jobs(self) -> list[Job]:
        slots = ((name, split) for name in self.sets for split in range(self.splits))
        return [Job(self.series, name, split, self.measure) for name, split in slots]

    def results(self, store: Store) -> Results:
        slots = {name: [(name, split) for split in range(self.splits)] for name in self.sets}
        return Results({name: store.require(self.series, slots[name]) for name in self.sets})


@dataclass(frozen=True)
class Finding:
    checks: dict[str, pd.Series]  # a testable statement, and whether it is true of each set
    text: str  # how it was measured, and what else was seen
    table: pd.DataFrame  # of text, with a row for each set
    figure: Figure


@dataclass(frozen=True)
class Claim:
    """`judge` takes the results of each of `experiments`, in order."""

    name: str
    title: str
    experiments: tuple[Experiment, ...]
    judge: Callable[..., Finding]
    divides_times: bool = False

    def within(self, sets: tuple[str, ...], splits: int) -> "Claim":
        return replace(self, experiments=tuple(e.within(sets, splits) for e in self.experiments))

    def commit(self, store: Store) -> str:
        """The one commit of jelm that all its results describe."""
        commits = (each["commit"] for each in self.environments(store))
        return environment.require_one("commit", commits, f"the claim {self.name}")

    def finding(self, store: Store) -> Finding:
        self.commit(store)
        if self.divides_times:
            machines = map(environment.machine, self.environments(store))
            environment.require_one("machine", machines, f"the claim {self.name}")
        return self.judge(*(experiment.results(store) for experiment in self.experiments))

    def environments(self, store: Store) -> list[Record]:
        known = store.environments()
        by_set = (rows for e in self.experiments for rows in e.results(store).records.values())
        return [known[record["environment"]] for rows in by_set for record in rows]


def table_runs(method: str) -> Experiment:
    """The runs behind Tables 5.2 to 5.4, which are measured once and shared."""
    measure = partial(methods.evaluate, methods.METHODS[method])
    return Experiment(REPRODUCTION.series(method), measure, REPRODUCTION.sets, REPRODUCTION.splits)


def relative(frame: pd.DataFrame, column: Any) -> pd.DataFrame:
    return frame.div(frame[column], axis="index")
