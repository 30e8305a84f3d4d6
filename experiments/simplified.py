"""A default Rule ELM, simplified on its training rows, as a method that a study can run."""

from typing import Any, Self

import jelm
from third_party_baselines import Learner

RULES = 50


class Simplified:
    def __init__(self, ensemble: Any) -> None:
        self._ensemble = ensemble

    def fit(self, x: Any, y: Any) -> Self:
        self._short = self._ensemble.fit(x, y).simplify(x, max_rules=RULES)
        return self

    def predict_proba(self, x: Any) -> Any:  # a study looks for it before the fit
        return self._short.predict_proba(x)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_short"), name)


LEARNER = Learner(
    f"Rule ELM, simplified to {RULES} rules",
    setup=f"The default Rule ELM, then `simplify(X, max_rules={RULES})` on the training rows.",
    regressor=lambda seed: Simplified(jelm.RuleELMRegressor(random_state=seed)),
    classifier=lambda seed: Simplified(jelm.RuleELMClassifier(random_state=seed)),
)
