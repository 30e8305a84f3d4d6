"""The Explainable Boosting Machine: the accurate model that people pick when they must read it."""

from third_party_baselines.interface import Estimator, Learner


def _build(kind: str, seed: int) -> Estimator:
    from interpret import glassbox

    model: Estimator = getattr(glassbox, f"ExplainableBoosting{kind}")(random_state=seed, n_jobs=-1)
    return model


EBM = Learner(
    "EBM",
    setup="The Explainable Boosting Machine of interpret-core, with its defaults, on every core.",
    regressor=lambda seed: _build("Regressor", seed),
    classifier=lambda seed: _build("Classifier", seed),
    package="interpret",
)
