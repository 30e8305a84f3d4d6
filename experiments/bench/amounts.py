"""Rule ELM beside LightGBM under the same loss, on counts, costs and quantiles."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import jelm
from experiments.bench.measure import Figures, labelled
from experiments.datasets import EXPOSED, split

SPLITS = 2
_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
_MEANS = {
    "poisson": ("motorcycle_claims", "doctor_visits", "children", "bike"),
    "tweedie": ("motorcycle_cost", "medical_spending"),
    "gamma": ("injury_claims", "ames", "diamonds"),
}
_SKEWED = ("ames", "bike", "check_times", "diamonds", "energy", "space_ga")
# A table, and the name of a deviance or else a quantile.
CASES: dict[str, list[tuple[str, Any]]] = {
    "means": [(name, loss) for loss, names in _MEANS.items() for name in names],
    "quantiles": [(name, level) for name in _SKEWED for level in (0.1, 0.9)],
}


def run() -> Figures:
    figures: Figures = {}
    for name, loss in CASES["means"] + CASES["quantiles"]:
        ours, theirs = (measure(fit, name, loss) for fit in (_rule_elm, _lightgbm))
        figures |= labelled(f"{name}_{loss}", {key: ours[key] / theirs[key] for key in ours})
    return figures


def measure(fit: Callable[..., Any], name: str, loss: Any) -> Figures:
    """The mean test loss, and the seconds of the last split, which is warm."""
    losses = []
    for seed in range(SPLITS):
        rows = split(name, seed)
        x, y, weight = _as_rates(rows.x_train, rows.y_train, name)
        new, truth, new_weight = _as_rates(rows.x_test, rows.y_test, name)
        began = time.perf_counter()
        predicted = fit(x, y, weight, loss)(new)
        seconds = time.perf_counter() - began
        if loss in _POWERS:
            options = {"sample_weight": new_weight, "power": _POWERS[loss]}
            losses.append(mean_tweedie_deviance(truth, predicted, **options))
        else:
            losses.append(mean_pinball_loss(truth, predicted, alpha=loss))
    return {"loss": float(np.mean(losses)), "seconds": seconds}


def _as_rates(x: pd.DataFrame, y: Any, name: str) -> tuple[pd.DataFrame, Any, Any]:
    if name not in EXPOSED:
        return x, y, np.ones(len(y))
    exposure = x.iloc[:, -1].to_numpy()
    return x.iloc[:, :-1], y / exposure, exposure


def _rule_elm(x: pd.DataFrame, y: Any, weight: Any, loss: Any) -> Any:
    chosen = loss if loss in _POWERS else jelm.losses.quantile(loss)
    return jelm.RuleELMRegressor(loss=chosen).fit(x, y, weight).predict


def _lightgbm(x: pd.DataFrame, y: Any, weight: Any, loss: Any) -> Any:
    """A fifth of the rows choose the number of trees, and then all rows are fitted."""
    from lightgbm import LGBMRegressor, early_stopping

    def typed(table: pd.DataFrame) -> pd.DataFrame:
        text = table.select_dtypes(exclude="number").columns
        table = table.astype(dict.fromkeys(text, "category"))
        return table.set_axis([f"x{place}" for place in range(table.shape[1])], axis=1)

    goal: Any = {"objective": loss} if loss in _POWERS else {"objective": "quantile", "alpha": loss}
    model = LGBMRegressor(n_estimators=3000, learning_rate=0.03, num_leaves=15, verbose=-1, **goal)
    x, tested = typed(x), np.arange(len(y)) < len(y) // 5
    test: Any = {"eval_set": [(x[tested], y[tested])], "eval_sample_weight": [weight[tested]]}
    stop: Any = [early_stopping(50, verbose=False)]
    model.fit(x[~tested], y[~tested], weight[~tested], callbacks=stop, **test)
    model.set_params(n_estimators=model.best_iteration_).fit(x, y, weight)
    return lambda new: model.predict(typed(new))
