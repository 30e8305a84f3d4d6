"""Does an ensemble gain from more than fifty members?"""

import numpy as np

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import as_arrays, fit_members
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import geometric_mean
from experiments.store import Record

SIZES = (1, 2, 5, 10, 20, 50, 100, 200)
NO_GAIN = 0.02


def measure(split: Split, seed: int) -> Record:
    """Cut one pool of members into disjoint ensembles of each size, and score them all."""
    data, x_test, y_test = as_arrays(split)
    pool, _ = fit_members(seed, max(SIZES), data, jelm.dt_elm(), x_test)
    errors = np.asarray(pool - y_test, dtype=float)
    losses = [(errors.reshape(-1, size, len(y_test)).mean(1) ** 2).mean(1) for size in SIZES]
    return {
        "loss": [float(each.mean()) for each in losses],
        "variance": [float(each.var(ddof=1)) for each in losses[:-1]],
    }


def judge(results: Results) -> Finding:
    loss = relative(results.mean("loss").set_axis(SIZES, axis="columns"), 50)
    figure, (axes,) = figures.panels()
    figures.lines(axes, loss, "members", "test MSE / that of 50 members")
    axes.axvline(50, **figures.GUIDE)
    return Finding(
        {f"Going from 50 members to 200 gains less than {NO_GAIN:.0%}": loss[200] > 1 - NO_GAIN},
        f"On each of {results.splits} splits, {max(SIZES)} members are fitted, and divided into "
        "separate ensembles of the size that heads each column. The table gives their mean test "
        "MSE divided by that of 50 members. As a geometric "
        f"mean, one member has {geometric_mean(loss[1]):.3f}, ten have "
        f"{geometric_mean(loss[10]):.3f}, and 200 have {geometric_mean(loss[200]):.3f}.",
        loss.map("{:.3f}".format),
        figure,
    )


POOL = Experiment("claims/ensemble-size", measure)
CLAIM = Claim("ensemble-size", "1. No gain past fifty members", (POOL,), judge)
