"""Do equal weights do as well as non-negative least squares?"""

import jax
import jax.numpy as jnp
import pandas as pd

import jelm
from experiments.claims.claim import Claim, Experiment, Finding, Results, relative
from experiments.claims.fits import as_arrays, mse
from experiments.datasets import Split
from experiments.reports import figures
from experiments.reports.markdown import averages, number, ratio
from experiments.store import Record

MEMBERS = 50
MARGIN = 0.02


def measure(split: Split, seed: int) -> Record:
    data, x_test, y_test = as_arrays(split)
    key, method = jax.random.key(seed), jelm.dt_elm()
    model, _ = jelm.fit_ensemble(key, data, method, MEMBERS, weighting=jelm.nnls_weights)
    nnls = jnp.asarray(model.member_weights)
    weightings = jnp.stack([jnp.full_like(nnls, 1 / MEMBERS), nnls])
    both = weightings @ jelm.predict_members(model, x_test)
    return {"loss": mse(both, y_test).tolist(), "kept": int((nnls > 0).sum())}


def judge(results: Results) -> Finding:
    loss = results.mean("loss").set_axis(["equal", "NNLS"], axis="columns")
    nnls = relative(loss, "equal")["NNLS"]
    figure, (axes,) = figures.panels()
    figures.dots(axes, nnls.to_frame(), "test MSE with NNLS / with equal weights")
    table = {
        "MSE, equal": loss["equal"].map(number),
        "MSE, NNLS": loss["NNLS"].map(number),
        "NNLS / equal": nnls.map(ratio),
        "members that NNLS keeps": results.mean("kept")[0].map("{:.1f}".format),
    }
    return Finding(
        {f"NNLS lowers the error of equal weights by less than {MARGIN:.0%}": nnls > 1 - MARGIN},
        f"The same {MEMBERS} members are weighted by non-negative least squares (NNLS) on their "
        f"leave-one-out predictions, on {results.splits} splits. That multiplies the error by "
        f"{averages(nnls)}.",
        pd.DataFrame(table),
        figure,
    )


CLAIM = Claim(
    "weighting", "2. Equal weights work well", (Experiment("claims/weighting", measure),), judge
)
