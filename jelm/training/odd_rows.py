"""Rows that would mislead a fit: those with mistyped values, copies, and the rows of one group.

A mistyped value is told from a large one that is data by whether the rest of its row agrees.
Copies, and the rows of one group, are no test of each other.
"""

import numpy as np
import pandas as pd

from jelm.spelling import warn
from jelm.tabular.cells import Cells, Floats, Ints, Schema, Values
from jelm.tabular.numbers import measure_tails
from jelm.tabular.targets import OutputScale
from jelm.training.linear import Form, linked_slots, standardised

_TARGET_GAP = 20.0  # far looser than for inputs: a large target is often the one that matters
_LINK_GAP, _TIME_GAP = 1.5, 3.0
_MOST_ROWS = 8192  # of the ordinary ones, that wild ones are compared with
_MOST_LABELS = 16  # of a column, that may explain wild targets
_MISSED_BY = 6.0  # times the root mean square error of the other rows

_FEW_COPIES = 0.03  # of the rows; they move coverage by under a point
_FEWEST_DISTINCT = 20
_NUMBERING = 0.9  # of the rows have a number of their own, in a column that numbers them
_BY_CHANCE = 0.05  # rows like a given one that the table would hold if its columns were shuffled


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
            found = f"y has {len(changed):,} wild value(s), such as {changed[0]:g}"
            warn(f"{found}, far from the rest. No input explains them, so they are clipped.")


def _explained(wild: Values, cells: Cells) -> list[Ints]:
    """Sets of wild rows that a small tree picks out, by cuts that are better than chance offers."""
    from sklearn.tree import DecisionTreeClassifier  # it takes 17 MB, and few tables need it

    others = np.random.default_rng(0).permutation(np.flatnonzero(~wild))[:_MOST_ROWS]
    rows = np.r_[np.flatnonzero(wild)[:_MOST_ROWS], others]
    # By rank, since the tree works in float32. Gaps come last.
    columns = [np.searchsorted(np.unique(c[rows]), c).astype(np.float32) for c in cells.numbers.T]
    for codes in (text.codes + 1 for text in cells.texts):
        commonest = np.argsort(-np.bincount(codes[wild]), kind="stable")[:_MOST_LABELS]
        columns += [codes == code for code in commonest]
    x = np.column_stack(columns).astype(np.float32, copy=False)
    price = np.log2(len(rows) * x.shape[1]) / len(rows)  # in bits a row, of naming one cut
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=price, random_state=0)
    leaves = tree.fit(x[rows], wild[rows]).apply(x)
    found, sizes = np.bincount(leaves, wild), np.bincount(leaves).clip(1)
    chosen = np.flatnonzero((found >= 2) & (found / sizes > 3 * wild.mean()))
    return [np.flatnonzero(wild & (leaves == leaf)) for leaf in chosen]


def without_mistyped(schema: Schema, cells: Cells, outputs: Floats, form: Form) -> Cells:
    """Blank the values that lie far out in a column with a slope, where the target does not follow.

    One such value would flatten the slope. A time that is very far out would also hide the cycles.
    """
    if (time := form.time) is None and not form.direct_links:
        return cells
    numbers, odd = cells.numbers, np.zeros(cells.numbers.shape, bool)
    for slot, column in enumerate(numbers.T):
        odd[:, slot] = is_isolated(column, _LINK_GAP)
    if not len(suspects := np.flatnonzero(odd.any(axis=1))):
        return cells
    rows = np.random.default_rng(0).permutation(len(odd))[:_MOST_ROWS]
    usual = np.where(odd[rows], np.nan, numbers[rows])
    slots = linked_slots(usual, time, form.direct_links)
    x, origins, spreads = standardised(usual[:, slots], np.ones(len(rows)))
    y = OutputScale.fit(outputs[rows], np.ones(len(rows))).standardise(outputs)
    slopes = np.linalg.solve(x.T @ x + np.eye(len(slots)), x.T @ y[rows])
    distances = np.nan_to_num((numbers[suspects][:, slots] - origins) / spreads).clip(-1e30, 1e30)
    tried = np.array([distances, np.where(odd[suspects][:, slots], 0, distances)])
    missed, if_blank = np.linalg.norm(y[suspects] - tried @ slopes, axis=2)
    noise = np.linalg.norm(y[rows] - x @ slopes) / len(rows) ** 0.5
    odd[suspects[missed <= np.maximum(_MISSED_BY * noise, 2 * if_blank)]] = False
    odd[:, np.setdiff1d(np.arange(len(odd.T)), slots)] = False
    if time is not None:
        odd[:, time] |= is_isolated(numbers[:, time])
    for slot in np.flatnonzero(odd.any(axis=0)).tolist():
        first, column = numbers[odd[:, slot], slot][0], schema.numeric[slot]
        value = np.datetime64(int(first), "s") if schema.kinds[column] == "date" else f"{first:g}"
        warn(
            f"column {schema.names[column]!r} has {odd[:, slot].sum():,} value(s) far from the "
            f"rest, such as {value}. They would bend its slope, so they count as missing."
        )
    return cells._replace(numbers=np.where(odd, np.nan, numbers))


def is_isolated(column: Floats, gap: float = _TIME_GAP) -> Values:
    """Which few values lie over `gap` times as far from the median as all the rest."""
    known = column[~np.isnan(column)]
    tame = measure_tails(known, gap, least=20)[2] if len(known) else np.zeros(1)
    return np.asarray((column < tame[0]) | (column > tame[-1]))


