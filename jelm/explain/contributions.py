"""Exact Shapley values of a sum of rules, with the columns of X as the players.

For one rule, the worth of a set S of its p columns is its mean over the training rows when the
columns in S are fixed at the explained row's values:

    v(S) = (the product of the conditions on S, at that row) · (the mean product of the others)

    φᵢ = Σ_{S ∌ i} (v(S ∪ i) − v(S)) / (p · C(p − 1, |S|))

So each φᵢ is a fixed combination of the products of the rule's conditions.
"""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import comb

from jelm.tabular.cells import Floats, Ints, Rows, take
from jelm.tabular.encoder import Staged, chunks
from jelm.tabular.fitted import Background, Fitted, answers
from jelm.tabular.rule_set import RuleSet, Shape, blocks
from jelm.tabular.uncertainty import log_odds

_PERCENTILES = np.linspace(0, 1, 101)


class Products:
    """Every product of some of a rule's conditions. Rules extend each other, so many are shared.

    `places[r, s]` numbers the product of those conditions of rule r whose bits are set in s.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._conditions, self.count = rules.conditions, 1 + len(rules.conditions.a)
        self.places = np.zeros((len(rules.rules), 1), np.intp)  # product 0 is the empty one
        self._pairs: list[tuple[Ints, Ints]] = []
        for factor in 1 + rules.rules.T[:, :, None].astype(np.intp):
            longer, new = self.places + factor, (self.places > 0) & (factor > 0)
            pairs, numbers = np.unique_inverse((self.places * self.count + factor)[new])
            longer[new] = self.count + numbers
            self._pairs.append(np.divmod(pairs, self.count))
            self.count, self.places = self.count + len(pairs), np.hstack([self.places, longer])

    def in_blocks(self, x: Floats) -> Iterator[tuple[slice, Floats]]:
        """The products, shaped (products, rows), for the readings of a few rows at a time."""
        for rows in blocks(len(x), self.count):
            some, end = x[rows], 1 + len(self._conditions.a)
            values = np.empty((self.count, len(some)))
            values[0], values[1:end] = 1, self._conditions(some.T[self._conditions.reading])
            for shorter, factor in self._pairs:
                np.multiply(values[shorter], values[factor], out=values[end : end + len(factor)])
                end += len(factor)
            yield rows, values


def base_values(fitted: Fitted) -> Floats:
    """Each output's mean over the training rows, before it is bounded."""
    (rules, background), (matrix, offset) = fitted.explained, fitted.calibration
    levels = [part.of_series().level[0] for part in fitted.linear]
    linear = background.linear_means.sum(axis=1) + levels if fitted.linear else 0
    return (rules.intercept + background.means[:, -1] @ rules.weights + linear) @ matrix + offset


def contributions(fitted: Fitted, rows: Rows, named: Any, n_jobs: int | None) -> pd.DataFrame:
    """Each column's part of the answers for the output that is `named`, and then the base."""
    (rules, background), encoder = fitted.explained, fitted.encoder
    output = find_output(fitted, named)
    mix, products, schema = fitted.calibration[0] @ output, Products(rules), encoder.schema
    columns = len(schema.kinds)
    shapley = _shapley_matrix(rules, background.means, rules.weights @ mix, products, columns)
    table = np.full((len(rows), columns + 1), base_values(fitted) @ output, order="F")
    given = answers(fitted, rows, n_jobs)
    whole = log_odds(given) if fitted.labels else np.log(given[0]) if fitted.log_link else given[0]
    whole, usual = whole @ output, rules.intercept + background.means[:, -1] @ rules.weights
    for some in chunks(len(rows), fitted.num_inputs):
        staged, parts = encoder.stage(take(rows, some)), table[some, :-1]
        for block, values in products.in_blocks(fitted.inputs(staged)):
            parts[block] = (shapley @ values).T
        for k, part in enumerate(fitted.linear):
            own, places = part.of_series(staged), part.columns(schema)
            if part.series is not None and mix[k]:  # a series has its own level and size
                parts *= own.size[:, None]
                level = own.level - part.of_series().level
                parts[:, places[-1]] += level + (own.size - 1) * usual[k]
            terms = part.terms(staged.numbers, own) - background.linear_means[k]
            parts[:, places[: len(part.slots)]] += mix[k] * terms
        # What a bound takes from a prediction is shared out by the parts' sizes.
        missed, sizes = whole[some] - table[some].sum(axis=1), np.abs(parts)
        parts += sizes / np.maximum(sizes.sum(axis=1), 1e-300)[:, None] * missed[:, None]
    frame = rows if isinstance(rows, pd.DataFrame) else None
    names, base = list(encoder.schema.names if frame is None else frame.columns), "base"
    while base in names:
        base += "_"
    return pd.DataFrame(table, None if frame is None else frame.index, [*names, base], copy=False)


