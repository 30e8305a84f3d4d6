"""A default Rule ELM, simplified on its training rows, as a method that a study can run."""

from typing import Any, Self

import jelm
from third_party_baselines import Learner

RULES = 20, 50


class Simplified:
    def __init__(self, ensemble: Any, rules: int) -> None:
        self._ensemble, self._rules = ensemble, rules

    def fit(self, x: Any, y: Any) -> Self:
        self._short = self._ensemble.fit(x, y).simplify(x, max_rules=self._rules)
        return self

    def predict_proba(self, x: Any) -> Any:  # a study looks for it before the fit
        return self._short.predict_proba(x)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_short"), name)


def learner(rules: int) -> Learner:
    return Learner(
        f"Scorecard of {rules} rules",
        setup=f"The default Rule ELM, then `simplify(X, max_rules={rules})` on the training rows.",
        regressor=lambda seed: Simplified(jelm.RuleELMRegressor(random_state=seed), rules),
        classifier=lambda seed: Simplified(jelm.RuleELMClassifier(random_state=seed), rules),
    )
