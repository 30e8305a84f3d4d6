"""Each method's warm fit on 20,000 and on 200,000 rows of 20 columns."""

from typing import Any

import numpy as np
from sklearn.base import clone

from experiments.bench.measure import Figures, friedman, isolated, labelled, peak_gigabytes, seconds
from experiments.methods import OURS
from experiments.runner import console

FEWER, MORE = 20_000, 200_000
DT_ELM_MEMBERS = 4  # members are fitted a few at a time, so more of them only take longer


def run() -> Figures:
    figures: Figures = {}
    for name in OURS:
        figures |= labelled(name, isolated(_scale, name))
    return figures


def _scale(name: str) -> Figures:
    model: Any = OURS[name].regressor(0)
    if name == "dt-elm":
        model.set_params(num_members=DT_ELM_MEMBERS)
    warm_up = clone(model)
    if "patience" in model.get_params():
        warm_up.set_params(patience=1)  # compiles the same program
    figures = {}
    for rows in (FEWER, MORE):
        x, y = friedman(rows)
        warm_up.fit(x, y)
        figures[f"{rows}_seconds"] = seconds(model.fit, x, y)
        console.print(f"{name} on {rows:,} rows: {figures[f'{rows}_seconds']:.1f} s")
        figures[f"{rows}_neurons"] = float(np.mean(model.n_neurons_))
    ratio = figures[f"{MORE}_seconds"] / figures[f"{FEWER}_seconds"]
    return figures | {"ratio": ratio, "peak_gb": peak_gigabytes()}
