"""What each study measures: which methods, on which sets, over how many splits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments import methods
from experiments.datasets import DATASETS, PAPER
from experiments.errors import StudyError
from experiments.runner import Job
from experiments.store import Record, Store


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    sets: tuple[str, ...]
    splits: int

    def jobs(self) -> list[Job]:
        return methods.jobs(self.methods, self.sets, self.splits)

    def runs(self, store: Store) -> pd.DataFrame:
        """A row for each run. `score` is what the paper prints: the MSE, or accuracy in percent."""
        rows = [
            record | {"method": method}
            for method in self.methods
            for record in saved(store, methods.series(method), self.sets, self.splits)
        ]
        frame = pd.DataFrame(rows)
        frame = frame.assign(
            **{c: np.nan for c in ("loss", "accuracy", "neurons") if c not in frame}
        )
        return frame.assign(score=frame["accuracy"].fillna(frame["loss"]))

    def summary(self, store: Store) -> pd.DataFrame:
        """Means over the splits, and CPU seconds, indexed by method and data set."""
        runs = self.runs(store)
        runs["first_cpu"] = runs["cpu_seconds"].where(runs["first"])
        runs["warm_cpu"] = runs["cpu_seconds"].mask(runs["first"])
        return runs.groupby(["method", "dataset"]).agg(
            loss=("loss", "mean"),
            score=("score", "mean"),
            score_std=("score", "std"),
            neurons=("neurons", "mean"),
            first_cpu=("first_cpu", "first"),
            warm_cpu=("warm_cpu", "median"),
        )

    def environments(self, store: Store) -> dict[str, Record]:
        """What each method was timed in."""
        names = self.runs(store).groupby("method")["environment"].first()
        known = store.environments()
        return {str(method): known[name] for method, name in names.items()}


def retimed(reference: str, environment: Record) -> str:
    """The name under which a reference is kept when it is timed again beside another method."""
    return f"{reference}-in-{environment['id']}"


def saved(store: Store, series: str, sets: tuple[str, ...], splits: int) -> list[Record]:
    """Every record of `series` on those sets and splits. A report never averages over gaps."""
    records = store.read(series)
    slots = [(name, split) for name in sets for split in range(splits)]
    if missing := [slot for slot in slots if slot not in records]:
        name, split = missing[0]
        raise StudyError(
            f"{store.folder} lacks {len(missing)} results of {series}, "
            f"the first on {name}, split {split}."
        )
    return [records[slot] for slot in slots]


REPRODUCTION = Plan(
    ("dt-elm", "op-elm", "elm", "gp", "mlp", "svm", "loo-ielm", "hpelm", "catboost", "constant"),
    tuple(PAPER),
    splits=10,
)
COMPARISON = Plan(
    (*methods.OURS, "catboost", "hist-boosting", "extra-trees", "rbf-ridge"),
    tuple(DATASETS),
    splits=3,
)
