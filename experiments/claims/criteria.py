"""Does DT-ELM need both the BIC and the Delta Test?"""

from typing import Any

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import DEFAULTS, dt_elm_with, sweep
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import geometric_mean, ratio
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
        f"With the {rule}, the error is {ratio(geometric_mean(loss[rule]))} times that of both "
        f"and the size {ratio(geometric_mean(growth[rule]))} times."
        for rule in alone
    )
    return Finding(
        {
            "Both together give fewer neurons than either alone": (growth[alone] > 1).all(axis=1),
            "Both together give a lower error than either alone": (loss[alone] > 1).all(axis=1),
        },
        "DT-ELM keeps a neuron only if it lowers both the BIC and the Delta Test. Here it also "
        f"grows with each alone, in ensembles of {MEMBERS} on {results.splits} splits. Each cell "
        "is the test MSE divided by that with both criteria, with a member's mean number of "
        f"neurons in brackets. {means} These are geometric means. In every case the candidate "
        "from each cluster of neurons is the one that lowers the training error most, and growth "
        f"stops at {DEFAULTS['max_neurons']} neurons.",
        loss.map(ratio) + neurons.map(" ({:.0f})".format),
        figure,
    )


CLAIM = Claim(
    "criteria", "3. Both criteria are needed", (Experiment("claims/criteria", measure),), judge
)
