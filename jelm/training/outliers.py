"""Tell a mistyped value from a large one that is data, by whether the rest of its row agrees."""

import warnings

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.numbers import measure_tails
from jelm.tabular.schema import Cells, Schema
from jelm.tabular.targets import OutputScale
from jelm.training.linear import linked_slots, standardised

_TARGET_GAP = 20.0  # far looser than for inputs: a large target is often the one that matters
_LINK_GAP, _TIME_GAP = 1.5, 3.0
_MOST_ROWS = 8192  # of the ordinary ones, that wild ones are compared with
_MOST_LABELS = 16  # of a column, that may explain wild targets
_MISSED_BY = 6.0  # times the root mean square error of the other rows


def tame_targets(outputs: Floats, cells: Cells) -> None:
    """Clip, in place, the few targets that are far from the rest and that no input explains."""
    for y in outputs.T:
        median, _, tame = measure_tails(y, _TARGET_GAP, least=20)
        if len(tame) == len(y):
            continue
        wild, before = (y < tame[0]) | (y > tame[-1]), y.copy()
        y.clip(tame[0], tame[-1], out=y)
        for rows in _explained(wild, cells):  # one of these may be mistyped too
            distances = np.abs(before[rows] - median)
            usual = distances <= _TARGET_GAP * np.quantile(distances, 0.5, method="lower")
            y[rows] = before[rows].clip(before[rows][usual].min(), before[rows][usual].max())
        if len(changed := before[y != before]):
            warnings.warn(
                f"y has {len(changed):,} wild value(s), such as {changed[0]:g}, that lie far from "
                "the rest. No input explains them, so they are clipped.",
                stacklevel=2,
            )


def _explained(wild: Values, cells: Cells) -> list[Ints]:
    """Sets of wild rows that a small tree picks out, by cuts that are better than chance offers."""
    others = np.random.default_rng(0).permutation(np.flatnonzero(~wild))[:_MOST_ROWS]
    rows = np.r_[np.flatnonzero(wild)[:_MOST_ROWS], others]
    columns = []
    for column in cells.numbers.T:  # by rank, since the tree works in float32. Gaps come last.
        columns.append(np.searchsorted(np.unique(column[rows]), column).astype(np.float32))
    for codes in (text.codes + 1 for text in cells.texts):
        commonest = np.argsort(-np.bincount(codes[wild]), kind="stable")[:_MOST_LABELS]
        columns += [codes == code for code in commonest]
    x = np.column_stack(columns).astype(np.float32, copy=False)
    price = np.log2(len(rows) * x.shape[1]) / len(rows)  # in bits a row, of naming one cut
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=price, random_state=0)
    leaves = tree.fit(x[rows], wild[rows]).apply(x)
    found, shares = (
        np.bincount(leaves, wild),
        np.bincount(leaves, wild) / np.bincount(leaves).clip(1),
    )
    chosen = np.flatnonzero((found >= 2) & (shares > 3 * wild.mean()))
    return [np.flatnonzero(wild & (leaves == leaf)) for leaf in chosen]


def without_mistyped(
    schema: Schema, cells: Cells, outputs: Floats, time: int | None, direct_links: bool
) -> Cells:
    """Blank the values that lie far out in a column with a slope, where the target does not follow.

    One such value would flatten the slope. A time that is very far out would also hide the cycles.
    """
    if time is None and not direct_links:
        return cells
    numbers, odd = cells.numbers, np.zeros(cells.numbers.shape, bool)
    for slot, column in enumerate(numbers.T):
        odd[:, slot] = is_isolated(column, _LINK_GAP)
    if not len(suspects := np.flatnonzero(odd.any(axis=1))):
        return cells
    rows = np.random.default_rng(0).permutation(len(odd))[:_MOST_ROWS]
    usual = np.where(odd[rows], np.nan, numbers[rows])
    slots = linked_slots(usual, time, direct_links)
    x, origins, spreads = standardised(usual[:, slots], np.ones(len(rows)))
    y = OutputScale.fit(outputs[rows], np.ones(len(rows))).standardise(outputs)
    slopes = np.linalg.solve(x.T @ x + np.eye(len(slots)), x.T @ y[rows])
    distances = np.nan_to_num((numbers[suspects][:, slots] - origins) / spreads).clip(-1e30, 1e30)
    missed, if_blank = (
        np.linalg.norm(y[suspects] - each @ slopes, axis=1)
        for each in (distances, np.where(odd[suspects][:, slots], 0, distances))
    )
    noise = np.linalg.norm(y[rows] - x @ slopes) / len(rows) ** 0.5
    odd[suspects[missed <= np.maximum(_MISSED_BY * noise, 2 * if_blank)]] = False
    odd[:, np.setdiff1d(np.arange(len(odd.T)), slots)] = False
    if time is not None:
        odd[:, time] |= is_isolated(numbers[:, time])
    for slot in np.flatnonzero(odd.any(axis=0)).tolist():
        first, column = numbers[odd[:, slot], slot][0], schema.numeric[slot]
        value = np.datetime64(int(first), "s") if schema.kinds[column] == "date" else f"{first:g}"
        warnings.warn(
            f"column {schema.names[column]!r} has {odd[:, slot].sum():,} value(s) far from the "
            f"rest, such as {value}. They would bend its slope, so they count as missing.",
            stacklevel=2,
        )
    return cells._replace(numbers=np.where(odd, np.nan, numbers))


def is_isolated(column: Floats, gap: float = _TIME_GAP) -> Values:
    """Which few values lie over `gap` times as far from the median as all the rest."""
    known = column[~np.isnan(column)]
    tame = measure_tails(known, gap, least=20).tame if len(known) else np.zeros(1)
    return np.asarray((column < tame[0]) | (column > tame[-1]))
