"""Does an ensemble gain from more than fifty members?"""

import numpy as np

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import as_arrays, fit_members
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import averages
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
        f"On {results.splits} splits, {max(SIZES)} members are divided into ensembles of each "
        f"size. Relative to 50 members, the MSE is {averages(loss[1])} for one, "
        f"{averages(loss[5])} for five and {averages(loss[200], '{:.3f}'.format)} for 200.",
        loss.map("{:.3f}".format),
        figure,
    )


POOL = Experiment("claims/ensemble-size", measure)
CLAIM = Claim("ensemble-size", "1. No gain past fifty members", (POOL,), judge)
