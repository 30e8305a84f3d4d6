"""What each study measures: which methods, on which sets, over how many splits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments import methods
from experiments.datasets import DEV, EVERYDAY, PAPER
from experiments.runner import Job
from experiments.store import Store

EVERYDAY_SPLITS = 2  # at most: CatBoost takes minutes for one fit on some of these tables
_FIELDS = ("loss", "accuracy", "neurons", "cpu_seconds", "wall_seconds", "first")


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    sets: tuple[str, ...]
    splits: int
    gathered: bool = False  # from many runs, so a method may lack whole sets

    def splits_of(self, name: str) -> int:
        return min(self.splits, EVERYDAY_SPLITS) if name in EVERYDAY else self.splits

    def jobs(self) -> list[Job]:
        return [
            methods.job(method, name, split)
            for name in self.sets
            for method in self.methods
            for split in range(self.splits_of(name))
        ]

    def runs(self, store: Store) -> pd.DataFrame:
        """A row for each run. `score` is what the paper prints: the MSE, or accuracy in percent."""
        rows = []
        for method in self.methods:
            series = methods.series(method)
            records = store.read(series)
            for name in self.sets:
                slots = [(name, split) for split in range(self.splits_of(name))]
                if not self.gathered or all(slot in records for slot in slots):
                    found = store.require(series, slots, records)
                    rows += [record | {"method": method} for record in found]
        frame = pd.DataFrame(rows)
        frame = frame.assign(**{field: np.nan for field in _FIELDS if field not in frame})
        return frame.assign(score=frame["accuracy"].fillna(frame["loss"]))

    def summary(self, store: Store) -> pd.DataFrame:
        """Means over the splits, and seconds, indexed by method and data set.

        Splits may have been measured by different runs. Times are those of the latest, `timed_in`.
        """
        runs, known = self.runs(store), list(store.environments())
        age = runs["environment"].map(known.index).where(runs["wall_seconds"].notna())
        latest = age == age.groupby([runs["method"], runs["dataset"]]).transform("max")
        first = runs["first"].eq(True)
        for clock in ("cpu", "wall"):
            runs[f"first_{clock}"] = runs[f"{clock}_seconds"].where(latest & first)
            runs[f"warm_{clock}"] = runs[f"{clock}_seconds"].where(latest & ~first)
        runs["timed_in"] = runs["environment"].where(latest)
        return runs.groupby(["method", "dataset"]).agg(
            loss=("loss", "mean"),
            score=("score", "mean"),
            score_std=("score", "std"),
            neurons=("neurons", "mean"),
            first_cpu=("first_cpu", "first"),
            warm_cpu=("warm_cpu", "median"),
            first_wall=("first_wall", "first"),
            warm_wall=("warm_wall", "median"),
            timed_in=("timed_in", "first"),
        )


REPRODUCTION = Plan(
    ("dt-elm", "op-elm", "elm", "gp", "mlp", "svm", "loo-ielm", "hpelm", "catboost", "constant"),
    tuple(PAPER),
    splits=10,
)
COMPARISON = Plan(
    (*methods.OURS, "catboost", "lightgbm", "hist-boosting", "extra-trees", "rbf-ridge"),
    (*PAPER, *EVERYDAY, *DEV),
    splits=3,
    gathered=True,
)
