"""Does DT-ELM need both the BIC and the Delta Test?"""

from typing import Any

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import DEFAULTS, dt_elm_with, sweep
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import averages, ratio
from experiments.store import Record

MEMBERS = 20
RULES: dict[str, list[Any]] = {
    "both": [jelm.bic(), jelm.delta()],
    "BIC alone": [jelm.bic()],
    "Delta Test alone": [jelm.delta()],
}


def measure(split: Split, seed: int) -> Record:
    return sweep(seed, MEMBERS, split, map(dt_elm_with, RULES.values()))


def judge(results: Results) -> Finding:
    loss = relative(results.mean("loss").set_axis(list(RULES), axis="columns"), "both")
    neurons = results.mean("neurons").set_axis(list(RULES), axis="columns")
    growth, alone = relative(neurons, "both"), list(RULES)[1:]
    figure, (left, right) = figures.panels(2)
    figures.dots(left, loss[alone], "test MSE / with both")
    figures.dots(right, growth[alone], "neurons / with both")
    means = " ".join(
        f"With the {rule}, the error is multiplied by {averages(loss[rule])} and the size by "
        f"{averages(growth[rule])}."
        for rule in alone
    )
    return Finding(
        {
            "Both together give fewer neurons than either alone": (growth[alone] > 1).all(axis=1),
            "Both together give a lower error than either alone": (loss[alone] > 1).all(axis=1),
        },
        f"Ensembles of {MEMBERS} grow with each criterion alone, on {results.splits} splits. Each "
        "cluster still offers the neuron with the least training error, and growth stops at "
        f"{DEFAULTS['max_neurons']} neurons. {means}",
        loss.map(ratio) + neurons.map(" ({:.0f} neurons)".format),
        figure,
    )


CLAIM = Claim(
    "criteria", "3. Both criteria are needed", (Experiment("claims/criteria", measure),), judge
)
