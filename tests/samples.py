"""Small seeded tables. Tests share their shapes, so that they share compiled programs."""

import numpy as np
import pytest

import jelm

ROWS, INPUTS = 150, 3

PUBLISHED = {
    "dt_elm": lambda **options: jelm.dt_elm(**{"patience": 400, **options}),
    "loo_ielm": jelm.loo_ielm,
    "elm": jelm.elm,
    "op_elm": jelm.op_elm,
    "trop_elm": lambda **options: jelm.op_elm(trop=True, **options),
}
METHODS = {
    **PUBLISHED,
    "pool_elm": jelm.pool_elm,
    "rule_elm": lambda **options: jelm.rule_elm(**{"max_neurons": 48, **options}),
}


def mostly_slow(methods, quick=None):
    """As parameters for a test that compiles anew. Only `quick` runs in `make test`."""
    return [
        pytest.param(make, id=name, marks=[] if name == quick else pytest.mark.slow)
        for name, make in methods.items()
    ]


def signal(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, -1]


def table(seed=0, rows=ROWS, inputs=INPUTS, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1.5, 1.5, (rows, inputs))
    return x, signal(x) + noise * rng.normal(size=rows)


def unexplained(model, rows=ROWS):
    """The share of the signal's variance that `model` misses on fresh rows."""
    x, _ = table(seed=99, rows=rows)
    return float(np.mean((np.asarray(jelm.predict(model, x)) - signal(x)) ** 2) / signal(x).var())
