"""The methods that read a Rule ELM. `jelm.explain` does the work, and loads when first needed."""

import warnings
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jelm.core.settings import size
from jelm.estimators.arrays import Floats
from jelm.estimators.calibration.sample import Sample
from jelm.estimators.importance import Importance

MAX_RULES = 1000


class Explaining:
    """For any estimator whose neurons are rules. The others raise an error that says so."""

    @property
    def rules_(self: Any) -> pd.DataFrame:
        """The rules, strongest first, with the columns `rule`, `effect` and `coverage`.

        `effect` is what a rule adds where it holds: in the target's units, or in log-odds.
        `coverage` is its share of the training rows. With several classes or targets, `output`
        names the one that `effect` is for, and further columns give the effect on each.
        """
        from jelm.explain.listing import rule_table

        return rule_table(self._model)

    @property
    def fidelity_(self: Any) -> float:
        """For a model from `simplify`: the R² of its answers against the original's, on `X`."""
        if (fidelity := self._model.fidelity) is None:
            raise AttributeError("only a model that simplify returned has fidelity_")
        return float(fidelity)

    def contributions(self: Any, X: Any, output: Any = None) -> pd.DataFrame:
        """Each column's part of each prediction: a column for each of X's, and then `base`.

        A row adds up to the prediction, or for two classes to the log-odds of `classes_[1]`. The
        parts are exact Shapley values, with the training rows as the background.

        Args:
            X: the rows to explain.
            output: with more than two classes, a class. With several targets, a target's
                position, or for classes a pair of that and a class.
        """
        from jelm.explain.contributions import contributions
        from jelm.explain.rule_sum import RuleSum, find_output, log_odds

        fitted = self._model
        RuleSum.of(fitted)
        rows, chosen = self._checked_rows(X), find_output(fitted, output)
        answers = _answers(self, rows)
        whole = log_odds(answers) if fitted.labels else answers[0]
        table = contributions(fitted, rows, chosen, whole @ chosen)
        is_frame, base = isinstance(rows, pd.DataFrame), "base"
        names = list(rows.columns if is_frame else fitted.encoder.schema.names)
        while base in names:
            base += "_"
        return pd.DataFrame(table, rows.index if is_frame else None, [*names, base], copy=False)

    def simplify(self: Any, X: Any, max_rules: int = 20) -> Any:
        """A new Rule ELM of at most `max_rules` rules, which follows this model on the rows of X.

        Its `fidelity_` says how closely. It keeps monotonic constraints, but has no intervals, and
        its probabilities only approximate this model's calibrated ones.
        """
        from jelm.estimators.named import ESTIMATORS
        from jelm.explain.rule_sum import RuleSum
        from jelm.explain.simplifying.model import simplified

        RuleSum.of(self._model)
        rows, most = self._checked_rows(X), size("max_rules", max_rules, most=MAX_RULES)
        if len(rows) < 2:
            raise ValueError("simplify needs at least 2 rows; the training rows suit it best")
        wanted, (fitted, x) = np.hstack(_answers(self, rows)), simplified(self._model, rows, most)

        short: Any = ESTIMATORS["rule-elm"][bool(fitted.labels)]()
        shared = short.get_params().keys() & self.get_params(deep=False).keys()
        settings = {name: deepcopy(getattr(self, name)) for name in shared}
        short.set_params(**settings | {"num_members": 1, "max_neurons": most})
        importance = Importance.of(Sample(x, x, np.ones(len(x))), fitted)
        short._adopt(fitted, importance, deepcopy(self.metadata_))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # said above
            errors = np.mean((np.hstack(_answers(short, rows)) - wanted) ** 2, axis=0)
        units = 1 if fitted.labels else fitted.scale.spread**2
        missed = np.sum(errors / units) / max(np.sum(wanted.var(axis=0) / units), 1e-9)
        short._fitted = replace(fitted, fidelity=float(1 - missed))
        return short


def _answers(model: Any, rows: Any) -> list[Floats]:
    """The predictions as one table, or a table of probabilities for each target."""
    if not model._model.labels:
        return [model.predict(rows).reshape(len(rows), -1)]
    chances = model.predict_proba(rows)
    return chances if isinstance(chances, list) else [chances]
