"""How often the 90% band of `curve` holds the true curve, on simulated tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import jelm
from experiments.bench.measure import Figures

ROWS, SEEDS = (300, 2000), 3
_SHAPES: dict[str, Callable[[Any], Any]] = {
    "wave": lambda x: np.sin(1.5 * x),
    "step": lambda x: 1.0 * (x > 0.5),
    "weak slope": lambda x: x / 10,
    "nothing": lambda x: 0 * x,
    "label": lambda x: x.map({"a": 0, "b": 0.2, "c": -0.5, "d": 1}).astype(float),
}
# From the sum of the shapes to a target, and the estimator that suits it.
TARGETS: dict[str, tuple[Callable[[Any, Any], Any], Callable[[], Any]]] = {
    "little noise": (lambda rng, f: rng.normal(f, 0.3), jelm.RuleELMRegressor),
    "much noise": (lambda rng, f: rng.normal(f, 1.5), jelm.RuleELMRegressor),
    "two classes": (lambda rng, f: rng.random(len(f)) < expit(f), jelm.RuleELMClassifier),
    "counts": (
        lambda rng, f: rng.poisson(np.exp(f)),
        lambda: jelm.RuleELMRegressor(loss="poisson"),
    ),
}


def run() -> Figures:
    return {
        f"{name}_{rows}": 100 * float(np.mean([held(name, rows, seed) for seed in range(SEEDS)]))
        for name in TARGETS
        for rows in ROWS
    }


def held(name: str, rows: int, seed: int) -> list[float]:
    """For each shape, the share of its curve's points at which the band holds it."""
    rng, (draw, make) = np.random.default_rng(seed), TARGETS[name]
    x = pd.DataFrame(rng.uniform(-2, 2, (rows, len(_SHAPES))), columns=list(_SHAPES))
    x["label"] = rng.choice([*"abcd"], rows, p=[0.5, 0.25, 0.15, 0.1])
    model = make().fit(x, draw(rng, sum(shape(x[column]) for column, shape in _SHAPES.items())))
    shares = []
    for column, shape in _SHAPES.items():
        curve = model.curve(column)
        truth = shape(curve["value"]) - shape(x[column]).mean()
        shares.append(truth.between(curve["lower"], curve["upper"]).mean())
    return shares
