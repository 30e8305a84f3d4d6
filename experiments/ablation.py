"""`python -m experiments.ablation`: Pool ELM's or Rule ELM's loss without each ingredient."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import jelm
from experiments import command, datasets, environment
from experiments.command import WORKSPACE, Out, Sets
from experiments.reports import markdown
from experiments.runner import console
from jelm.core.pool.method import Pool
from jelm.estimators.named import ESTIMATORS

SPLITS, LARGE_SPLITS = 3, 1
LARGE = 2500  # rows
WHOLE = "nothing"
POOL = jelm.pool_elm()
LINEAR, TREES, NET, NOISY_NET = range(4)


def _without(place: int) -> Pool:
    return replace(POOL, layers=POOL.layers[:place] + POOL.layers[place + 1 :])


def _changed(*places: int, **settings: Any) -> Pool:
    layers: list[Any] = list(POOL.layers)
    for place in places:
        layers[place] = replace(layers[place], **settings)
    return replace(POOL, layers=tuple(layers))


POOLS = {
    WHOLE: POOL,
    "the linear ELM": _without(LINEAR),
    "the trees": _without(TREES),
    "the net": _without(NET),
    "the net with dropout": _without(NOISY_NET),
    "ranks in the warp": replace(POOL, rank_share=0.0),
    "the link": replace(POOL, curved=False),
    "trees: cuts across two inputs": _changed(TREES, pair_share=0.0),
    "trees: retrying recent cuts": _changed(TREES, retry_share=0.0),
    "trees: readout on all rows": _changed(TREES, refit=0.0),
    "nets: ramps": _changed(NET, NOISY_NET, ramp_pace=0.0),
}


def _drawing(method: Any, **settings: float) -> Any:
    family = method.family
    return replace(method, family=replace(family, settings=replace(family.settings, **settings)))


def _bic(method: Any, **settings: Any) -> Any:
    return replace(method, rule=(replace(method.rule[0], **settings),))


Change = Callable[[Any], Any]  # from the estimator's own method to the variant
RULE_ELMS: dict[str, Change] = {
    WHOLE: lambda method: method,
    "rules of more than one factor": lambda method: replace(method, family=jelm.rules(depth=1)),
    "inputs drawn by the residual": lambda method: _drawing(method, guided=0.0),
    "draws near the best few": lambda method: _drawing(method, nearby=0.0),
    "the lighter penalty": lambda method: _bic(method, penalty=np.asarray(1.0)),
    "the allowance for unequal noise": lambda method: _bic(method, unequal_noise=0.0),
    "the logistic readout": lambda method: replace(method, readout=jelm.rule_elm().readout),  # type: ignore[attr-defined]
}
VARIANTS: dict[str, dict[str, Change]] = {
    "pool-elm": {name: partial(lambda pool, _: pool, pool) for name, pool in POOLS.items()},
    "rule-elm": RULE_ELMS,
}
RULE_MEMBERS = 4


def measure(method: str, change: Change, split: datasets.Split, seed: int) -> float:
    """The test loss: MSE, or the Brier score."""
    base: Any = ESTIMATORS[method][split.classify]

    class Variant(base):  # type: ignore[misc]
        def _method(self, *arguments: Any) -> Any:
            return change(super()._method(*arguments))

        def _loss(self) -> Any:
            """A changed method is no longer a call that the estimator could give another loss."""
            return jelm.losses.logistic() if len(set(split.y_train)) == 2 else super()._loss()

    members = {"num_members": RULE_MEMBERS} if method == "rule-elm" else {}
    model = Variant(random_state=seed, **members).fit(split.x_train, split.y_train)
    if split.classify:
        errors = model.predict_proba(split.x_test) - (split.y_test[:, None] == model.classes_)
    else:
        errors = model.predict(split.x_test) - split.y_test
    return float(np.mean(errors**2))


def _is_small(name: str) -> bool:
    return len(datasets.load(name)[1]) <= LARGE


def measure_set(method: str, name: str) -> dict[str, float]:
    """Each variant's mean loss."""
    splits = list(datasets.splits(name, SPLITS if _is_small(name) else LARGE_SPLITS))
    return {
        variant: float(np.mean([measure(method, change, each, i) for i, each in enumerate(splits)]))
        for variant, change in VARIANTS[method].items()
    }


def report(results: dict[str, dict[str, float]]) -> str:
    """A table of each variant's loss, as a multiple of the whole method's."""

    def row(variant: str) -> list[str]:
        ratios = {name: losses[variant] / losses[WHOLE] for name, losses in results.items()}
        ranked = sorted(ratios, key=ratios.__getitem__)
        extremes = (f"{ratios[name]:.2f} ({name})" for name in (ranked[-1], ranked[0]))
        middles = markdown.geometric_mean(ratios.values()), np.median(list(ratios.values()))
        return [variant, *(f"{middle:.3f}" for middle in middles), *extremes]

    rows = [row(variant) for variant in next(iter(results.values())) if variant != WHOLE]
    return markdown.table(["without", "mean", "median", "highest", "lowest"], rows)


def main(method: str = "pool-elm", sets: Sets = None, out: Out = WORKSPACE) -> None:
    """Leave out each ingredient of a method in turn, on the everyday and the small dev sets.

    Results are saved after every set.
    """
    (method,) = command.choose("--method", method, VARIANTS)[:1]
    known = datasets.EVERYDAY | datasets.DEV
    small = [name for name in datasets.DEV if sets is None and _is_small(name)]
    names = [*datasets.EVERYDAY, *small] if sets is None else command.choose("--sets", sets, known)
    results: dict[str, dict[str, float]] = {}
    store, saved = command.workspace(out), {"environment": environment.describe(), "sets": results}
    for number, name in enumerate(names, start=1):
        console.print(f"[{number}/{len(names)}] {name}")
        results[name] = measure_set(method, name)
        store.add_ablation(method, saved)
    print(report(results))


if __name__ == "__main__":
    command.launch(main)
