"""Is an ensemble more stable than one network, when only the key changes?"""

import pandas as pd

from experiments.claims.claim import Claim, Finding, Results
from experiments.claims.ensemble_size import POOL, SIZES
from experiments.reports import figures
from experiments.reports.markdown import geometric_mean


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
        "The table gives the standard deviation of the test MSE when only the random key changes, "
        f"as a percentage of that MSE. It uses the members of claim 1: {max(SIZES)} single "
        f"networks and only {max(SIZES) // 50} ensembles of fifty on each of {results.splits} "
        "splits, so the ensembles' figure is rough. The last column divides the two standard "
        "deviations in the MSE's own units, and its geometric mean is "
        f"{geometric_mean(narrowing):.0f}.",
        pd.DataFrame(table),
        figure,
    )


CLAIM = Claim("stability", "7. The ensemble is more stable", (POOL,), judge)
