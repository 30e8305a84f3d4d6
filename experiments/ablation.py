"""`python -m experiments.ablation`: Pool ELM without each ingredient, on the development sets."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

import jelm
from experiments import command, datasets, environment
from experiments.command import WORKSPACE, Out, Sets
from experiments.reports import markdown
from experiments.runner import console
from experiments.store import write_text
from jelm.core.pool import Pool
from jelm.core.pool.boxes import Boxes
from jelm.core.pool.drawn import Linear
from jelm.core.pool.radial import Radial
from jelm.core.pool.refined import Refined
from jelm.core.pool.tuned import Tuned
from jelm.estimators.training import Plan

SPLITS, LARGE_SPLITS = 10, 3
LARGE = 2500  # rows
WHOLE = "nothing"
POOL = jelm.pool_elm()


def _without(kind: type) -> Pool:
    return replace(POOL, layers=tuple(layer for layer in POOL.layers if type(layer) is not kind))


def _changed(kind: type, **settings: float) -> Pool:
    def change(layer: Any) -> Any:
        changes = settings if type(layer) is kind else {}
        return replace(layer, **changes)

    return replace(POOL, layers=tuple(map(change, POOL.layers)))


VARIANTS = {
    WHOLE: POOL,
    "linear neurons": _without(Linear),
    "radial neurons": _without(Radial),
    "tuned neurons": _without(Tuned),
    "box neurons": _without(Boxes),
    "refined neurons": _without(Refined),
    "ranks in the warp": replace(POOL, rank_share=0.0),
    "log-odds for classes": replace(POOL, log_odds=False),
    "tuned: a width for each input": _changed(Tuned, freedom=1e-3),
    "tuned: taking out the skew": _changed(Tuned, unskew=False),
    "boxes: retrying recent cuts": _changed(Boxes, retry_share=0.0),
    "boxes: readout on all rows": _changed(Boxes, refit=0.0),
    "refined: ramps": _changed(Refined, ramp_pace=0.0),
    "refined: L1 on the gates": _changed(Refined, sparsity=0.0),
    "refined: decay set by the noise": _changed(Refined, decay=0.0),
    "blend: credit for averaging folds": replace(POOL, fold_credit=0.0),
    "blend: shares from quarters": replace(POOL, outside_quarter=1.0),
}


def measure(pool: Pool, split: datasets.Split, seed: int) -> float:
    """The test loss: MSE, or the Brier score."""
    base: Any = jelm.PoolELMClassifier if split.classify else jelm.PoolELMRegressor

    class Variant(base):  # type: ignore[misc]
        def _plan(self) -> Plan:
            plan: Plan = super()._plan()
            return plan._replace(method=pool)

    model = Variant(random_state=seed).fit(split.x_train, split.y_train)
    if split.classify:
        errors = model.predict_proba(split.x_test) - (split.y_test[:, None] == model.classes_)
    else:
        errors = model.predict(split.x_test) - split.y_test
    return float(np.mean(errors**2))


def measure_set(name: str) -> dict[str, float]:
    """Each variant's mean loss."""
    _, target = datasets.load(name)
    splits = list(datasets.splits(name, LARGE_SPLITS if len(target) > LARGE else SPLITS))
    return {
        variant: float(np.mean([measure(pool, split, seed) for seed, split in enumerate(splits)]))
        for variant, pool in VARIANTS.items()
    }


def report(results: dict[str, dict[str, float]]) -> str:
    """A table of each variant's loss, as a multiple of the whole pool's."""

    def row(variant: str) -> list[str]:
        ratios = {name: losses[variant] / losses[WHOLE] for name, losses in results.items()}
        ranked = sorted(ratios, key=ratios.__getitem__)
        extremes = (f"{ratios[name]:.2f} ({name})" for name in (ranked[-1], ranked[0]))
        return [variant, f"{markdown.geometric_mean(ratios.values()):.3f}", *extremes]

    rows = [row(variant) for variant in VARIANTS if variant != WHOLE]
    return markdown.table(["without", "geometric mean", "highest", "lowest"], rows)


def main(sets: Sets = None, out: Out = WORKSPACE) -> None:
    """Leave out each ingredient of Pool ELM in turn. Results are saved after every set."""
    names = tuple(datasets.DEV) if sets is None else command.choose("--sets", sets, datasets.DEV)
    results: dict[str, dict[str, float]] = {}
    saved = {"environment": environment.describe(), "sets": results}
    for number, name in enumerate(names, start=1):
        console.print(f"[{number}/{len(names)}] {name}")
        results[name] = measure_set(name)
        write_text(out / "ablation.json", json.dumps(saved, indent=1) + "\n")
    print(report(results))


if __name__ == "__main__":
    command.launch(main)
