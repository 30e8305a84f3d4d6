"""Exact Shapley values of a sum of rules, with the columns of X as the players.

For one rule, the worth of a set S of its p columns is its mean over the training rows when the
columns in S are fixed at the explained row's values:

    v(S) = (the product of the factors on S, at that row) · (the mean product of the other factors)

    φᵢ = Σ_{S ∌ i} (v(S ∪ i) − v(S)) / (p · C(p − 1, |S|))

So each φᵢ is a fixed combination of the products of the rule's factors.
"""

import numpy as np
from scipy import sparse
from scipy.special import comb

from jelm.estimators.arrays import Floats
from jelm.estimators.encoding.encoder import chunks
from jelm.estimators.encoding.rows import Rows, take
from jelm.estimators.fitted import Fitted
from jelm.explain.background import background_of
from jelm.explain.products import Products
from jelm.explain.rule_sum import RuleSum, calibration


def base_values(fitted: Fitted) -> Floats:
    """Each output's mean over the training rows, before it is bounded."""
    total, background, (matrix, offset) = (
        RuleSum.of(fitted),
        background_of(fitted),
        calibration(fitted),
    )
    linear = background.linear_means.sum(axis=1) if fitted.linear else 0
    return (total.intercept + background.means[:, -1] @ total.weights + linear) @ matrix + offset


def contributions(fitted: Fitted, rows: Rows, output: Floats, answers: Floats) -> Floats:
    """Each column's part of the model's `answers` for `output`, and then the base."""
    total, background, encoder = RuleSum.of(fitted), background_of(fitted), fitted.encoder
    mix, products = calibration(fitted)[0] @ output, Products(total.rules)
    columns = len(encoder.schema.kinds)
    shapley = _shapley_matrix(total, background.means, total.weights @ mix, products, columns)
    table = np.full((len(rows), columns + 1), base_values(fitted) @ output, order="F")
    for some in chunks(len(rows), fitted.num_inputs):
        staged, parts = encoder.stage(take(rows, some)), table[some, :-1]
        for block, values in products.in_blocks(encoder.encode(staged)):
            parts[block] = (shapley @ values).T
        for part, means, share in zip(fitted.linear, background.linear_means, mix, strict=False):
            places = np.array(encoder.schema.numeric)[part.slots]
            parts[:, places] += share * (part.terms(staged.numbers) - means)
        # What a bound, or rounding, takes from a prediction is shared out by the parts' sizes.
        missed, sizes = answers[some] - table[some].sum(axis=1), np.abs(parts)
        parts += sizes / np.maximum(sizes.sum(axis=1), 1e-300)[:, None] * missed[:, None]
    return table


def _shapley_matrix(
    total: RuleSum, means: Floats, effects: Floats, products: Products, columns: int
) -> sparse.csc_array:
    """The matrix that turns a row's products into its columns' Shapley values."""
    depth = total.columns.shape[1]
    bits, sets = 2 ** np.arange(depth), np.arange(2**depth)
    # A column's factors form a set, which the first of them stands for.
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
    return sparse.csc_array((values, places), (columns, products.count)).astype(total.slopes.dtype)
