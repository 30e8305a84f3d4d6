"""Coverage and loss on small tables that tempt a method to trust its held-out errors too much."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from experiments.bench.measure import Figures, Floats, labelled
from experiments.methods import OURS

COVERAGE = 0.9
SEEDS = 10
ROWS, INPUTS, NEW_ROWS = 200, 6, 2000

Draw = Callable[[Generator, int], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Case:
    x: Floats
    y: Floats
    x_new: Floats
    y_new: Floats
    options: dict[str, Any] = field(default_factory=dict)  # for `fit`


def _signal(x: Floats) -> Floats:
    return x[:, 0] + 0.5 * x[:, 1] + np.sin(2 * x[:, 2])


def _ordinary(rng: Generator, rows: int) -> tuple[Floats, Floats]:
    x = rng.normal(size=(rows, INPUTS))
    return x, _signal(x) + 0.5 * rng.normal(size=rows)


def _weak_signal(slope: float, rng: Generator, rows: int) -> tuple[Floats, Floats]:
    x = rng.normal(size=(rows, INPUTS))
    return x, slope * x[:, 0] + rng.normal(size=rows)


def _skewed(rng: Generator, rows: int) -> tuple[Floats, Floats]:
    x, y = _ordinary(rng, rows)
    return x, np.exp(y / 1.5)


def _independent(draw: Draw, rows: int, rng: Generator) -> Case:
    return Case(*draw(rng, rows), *draw(rng, NEW_ROWS))


def _repeats(rng: Generator) -> Case:
    x, y = _ordinary(rng, ROWS // 2)
    return Case(np.tile(x, (2, 1)), np.tile(y, 2), *_ordinary(rng, NEW_ROWS))


def _groups(rng: Generator) -> Case:
    def measured(subject: Any) -> tuple[Floats, Floats]:
        x, y = (part[subject] for part in _ordinary(rng, subject.max() + 1))
        return x + 0.05 * rng.normal(size=x.shape), y + 0.05 * rng.normal(size=y.shape)

    subject = np.arange(ROWS) // 8
    return Case(*measured(subject), *measured(np.arange(NEW_ROWS)), {"groups": subject})


def _tiny_weights(rng: Generator) -> Case:
    weight = np.where(np.arange(ROWS) % 2, 1e-12, 1)
    return Case(*_ordinary(rng, ROWS), *_ordinary(rng, NEW_ROWS), {"sample_weight": weight})


TABLES: dict[str, Callable[[Generator], Case]] = {
    "ordinary": partial(_independent, _ordinary, ROWS),
    "weak signal": partial(_independent, partial(_weak_signal, 0.15), ROWS),
    "pure noise": partial(_independent, partial(_weak_signal, 0.0), ROWS),
    "repeats": _repeats,
    "groups": _groups,
    "tiny weights": _tiny_weights,
    "skew": partial(_independent, _skewed, ROWS),
    "few rows": partial(_independent, _ordinary, 30),
}


def run(methods: Sequence[str] = tuple(OURS), seeds: int = SEEDS) -> Figures:
    figures: Figures = {}
    for method in methods:
        for name, draw in TABLES.items():
            cases = (draw(np.random.default_rng(seed)) for seed in range(seeds))
            scores = [score(OURS[method].regressor(seed), case) for seed, case in enumerate(cases)]
            covered, error = np.transpose(scores)
            summary = {
                "mean_coverage": covered.mean(),
                "least_coverage": covered.min(),
                "median_error": np.median(error),
                "worst_error": error.max(),
            }
            figures |= labelled(f"{method}_{name}", summary)
    return figures


def score(model: Any, case: Case) -> tuple[float, float]:
    """The percentage of new rows covered, and their RMSE over that of the training mean."""
    with warnings.catch_warnings(action="ignore"):  # these tables are meant to draw warnings
        model.fit(case.x, case.y, **case.options)
        lower, upper = model.predict_interval(case.x_new, COVERAGE)
        errors = model.predict(case.x_new) - case.y_new
    trivial = np.average(case.y, weights=case.options.get("sample_weight")) - case.y_new
    covered = 100 * np.mean((lower <= case.y_new) & (case.y_new <= upper))
    return float(covered), float(np.linalg.norm(errors) / np.linalg.norm(trivial))