def output_names(fitted: Fitted) -> list[Any]:
    """A target's position, a class, or with several targets of classes a pair of the two."""
    if not fitted.labels:
        return list(range(len(fitted.scale.centre)))
    pairs = zip(_class_names(fitted), fitted.labels, strict=True)
    return [name for names, target in pairs for name in names[-target.width :]]


def _class_names(fitted: Fitted) -> list[list[Any]]:
    classes = [target.classes.tolist() for target in fitted.labels]
    paired = [[(target, label) for label in labels] for target, labels in enumerate(classes)]
    return classes if len(classes) == 1 else paired


def find_output(fitted: Fitted, output: Any) -> Floats:
    """The combination of the predictions, or of the log-odds, that `output` names."""
    names, classes = output_names(fitted), _class_names(fitted)
    if output is None and len(names) == 1:
        return np.ones(1)
    choices = dict(zip(names, np.eye(len(names)), strict=True))
    choices |= {own[0]: -choices[own[1]] for own in classes if len(own) == 2}
    if isinstance(output, Integral) and not any(isinstance(name, Real) for name in choices):
        # It is a position, which no label can be mistaken for.
        listed = classes[0] if len(classes) == 1 else names
        output = listed[int(output)] if 0 <= int(output) < len(listed) else output
    if output not in list(choices):
        some = ", ".join(map(repr, list(choices)[:12])) + ", …" * (len(choices) > 12)
        given = "" if output is None else f", not {output!r}"
        raise ValueError(f"say which output to explain: output= is one of {some}{given}")
    return choices[output]


def _shapley_matrix(
    total: RuleSet, means: Floats, effects: Floats, products: Products, columns: int
) -> sparse.csc_array:
    """The matrix that turns a row's products into its columns' Shapley values."""
    depth = total.columns.shape[1]
    bits, sets = 2 ** np.arange(depth), np.arange(2**depth)
    # A column's conditions form a set, which the first of them stands for.
    together = (total.columns[:, :, None] == total.columns[:, None]) @ bits
    leads = (together % bits == 0) & (total.columns >= 0)
    chosen = sets[:, None] & bits > 0
    rule, subset = np.nonzero((leads @ bits)[:, None] & sets == sets)
    factors = np.sum(together[rule] * chosen[subset], axis=1)
    worth = effects[rule] * means[rule, sets[-1] - factors]

    entry, lead = np.nonzero(leads[rule])
    players, inside = leads.sum(axis=1)[rule[entry]], chosen[subset[entry], lead]
    others = chosen.sum(axis=1)[subset[entry]] - inside
    ways = comb(np.arange(depth)[:, None], np.arange(depth))[players - 1, others]
    values = np.where(inside, 1, -1) * worth[entry] / (players * ways)
    places = total.columns[rule[entry], lead], products.places[rule, factors][entry]
    return sparse.csc_array((values, places), (columns, products.count))


def background_of(fitted: Fitted, staged: Staged, share: Floats) -> Background:
    """From the training rows, or some that stand for them, and each one's share."""
    rules = fitted.rules
    x, products, conditions = fitted.inputs(staged), Products(rules), rules.conditions
    means: Any = sum(np.einsum("pn,n->p", v, share[some]) for some, v in products.in_blocks(x))
    clearances = np.zeros(len(conditions.a) + 1)
    for reading, column in enumerate(x.T):
        values = np.r_[-np.inf, np.sort(column[~np.isnan(column)]), np.inf]
        thresholds = conditions.a[own := np.flatnonzero(conditions.reading == reading)]
        above = np.searchsorted(values, thresholds)
        clearances[own] = np.minimum(thresholds - values[above - 1], values[above] - thresholds)
    texts = zip(fitted.encoder.texts, staged.places, strict=True)
    supports = None
    if Shape.STRETCH in conditions.shape:
        each, mean = rules.values(x), means[products.places[:, -1:]]
        supports = np.array([(each != 0) @ share, np.sqrt((each - mean) ** 2 @ share)])
    percentiles = np.array([_percentiles(column, share) for column in staged.numbers.T])
    levels = tuple(1.0 * np.bincount(at + 1, share, len(t.levels) + 1)[1:] for t, at in texts)
    linear = np.array([share @ p.terms(staged.numbers, p.of_series(staged)) for p in fitted.linear])
    of_rules = means[products.places], clearances[rules.rules]
    return Background(*of_rules, percentiles, levels, linear, supports)


def _percentiles(values: Floats, share: Floats) -> Floats:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(_PERCENTILES), np.nan)
    below = np.cumsum(share[order])
    return np.asarray(values[order[np.searchsorted(below, _PERCENTILES * below[-1])]])
