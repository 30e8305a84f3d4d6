"""Warm wall time of a fit and a prediction beside the nearest peer, each free to use every core."""

import numpy as np

from experiments.bench.measure import Figures, seconds
from experiments.datasets import PAPER, splits
from experiments.methods import METHODS, evaluate

PAIRS = (("op-elm", "hpelm"),)  # `make compare` has the times beside CatBoost
SPLITS = 4  # the first warms up


def run() -> Figures:
    figures: Figures = {}
    for ours, peer in PAIRS:
        figures |= {
            f"{ours}_over_{peer}_{name}": _warm(ours, name) / _warm(peer, name) for name in PAPER
        }
    return figures


def _warm(method: str, name: str) -> float:
    times = [seconds(evaluate, METHODS[method], split, 0) for split in splits(name, SPLITS)]
    return float(np.median(times[1:]))
