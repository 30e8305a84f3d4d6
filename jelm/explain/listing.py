"""A model's rules as a table of text, effects and coverage."""

import math

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Floats
from jelm.estimators.fitted import Fitted
from jelm.explain.background import background_of
from jelm.explain.conditions import Condition, Factors, Reader
from jelm.explain.rule_sum import RuleSum, calibration, output_names


def rule_table(fitted: Fitted) -> pd.DataFrame:
    """Rules that read the same are merged. The strongest has the largest |effect| √(c (1 − c)).

    That is the standard deviation of what a sharp rule of coverage c adds to the predictions.
    """
    total, background = RuleSum.of(fitted), background_of(fitted)
    conditions = _conditions(fitted, total)
    peaks = np.array([math.prod(each.peak for each in rule) for rule in conditions])
    effects = peaks[:, None] * total.weights @ calibration(fitted)[0]
    coverages = np.minimum(background.means[:, -1] / np.maximum(peaks, 1e-300), 1)

    keys = [frozenset((c.text, c.labels) for c in rule if c.text) for rule in conditions]
    groups = pd.factorize(pd.Series(keys, dtype=object))[0]
    first = np.unique(groups, return_index=True)[1]
    texts = [" and ".join(c.text for c in conditions[i] if c.text) or "always" for i in first]
    effects = np.column_stack([np.bincount(groups, each) for each in effects.T])
    coverage = np.bincount(groups, coverages) / np.bincount(groups)

    # A class that a rule favours says more than one that it speaks against.
    main = effects if effects.shape[1] > 1 and fitted.flat_target else _sizes(fitted, effects)
    chosen = main.argmax(axis=1)
    columns = {
        "rule": pd.Series(texts, dtype=str),
        "effect": effects[np.arange(len(texts)), chosen].astype(float),
        "coverage": coverage,
    }
    if len(names := output_names(fitted)) > 1:
        columns["output"] = pd.Series([names[each] for each in chosen])
        columns |= {f"effect_{name}": each for name, each in zip(names, effects.T, strict=True)}
    strength = np.linalg.norm(_sizes(fitted, effects), axis=1) * np.sqrt(coverage * (1 - coverage))
    return pd.DataFrame(columns).iloc[np.argsort(-strength, kind="stable")].reset_index(drop=True)


def constant_values(fitted: Fitted) -> Floats:
    """Each output where no rule holds."""
    matrix, offset = calibration(fitted)
    return RuleSum.of(fitted).intercept @ matrix + offset


def _sizes(fitted: Fitted, effects: Floats) -> Floats:
    """Targets may be in different units."""
    return np.abs(effects) / fitted.scale.spread


def _conditions(fitted: Fitted, total: RuleSum) -> list[list[Condition]]:
    background = background_of(fitted)
    read, known = Reader(fitted.encoder, background.percentiles), dict[bytes, Condition]()
    table = np.stack([*total[:3], background.clearances], axis=-1, dtype=np.float64)

    def condition(column: int, factors: Floats) -> Condition:
        if (key := factors.tobytes()) not in known:
            known[key] = read(column, Factors(factors[:, 0].astype(int), *factors.T[1:]))
        return known[key]

    return [
        [condition(c, factors[columns == c]) for c in dict.fromkeys(columns.tolist()) if c >= 0]
        for columns, factors in zip(total.columns, table, strict=True)
    ]
