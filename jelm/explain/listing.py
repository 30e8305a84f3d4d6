"""A model's rules as a table of text, effects and coverage."""

import math
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np
import pandas as pd

from jelm.core.model import Model, checked_model
from jelm.core.scaling import checked_rows
from jelm.explain.conditions import Describer, Phrase
from jelm.explain.contributions import background_of, output_names
from jelm.tabular.cells import Floats, Ints, column_labels
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.fitted import Fitted
from jelm.tabular.numbers import NumberEncoder
from jelm.tabular.rule_set import has_rules, rules_in_raw_units
from jelm.tabular.schema import Schema
from jelm.tabular.targets import OutputScale


def rule_table(fitted: Fitted) -> pd.DataFrame:
    """Rules that read the same are merged. The strongest has the largest |effect| √(c (1 − c)).

    That is the standard deviation of what a sharp rule of coverage c adds to the predictions. The
    rules for cases that training never had come last.
    """
    rules, background = fitted.explained
    used = np.flatnonzero(rules.weights.any(axis=1))
    phrases = _phrases(fitted, used)
    peaks = np.array([math.prod(each.peak for each in rule) for rule in phrases])
    effects = peaks[:, None] * rules.weights[used] @ fitted.calibration[0]
    coverages = np.minimum(background.means[used, -1] / np.maximum(peaks, 1e-300), 1)

    keys = [frozenset((p.text, p.labels) for p in rule if p.text) for rule in phrases]
    groups = pd.factorize(pd.Series(keys, dtype=object))[0]
    first = np.unique(groups, return_index=True)[1]
    texts = [" and ".join(p.text for p in phrases[i] if p.text) or "always" for i in first]
    effects = np.column_stack([np.bincount(groups, each) for each in effects.T])
    coverage = np.bincount(groups, coverages) / np.bincount(groups)
    spread = np.sqrt(coverage * (1 - coverage))
    if background.supports is not None:
        coverage, spread = background.supports[:, used[first]]

    # Targets may be in different units, and a class that a rule favours says more than the others.
    sizes = np.abs(effects) / fitted.scale.spread
    chosen = (effects if effects.shape[1] > 1 and fitted.flat_target else sizes).argmax(axis=1)
    columns = {
        "rule": pd.Series(texts, dtype=str),
        "effect": effects[np.arange(len(texts)), chosen].astype(float),
        "coverage": coverage,
    }
    if fitted.log_link:
        columns["factor"] = np.exp(columns["effect"])
    if len(names := output_names(fitted)) > 1:
        columns["output"] = pd.Series([names[each] for each in chosen])
        columns |= {f"effect_{name}": each for name, each in zip(names, effects.T, strict=True)}
    strength = np.where(rules.members[used[first]] < 0, -1, np.linalg.norm(sizes, axis=1) * spread)
    return pd.DataFrame(columns).iloc[np.argsort(-strength, kind="stable")].reset_index(drop=True)


def constant_values(fitted: Fitted) -> Floats:
    """Each output where no rule holds."""
    matrix, offset = fitted.calibration
    return fitted.explained[0].intercept @ matrix + offset


def list_rules(model: Model, x: Any) -> pd.DataFrame:
    """The rules of a model from `fit` or `fit_ensemble`, as an estimator's `rules_` gives them.

    Effects are in the target's units, or under a loss with a link in logarithms or log-odds.

    Args:
        model: its neurons must be rules, as those of `rule_elm()` are.
        x: the rows on which coverage is measured. A DataFrame's columns name the inputs.
    """
    values = np.atleast_2d(np.asarray(checked_rows(x, checked_model(model).units.inputs), float))
    if not has_rules(model):
        raise ValueError("only a model whose neurons are rules has rules: fit jelm.rule_elm()")
    model = jax.device_get(model)
    if model.member_weights is None:
        members = jax.tree.map(lambda leaf: leaf[None], model.network)
        model = Model(model.units, members, cast(Any, np.ones(1)))
    units = jax.tree.map(lambda a: a.astype(float), model.units)
    inputs, targets = units.inputs, units.targets
    none = np.zeros(len(inputs.centre))
    bounds = np.asarray(inputs.centre), none - np.inf, none + np.inf, none
    numbers = NumberEncoder(*bounds, inputs.centre, inputs.spread, none, none, none)
    encoder = Encoder(replace(Schema.infer(values), labels=column_labels(x)), numbers, (), ())
    scale = replace(OutputScale.identity(len(targets.centre)), **vars(targets))
    unused: Any = None
    fitted = Fitted(encoder, rules_in_raw_units(model, encoder, scale), unused, scale, False, ())
    fitted = replace(fitted, log_link=units.link == "log")
    share = np.full(len(values), 1 / len(values))
    return rule_table(replace(fitted, background=background_of(fitted, Staged(values, []), share)))


def _phrases(fitted: Fitted, used: Ints) -> list[list[Phrase]]:
    """For each rule, a phrase for each of its columns."""
    rules, background = fitted.explained
    describe, known = Describer(fitted), dict[bytes, Phrase]()

    def phrase(rule: int, column: int) -> Phrase:
        places = rules.rules[rule, own := rules.columns[rule] == column]
        if (key := places.tobytes()) not in known:
            known[key] = describe(places, background.clearances[rule, own])
        return known[key]

    return [
        [phrase(r, c) for c in dict.fromkeys(rules.columns[r].tolist()) if c >= 0] for r in used
    ]
