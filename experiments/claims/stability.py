"""Is an ensemble more stable than one network, when only the key changes?"""

import pandas as pd

from experiments.claims.claim import Claim, Finding, Results
from experiments.claims.ensemble_size import POOL, SIZES
from experiments.reports import figures
from experiments.reports.markdown import averages, rough


def judge(results: Results) -> Finding:
    spread = (results.mean("variance") ** 0.5).set_axis(SIZES[:-1], axis="columns")
    percent = 100 * spread / results.mean("loss").set_axis(SIZES, axis="columns")[spread.columns]
    narrowing = spread[1] / spread[50]
    figure, (axes,) = figures.panels()
    drawn = percent.drop(columns=100)  # two ensembles a split are too few for a deviation
    figures.lines(axes, drawn, "members", "standard deviation over keys, % of the test MSE")
    table = {
        "one member": percent[1].map("{:.1f}%".format),
        "fifty members": percent[50].map("{:.1f}%".format),
        "times narrower": narrowing.map("{:.1f}".format),
    }
    return Finding(
        {"Fifty members vary less than half as much as one": narrowing > 2},
        "When only the random key changes, one member's test MSE has "
        f"{averages(narrowing, rough)} times the standard deviation of an ensemble's. That is "
        f"rough, since claim 1's members make only {max(SIZES) // 50} ensembles of fifty a split.",
        pd.DataFrame(table),
        figure,
    )


CLAIM = Claim("stability", "7. The ensemble is more stable", (POOL,), judge)