def merge_copies(
    cells: Cells, outputs: Floats, weight: Floats, classes: bool, time: int | None
) -> tuple[Cells, Floats, Floats]:
    """If many rows are copies of others, add their weights to the originals and drop them."""
    if (original := _originals(cells, outputs, classes, time)) is None:
        return cells, outputs, weight
    kept = np.flatnonzero(original == np.arange(len(weight)))
    warn(
        f"{len(weight) - len(kept):,} of the {len(weight):,} rows are copies of others. Each "
        "is merged into its original, which gains its weight, so no row is tested on its own copy."
    )
    return cells.take(kept), outputs[kept], np.bincount(original, weight)[kept].astype(np.float64)


def originals(x: pd.DataFrame, y: pd.Series, classes: bool) -> Ints | None:
    """For each row, the place of the row that a fit would merge it into; None if it merges none."""
    codes = pd.factorize(y)[0][:, None]
    return _originals(Schema.infer(x).read(x), codes, classes, None)


def group_means(groups: Ints | None, weight: Floats, values: Floats) -> Floats:
    """For each row, the weighted mean of `values` over its group."""
    if groups is None:
        return values
    sums = np.column_stack([np.bincount(groups, weight * column) for column in values.T])
    return np.asarray(sums[groups] / np.bincount(groups, weight)[groups, None])


def design_effect(groups: Ints | None, weight: Floats, *tables: Floats) -> float:
    """1 + (m − 1) · Π ρ: how many rows of a group say as much as one row on its own.

    m is the size of a row's group, and ρ each table's correlation within groups (Moulton, 1986).
    """
    if groups is None:
        return 1.0
    pairs = np.sum(np.bincount(groups, weight) ** 2) - np.sum(weight**2)
    effect = pairs / np.sum(weight**2)
    for table in tables:
        products = variance = 0.0
        for column in table.T:
            centred = column - np.average(column, weights=weight)
            terms = weight * centred
            products += np.sum(np.bincount(groups, terms) ** 2) - np.sum(terms**2)
            variance += np.sum(terms * centred) / weight.sum()
        effect *= np.clip(products / (pairs * variance + 1e-30), 0, 1)
    return float(1 + effect)


def _originals(cells: Cells, outputs: Values, classes: bool, time: int | None) -> Ints | None:
    """Copies may differ in a column that only numbers the rows, unless that column is the time."""
    numbers, codes = list(cells.numbers.T), [text.codes for text in cells.texts]
    telling = [c for slot, c in enumerate(numbers) if slot == time or not _numbers_rows(c)]
    labels = [column for column in codes if not _numbers_rows(column)]
    found = _copies(telling, labels, outputs, classes) if telling or labels else None
    if found is None and len(telling + labels) < len(numbers + codes):
        return _copies(numbers, codes, outputs, classes)
    return found


def _numbers_rows(column: Values) -> bool:
    """Whether it holds whole numbers that seldom repeat. The first few rule most columns out."""
    return all(
        not np.any(some % 1 > 0) and len(pd.unique(some)) > _NUMBERING * len(some)
        for some in (column[:1000], column)
    )


def _copies(numbers: list[Values], codes: list[Values], y: Values, classes: bool) -> Ints | None:
    """A copy stays in when its original is left out, and so makes any fit look good.

    But on a few categories rows repeat by nature, and each is evidence. So a row counts as a copy
    only if all rows with its inputs have its target too, and chance would not repeat those inputs.
    """
    count, columns = len(y), numbers + codes
    # A sort rules most tables out, in a fraction of the memory that hashing takes.
    ordered = np.sort(columns[0])
    if count - 1 - np.count_nonzero(ordered[1:] > ordered[:-1]) < _FEW_COPIES * count:
        return None
    rows, cell = _repeated(columns, least=_FEW_COPIES * count)
    if len(rows) == 0:
        return None
    _, first, cell, size = np.unique_all(cell)
    firsts = rows[first]
    unanimous = np.bincount(cell, np.any(y[rows] != y[firsts[cell]], axis=1)) == 0
    chance = _chance(columns, len(numbers), firsts, size, classes)
    copied = unanimous & (count * chance < _BY_CHANCE)
    copies = int(np.sum(size[copied] - 1))
    if copies < _FEW_COPIES * count or count - copies < _FEWEST_DISTINCT:
        return None
    original = np.arange(count)
    original[rows[copied[cell]]] = firsts[cell[copied[cell]]]
    return original


def _repeated(columns: list[Values], least: float) -> tuple[Ints, Ints]:
    """The rows whose values all recur in another, and a code for those values; none if few."""
    rows, cell = np.arange(len(columns[0])), np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column[rows], use_na_sentinel=False)
        cell = pd.factorize(cell * len(values) + codes)[0]
        shared = np.bincount(cell)[cell] > 1
        rows, cell = rows[shared], cell[shared]
        if len(rows) <= least:
            return rows[:0], cell[:0]
    return rows, cell


def _chance(columns: list[Values], numeric: int, rows: Ints, size: Ints, classes: bool) -> Floats:
    """The chance of each row's values, by their shares among the rows that are not its repeats."""
    chance, rarest = np.ones((2, len(rows)))
    for place, column in enumerate(columns):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        share = (np.bincount(codes)[codes[rows]] - size) / np.maximum(len(column) - size, 1)
        if place >= numeric or len(values) <= 2:
            # One category may be the key of a lookup, so the rarest is no evidence of copying.
            share, rarest = np.maximum(share, rarest), np.minimum(share, rarest)
        elif classes:  # rounded numbers meet by chance, and a class that agrees says little more
            steps = np.unique(column[np.isfinite(column)]) / 2
            share = np.maximum(share, np.diff(steps).min() / np.ptp(steps))
        chance *= share
    return np.asarray(chance)
