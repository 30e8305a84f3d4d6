"""Fitting and predicting a million rows of 20 columns."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from experiments.bench.measure import Figures, friedman, isolated, labelled, peak_gigabytes, seconds

ROWS = 1_000_000


def run() -> Figures:
    # Not at the top, or each measured process would hold the modules of every peer.
    from experiments.methods import METHODS, OURS

    figures: Figures = {}
    for name in ("catboost", "pool-elm", "rule-elm", "elm"):
        figures |= labelled(f"fit_{name}", isolated(_fit, METHODS[name].regressor(0)))
    for name in OURS:
        figures |= labelled(f"predict_{name}", isolated(_predict, OURS[name].regressor(0)))
    return figures


def _fit(model: Any) -> Figures:
    """A first fit, so jelm's time includes compiling."""
    jax.config.update("jax_enable_compilation_cache", False)
    (x, y), (x_test, y_test) = friedman(ROWS), friedman(50_000, seed=1)
    time = seconds(model.fit, pd.DataFrame(x, copy=False), y)
    mse = np.mean((model.predict(pd.DataFrame(x_test)) - y_test) ** 2)
    return {"seconds": time, "mse": float(mse), "peak_gb": peak_gigabytes()}


def _predict(model: Any) -> Figures:
    """How far the peak rises from a tenth of the rows to all of them, with the input in memory."""
    x, y = friedman(ROWS)
    model.fit(x[:1000], y[:1000])
    model.predict(x[: ROWS // 10])
    before = peak_gigabytes()
    time = seconds(model.predict, x)
    return {"seconds": time, "extra_mb": 1e3 * (peak_gigabytes() - before)}
