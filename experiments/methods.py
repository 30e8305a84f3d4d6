"""Every method that a study can run, and how one run of it is scored."""

from collections.abc import Callable
from functools import partial

import numpy as np

import jelm
from experiments import simplified
from experiments.datasets import DEV, EVERYDAY, Split
from experiments.runner import Job
from experiments.store import Record
from third_party_baselines import BASELINES, Estimator, Learner


def _ours(label: str, prefix: str, **settings: int) -> Learner:
    def builder(kind: str) -> Callable[[int], Estimator]:
        return lambda seed: getattr(jelm, prefix + kind)(random_state=seed, **settings)

    changed = ", ".join(f"`{name}={value}`" for name, value in settings.items()) or "their defaults"
    return Learner(
        label,
        setup=f"`jelm.{prefix}Regressor` and `jelm.{prefix}Classifier`, with {changed}.",
        regressor=builder("Regressor"),
        classifier=builder("Classifier"),
    )


OURS = {
    "pool-elm": _ours("Pool ELM", "PoolELM"),
    "rule-elm": _ours("Rule ELM", "RuleELM"),
    "dt-elm": _ours("Ensemble DT-ELM", "DTELM"),
    "op-elm": _ours("OP-ELM", "OPELM"),
    "elm": _ours("ELM", "ELM"),
    "loo-ielm": _ours("LOO-IELM", "LOOIELM"),
}
ONE_RULE_NETWORK = "one-rule-network"
SCORECARDS = {f"scorecard-{rules}": simplified.learner(rules) for rules in simplified.RULES}
BUILT_IN = {
    **OURS,
    ONE_RULE_NETWORK: _ours("One rule network", "RuleELM", num_members=1),
    **SCORECARDS,
    **BASELINES,
}
METHODS = dict(BUILT_IN)  # and whatever `own.add_method` adds

# On the larger everyday and development sets, fifty members would take longer than all the rest.
LARGE_ROWS, FEWER_MEMBERS = 2500, 5
_FEWER = _ours("Ensemble DT-ELM", "DTELM", num_members=FEWER_MEMBERS)


def uses_jelm(method: str) -> bool:
    """A user's own method may call jelm, so only the peers are known not to."""
    return method not in BASELINES


def job(method: str, dataset: str, split: int, folder: str = "runs") -> Job:
    measure = partial(_evaluate_on, method, dataset)
    return Job(f"{folder}/{method}", dataset, split, measure, uses_jelm(method))


def _evaluate_on(method: str, dataset: str, split: Split, seed: int) -> Record:
    large = dataset in EVERYDAY | DEV and len(split.y_train) + len(split.y_test) > LARGE_ROWS
    return evaluate(_FEWER if method == "dt-elm" and large else METHODS[method], split, seed)


def evaluate(learner: Learner, split: Split, seed: int) -> Record:
    """Fit and predict once. `loss` is the MSE, or for classes the Brier score if there is one."""
    model = learner.build(split.classify, seed).fit(split.x_train, split.y_train)
    if not split.classify:
        scores = {"loss": np.mean((model.predict(split.x_test) - split.y_test) ** 2)}
    elif hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        classes, chances = np.asarray(model.classes_), model.predict_proba(split.x_test)
        scores = {
            "loss": np.mean((chances - (split.y_test[:, None] == classes)) ** 2),
            "accuracy": 100 * np.mean(classes[chances.argmax(axis=1)] == split.y_test),
        }
    else:
        scores = {"accuracy": 100 * np.mean(model.predict(split.x_test) == split.y_test)}
    final_step = model.steps[-1][1] if hasattr(model, "steps") else model
    if hasattr(final_step, "n_neurons_"):
        scores["neurons"] = np.mean(final_step.n_neurons_)
    return {name: float(value) for name, value in scores.items()}
