"""What each study measures: which methods, on which sets, over how many splits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments import environment, methods
from experiments.datasets import DEV, EVERYDAY, PAPER, suite_of
from experiments.runner import Job
from experiments.store import Store

EVERYDAY_SPLITS = 2  # at most: CatBoost takes minutes for one fit on some of these tables
EBM = "ebm"  # takes minutes on most of them, so it gets one split of those, and no other table
_FIELDS = ("loss", "accuracy", "neurons", "cpu_seconds", "wall_seconds", "first")


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    sets: tuple[str, ...]
    splits: int
    folder: str = "runs"  # each study has its own, so measuring one again leaves the other whole
    allow_missing: bool = False  # a method may lack whole sets

    def slots(self, method: str, name: str) -> list[tuple[str, int]]:
        splits = min(self.splits, EVERYDAY_SPLITS) if name in EVERYDAY else self.splits
        if method == EBM:
            splits = 1 if name in EVERYDAY else 0
        if method in methods.SCORECARDS and name not in EVERYDAY:
            splits = 0
        return [(name, split) for split in range(splits)]

    def series(self, method: str) -> str:
        return f"{self.folder}/{method}"

    def jobs(self) -> list[Job]:
        return [
            methods.job(method, *slot, self.folder)
            for name in self.sets
            for method in self.methods
            for slot in self.slots(method, name)
        ]

    def runs(self, store: Store) -> pd.DataFrame:
        """A row for each run. `score` is what the paper prints: the MSE, or accuracy in percent.

        Reports average a method over at most a suite, so there it must be of one commit of jelm.
        """
        rows = []
        for method in self.methods:
            records = store.read(self.series(method))
            for name in self.sets:
                slots = self.slots(method, name)
                if not self.allow_missing or all(slot in records for slot in slots):
                    found = store.require(self.series(method), slots, records)
                    rows += [record | {"method": method} for record in found]
        runs, known = pd.DataFrame(rows), store.environments()
        runs = runs.assign(**{field: np.nan for field in _FIELDS if field not in runs})
        commits = runs["environment"].map(lambda name: known[name]["commit"])
        runs = runs.assign(
            score=runs["accuracy"].fillna(runs["loss"]),
            suite=runs["dataset"].map(suite_of),
            commit=commits.where(runs["method"].map(methods.uses_jelm)),
            machine=runs["environment"].map(lambda name: environment.machine(known[name])),
            recency=runs["environment"].map(list(known).index),
        )
        for (ours, suite), group in runs.dropna(subset="commit").groupby(["method", "suite"]):
            environment.require_one("commit", group["commit"], f"{ours} on the {suite} sets")
        return runs

    def summary(self, store: Store) -> pd.DataFrame:
        """Means over the splits, and seconds, indexed by method and data set.

        If several machines timed a set's splits, the times are those of the latest, `timed_on`.
        """
        runs = self.runs(store)
        timed = runs.dropna(subset="wall_seconds").sort_values("recency")
        runs["timed_on"] = timed.groupby(["method", "dataset"])["machine"].transform("last")
        kept, first = runs["machine"] == runs["timed_on"], runs["first"].eq(True)
        for clock in ("cpu", "wall"):
            runs[f"first_{clock}"] = runs[f"{clock}_seconds"].where(kept & first)
            runs[f"warm_{clock}"] = runs[f"{clock}_seconds"].where(kept & ~first)
        return runs.groupby(["method", "dataset"]).agg(
            loss=("loss", "mean"),
            score=("score", "mean"),
            score_std=("score", "std"),
            neurons=("neurons", "mean"),
            first_cpu=("first_cpu", "first"),
            warm_cpu=("warm_cpu", "median"),
            first_wall=("first_wall", "first"),
            warm_wall=("warm_wall", "median"),
            timed_on=("timed_on", "first"),
        )


REPRODUCTION = Plan(
    ("dt-elm", "op-elm", "elm", "gp", "mlp", "svm", "loo-ielm", "hpelm", "catboost", "constant"),
    tuple(PAPER),
    splits=10,
    folder="reproduction",
)
COMPARISON = Plan(
    (
        *(*methods.OURS, methods.ONE_RULE_NETWORK, *methods.SCORECARDS),
        *("catboost", "lightgbm", "hist-boosting", "extra-trees", "rbf-ridge", EBM),
    ),
    (*PAPER, *EVERYDAY, *DEV),
    splits=3,
    allow_missing=True,
)
