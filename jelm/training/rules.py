"""Finish a Rule ELM: its rules in the user's terms, and what they do with unknown values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from jelm.core.model import Model
from jelm.core.types import Method
from jelm.explain.contributions import background_of
from jelm.tabular.cells import Floats, Ints, Rows, take
from jelm.tabular.encoder import Staged, chunks
from jelm.tabular.fitted import Fitted
from jelm.tabular.rule_set import RuleSet, Shape, products, rules_in_raw_units
from jelm.tabular.targets import OutputScale
from jelm.tabular.uncertainty import Softmax, log_odds
from jelm.training.calibration import typical_rows, usage_rows
from jelm.training.examples import Examples

_BACKGROUND_ROWS = 4096
_UNKNOWN_ROWS = 2048  # on which the answer for an unknown value is set
_MOST_CHANGES = 2048  # pairs of a column and an output at a time, which bounds the memory
_MOST_STEPS = 30
_NEGLIGIBLE = 1e-3  # of the target's standard deviation, or in log-odds


def as_rule_set(fitted: Fitted, given: Examples, method: Method, doubt: Any, seed: int) -> Fitted:
    """Put one `RuleSet` in place of the networks, their scaling and their calibration."""
    assert isinstance(fitted.model, Model)
    assert fitted.stand_ins is not None
    rules = rules_in_raw_units(fitted.model, fitted.encoder, fitted.scale)
    staged, share = training_sample(fitted, given.rows, given.weight, seed)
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


def training_sample(fitted: Fitted, rows: Rows, weight: Floats, seed: int) -> tuple[Staged, Floats]:
    """The rows, or some that stand for them, and each one's share."""
    if len(weight) > _BACKGROUND_ROWS:
        chosen = typical_rows(weight, _BACKGROUND_ROWS, np.random.default_rng([seed, 2]))
        rows, weight = take(rows, chosen), np.ones(len(chosen))
    return fitted.encoder.stage(rows), weight / weight.sum()


def in_log_odds(fitted: Fitted) -> Fitted:
    """For a classifier whose rules will give calibrated log-odds themselves."""
    softmaxes = tuple(Softmax.identity(len(target.classes)) for target in fitted.labels)
    scale = OutputScale.identity(len(fitted.scale.centre))
    return replace(fitted, scale=scale, softmaxes=softmaxes, linear=())


def summarised(fitted: Fitted, staged: Staged, share: Floats, doubt: Any = None) -> Fitted:
    usage = usage_rows(fitted.inputs(staged), share, fitted.encoder)
    background = replace(background_of(fitted, staged, share), doubt=doubt)
    return replace(fitted, background=background, usage=usage)


def _condition_values(fitted: Fitted, staged: Staged) -> Iterator[Floats]:
    """For a block of rows at a time. float32 is several times as fast, and enough for means."""
    rules, x = fitted.rules, fitted.inputs(staged)
    for some in chunks(len(x), len(rules.rules) + 1):
        yield rules.condition_values(x[some], np.float32)


def _with_mean_conditions(fitted: Fitted, staged: Staged) -> RuleSet:
    """Where a column's value is unknown, a rule's conditions on it take their mean product."""
    rules = fitted.rules
    together = rules.columns[:, :, None] == rules.columns[:, None]  # (rules, depth, depth)
    unknown = np.isin(rules.columns, fitted.unlearnt_columns)
    leads = unknown & ~np.tril(together, -1).any(axis=2)  # the first condition on its column
    own = np.where(together, rules.rules[:, None], -1)[leads]
    sums = sum(products(each, own).sum(1, float) for each in _condition_values(fitted, staged))
    table = rules.table.copy()
    table[unknown, -1], table[leads, -1] = 1, sums / len(staged.numbers)
    # Rounding must not tell apart two copies of one condition.
    table[:, :, -1] = table[:, :, -1].round(9)
    parts = rules.effects, rules.members, rules.intercepts, rules.shares
    return RuleSet.of(rules.readings, table, *parts)


def with_unknown_cases(fitted: Fitted, staged: Staged) -> Fitted:
    """Add, for each column, a rule for an unknown value whose effect keeps the mean answer."""
    rules, readings, effects = fitted.rules, [], []
    columns = np.intersect1d(fitted.unlearnt_columns, rules.columns)
    for some in np.array_split(columns, 1 + len(columns) * len(rules.intercept) // _MOST_CHANGES):
        usual, *changes = _changes_if_unknown(fitted, staged, some)
        for column, change in zip(some, changes, strict=True):
            effect = _keeping_the_mean(fitted, usual, usual + change)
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


def _changes_if_unknown(fitted: Fitted, staged: Staged, columns: Ints) -> list[Floats]:
    """The rows' outputs, and then their change if each of `columns` alone were unknown."""
    rules, found = fitted.rules, []
    weights, if_missing = rules.weights.astype(np.float32), rules.table[:, :, -1]
    for each in _condition_values(fitted, staged):
        values = products(each, rules.rules)
        found.append([rules.intercept + values.T @ weights])
        for column in columns:
            own = (on_it := rules.columns == column).any(axis=1)
            blank = products(each, np.where(on_it, -1, rules.rules)[own])
            blank *= if_missing.prod(axis=1, where=on_it)[own, None]
            found[-1].append((blank - values[own]).T @ weights[own])
    return list(map(np.vstack, zip(*found, strict=True)))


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
