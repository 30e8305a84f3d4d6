"""The 50-member Ensemble DT-ELM beside plain NumPy, each on every core."""

import numpy as np
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor

import jelm
from experiments.bench import plain_numpy
from experiments.bench.measure import Figures, isolated, labelled, peak_gigabytes, seconds
from experiments.datasets import split

SETS = ("bank", "ailerons", "elevators", "stocks", "boston")
MEMBERS, NUMPY_MEMBERS = 50, 2


def run() -> Figures:
    figures: Figures = {}
    for name in SETS:
        theirs, ours = _numpy_seconds(name), isolated(_jelm, name)
        figures |= labelled(name, {"numpy_seconds": theirs, **ours})
        figures[f"{name}_speedup"] = theirs / ours["seconds"]
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers
    return figures


def _numpy_seconds(name: str) -> float:
    """A few members, one to a core, scaled up to the whole ensemble."""
    rows = split(name, 0)
    task = delayed(seconds)
    times = Parallel(cpu_count())(
        task(plain_numpy.grow, rows.x_train.to_numpy(), rows.y_train, seed)
        for seed in range(NUMPY_MEMBERS)
    )
    return float(np.mean(times) * MEMBERS / cpu_count())


def _jelm(name: str) -> Figures:
    rows = split(name, 0)

    def fit_and_predict(model: jelm.DTELMRegressor) -> None:
        model.fit(rows.x_train, rows.y_train).predict(rows.x_test)

    fit_and_predict(jelm.DTELMRegressor(patience=1))  # compiles the same program
    return {"seconds": seconds(fit_and_predict, jelm.DTELMRegressor()), "peak_gb": peak_gigabytes()}
