"""Is there really no parameter to tune? Vary the two that DT-ELM has."""

import pandas as pd

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import DEFAULTS, sweep
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import ratio
from experiments.store import Record

MEMBERS = 10
MARGIN = 0.1
# Multiples of the default. One setting moves at a time.
SCALES = (0.25, 0.5, 1, 2, 4)
PATIENCES = (0.01, 0.1, 1, 4)
GRID = sorted({(scale, 1.0) for scale in SCALES} | {(1.0, patience) for patience in PATIENCES})


def measure(split: Split, seed: int) -> Record:
    # Both settings are traced, so the whole grid runs on one compiled program.
    methods = (
        jelm.dt_elm(scale=scale * DEFAULTS["scale"], patience=patience * DEFAULTS["patience"])
        for scale, patience in GRID
    )
    return sweep(seed, MEMBERS, split, methods)


def judge(results: Results) -> Finding:
    grid = results.mean("loss")
    by_scale = relative(pd.DataFrame({s: grid[GRID.index((s, 1))] for s in SCALES}), 1)
    by_patience = relative(pd.DataFrame({p: grid[GRID.index((1, p))] for p in PATIENCES}), 1)
    figure, (left, right) = figures.panels(2)
    figures.lines(left, by_scale, "weight scale / the default", "test MSE / the default's")
    figures.lines(right, by_patience, "patience / the default", "test MSE / the default's")
    varied = {"scale": by_scale.drop(columns=1), "patience": by_patience.drop(columns=1)}
    columns = {f"{name} × {k:g}": frame[k] for name, frame in varied.items() for k in frame}
    return Finding(
        {
            f"No {name} tried lowers the error by {MARGIN:.0%}": frame.min(axis=1) > 1 - MARGIN
            for name, frame in varied.items()
        },
        "`scale` is the size of the random weights, and `patience` is the number of rejections in "
        f"a row that ends growth. Each is varied alone, in ensembles of {MEMBERS} on "
        f"{results.splits} splits. The best value is picked by the test rows, which overstates "
        "what tuning would gain.",
        pd.DataFrame(columns).map(ratio),
        figure,
    )


CLAIM = Claim(
    "sensitivity", "4. No parameter to tune", (Experiment("claims/sensitivity", measure),), judge
)
