"""Why do Ailerons and Elevators grow more than the published three or four neurons?

A variant of the method that explains them must also leave the other sets near their published
sizes, so Bank and Stocks serve as controls.
"""

import pandas as pd

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import dt_elm_with, sweep
from experiments.datasets import Split
from experiments.published import PUBLISHED
from experiments.reports import figures
from experiments.reports.markdown import as_printed, listing, number
from experiments.store import Record

MEMBERS = 5
NEAR = 1.5
VARIANTS = {
    "unchanged": jelm.dt_elm(),
    **{
        f"gain of {gain * 100:g}%": dt_elm_with([jelm.bic(), jelm.delta(min_improvement=gain)])
        for gain in (0.005, 0.02, 0.05)
    },
    **{f"patience {patience}": jelm.dt_elm(patience=patience) for patience in (200, 20)},
    "1,000 rows": jelm.dt_elm(delta_rows=1000),
}


def measure(split: Split, seed: int) -> Record:
    return sweep(seed, MEMBERS, split, VARIANTS.values())


def judge(results: Results) -> Finding:
    neurons = results.mean("neurons").set_axis(list(VARIANTS), axis="columns")
    loss = results.mean("loss").set_axis(list(VARIANTS), axis="columns")
    printed = PUBLISHED.xs("dt-elm").loc[neurons.index]
    excess = neurons.div(printed["neurons"], axis="index")
    near = (excess < NEAR) & (excess > 1 / NEAR)
    figure, (left, right) = figures.panels(2)
    figures.dots(left, excess.T, "neurons / published")
    figures.dots(right, relative(loss, "unchanged").T, "test MSE / the unchanged method's")
    table = neurons.map("{:.1f}".format) + loss.map(lambda value: f" (MSE {number(value)})")
    table["published"] = printed["neurons"].map(as_printed) + printed["mean"].map(
        lambda value: f" (MSE {as_printed(value)})"
    )
    return Finding(
        {f"Our size is within {NEAR} times the published one": near["unchanged"]},
        "Our DT-ELM keeps far more, so our reconstruction may differ from the source. Ensembles "
        f"of {MEMBERS} on {results.splits} splits try three variants: a neuron must lower the "
        "Delta Test by a given share (gain), growth ends sooner (patience), or the Delta Test "
        "uses a sample of the rows. The true difference would also leave "
        f"Bank and Stocks near their published sizes. {_explanation(near)}",
        table,
        figure,
    )


def _explanation(near: pd.DataFrame) -> str:
    if fitting := [str(variant) for variant in near if near[variant].all()]:
        return f"These variants come within {NEAR} times every published size: {listing(fitting)}."
    return f"No variant comes within {NEAR} times every size, so **the cause stays unexplained**."


CLAIM = Claim(
    "surplus",
    "5b. Three or four neurons on Ailerons and Elevators",
    (Experiment("claims/surplus", measure, ("ailerons", "elevators", "bank", "stocks"), splits=2),),
    judge,
)
