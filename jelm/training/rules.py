"""Finish a Rule ELM: its rules in the user's terms, and what they do with unknown values."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from jelm.core.model import Model
from jelm.core.types import Method
from jelm.explain.contributions import background_of
from jelm.tabular.cells import Floats, Rows, take
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.fitted import Fitted
from jelm.tabular.rule_set import RuleSet, Shape, products, rules_in_raw_units
from jelm.tabular.targets import OutputScale
from jelm.tabular.uncertainty import Softmax, log_odds
from jelm.training.calibration import typical_rows, usage_rows
from jelm.training.examples import Examples

_BACKGROUND_ROWS = 4096
_UNKNOWN_ROWS = 2048  # on which the answer for an unknown value is set
_MOST_STEPS = 30
_NEGLIGIBLE = 1e-3  # of the target's standard deviation, or in log-odds


def as_rule_set(
    fitted: Fitted, examples: Examples, method: Method, doubt: Floats | None, seed: int
) -> Fitted:
    """Put one `RuleSet` in place of the networks, their scaling and their calibration."""
    assert isinstance(fitted.model, Model)
    assert fitted.stand_ins is not None
    rules = rules_in_raw_units(fitted.model, fitted.encoder, fitted.scale)
    staged, share = training_sample(fitted.encoder, examples.rows, examples.weight, seed)
    if logistic := method.loss is not None and method.loss.of_classes:
        matrix, offset = fitted.calibration
        intercepts = rules.intercepts @ matrix + offset / rules.shares.sum()
        rules = replace(rules, effects=rules.effects @ matrix, intercepts=intercepts)
        fitted = in_log_odds(fitted)
    fitted = replace(fitted, model=rules)
    # By least squares, a class's output is bounded before its softmax, so it keeps the stand-ins.
    if logistic or not fitted.labels:
        some = staged.take(typical_rows(share, _UNKNOWN_ROWS, np.random.default_rng(seed)))
        fitted = replace(fitted, model=_with_mean_conditions(fitted, some))
        fitted = with_unknown_cases(fitted, some)
    return summarised(fitted, staged, share, doubt)


def training_sample(
    encoder: Encoder, rows: Rows, weight: Floats, seed: int
) -> tuple[Staged, Floats]:
    """The rows, or some that stand for them, and each one's share."""
    if len(weight) > _BACKGROUND_ROWS:
        chosen = typical_rows(weight, _BACKGROUND_ROWS, np.random.default_rng([seed, 2]))
        rows, weight = take(rows, chosen), np.ones(len(chosen))
    return encoder.stage(rows), weight / weight.sum()


def in_log_odds(fitted: Fitted) -> Fitted:
    """For a classifier whose rules will give calibrated log-odds themselves."""
    softmaxes = tuple(Softmax.identity(len(target.classes)) for target in fitted.labels)
    scale = OutputScale.identity(len(fitted.scale.centre))
    return replace(fitted, scale=scale, softmaxes=softmaxes, linear=())


def summarised(fitted: Fitted, staged: Staged, share: Floats, doubt: Any = None) -> Fitted:
    usage = usage_rows(fitted.inputs(staged), share, fitted.encoder)
    background = replace(background_of(fitted, staged, share), doubt=doubt)
    return replace(fitted, background=background, usage=usage)


def _condition_values(fitted: Fitted, staged: Staged) -> Floats:
    """In float32, which is several times as fast, and enough for their means."""
    return fitted.rules.condition_values(fitted.inputs(staged), np.float32)


def _with_mean_conditions(fitted: Fitted, staged: Staged) -> RuleSet:
    """Where a column's value is unknown, a rule's conditions on it take their mean product."""
    rules = fitted.rules
    table, columns = rules.table.copy(), rules.columns
    each = _condition_values(fitted, staged)
    for depth, column in enumerate(columns.T):
        unknown = np.isin(column, fitted.unlearnt_columns)
        leads = unknown & (columns[:, :depth] != column[:, None]).all(axis=1)
        own = np.where(columns == column[:, None], rules.rules, -1)[leads]
        table[unknown, depth, -1] = 1
        table[leads, depth, -1] = products(each, own).mean(axis=1, dtype=float)
    # Rounding must not tell apart two copies of one condition.
    table[:, :, -1] = table[:, :, -1].round(9)
    return RuleSet.of(
        rules.readings, table, rules.effects, rules.members, rules.intercepts, rules.shares
    )


def with_unknown_cases(fitted: Fitted, staged: Staged) -> Fitted:
    """Add, for each column, a rule for an unknown value whose effect keeps the mean answer."""
    rules = fitted.rules
    each, readings, effects = _condition_values(fitted, staged), [], []
    values, weights = products(each, rules.rules), rules.weights.astype(each.dtype)
    usual, if_missing = (
        rules.intercept + values.T @ weights,
        np.nan_to_num(rules.table[:, :, -1], nan=1),
    )
    for column in np.intersect1d(fitted.unlearnt_columns, rules.columns):
        own = (on_it := rules.columns == column).any(axis=1)
        blank = products(each, np.where(on_it, -1, rules.rules)[own])
        blank *= if_missing.prod(axis=1, where=on_it)[own, None]
        changed = usual + (blank - values[own]).T @ weights[own]
        effect = _keeping_the_mean(fitted, usual, changed)
        if np.abs(effect / fitted.scale.spread).max() > _NEGLIGIBLE:
            readings.append(np.argmax(rules.sources == column))
            effects.append(effect)
    table = np.full((len(effects), *rules.table.shape[1:]), np.nan)
    table[:, 0] = np.reshape([(each, Shape.CONSTANT, 0, 0, 1) for each in readings], (-1, 5))
    members = np.r_[rules.members, [-1] * len(effects)].astype(int)
    parts = np.vstack([rules.effects, *effects]), members, rules.intercepts, rules.shares
    rules = RuleSet.of(rules.readings, np.concatenate([rules.table, table]), *parts)
    assert fitted.stand_ins is not None
    return replace(fitted, model=rules, stand_ins=replace(fitted.stand_ins, averaged=False))


def _keeping_the_mean(fitted: Fitted, usual: Floats, changed: Floats) -> Floats:
    """What to add to the `changed` outputs. For classes it is the mean probability that is kept."""
    if fitted.log_link:
        return np.asarray(logsumexp(usual, axis=0) - logsumexp(changed, axis=0))
    if not fitted.labels:
        return np.asarray(np.mean(usual - changed, axis=0))

    def mean_odds(outputs: Floats) -> Floats:
        return log_odds([each.mean(axis=0)[None] for each in fitted.chances(outputs)])[0]  # type: ignore[no-any-return]

    wanted, effect = mean_odds(usual), np.zeros(usual.shape[1])
    for _ in range(_MOST_STEPS):
        effect += (step := wanted - mean_odds(changed + effect))
        if np.abs(step).max() < _NEGLIGIBLE:
            break
    return effect
