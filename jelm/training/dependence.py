"""Rows that are no test of each other: exact copies, and the rows of one group."""

import warnings

import numpy as np
import pandas as pd

from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.schema import Cells, Schema

_FEW_COPIES = 0.03  # of the rows; they move coverage by under a point
_FEWEST_DISTINCT = 20
_NUMBERING = 0.9  # of the rows have a number of their own, in a column that numbers them
_BY_CHANCE = 0.05  # rows like a given one that the table would hold if its columns were shuffled


def merge_copies(
    cells: Cells, outputs: Floats, weight: Floats, classes: bool, time: int | None
) -> tuple[Cells, Floats, Floats]:
    """If many rows are copies of others, add their weights to the originals and drop them."""
    if (original := _originals(cells, outputs, classes, time)) is None:
        return cells, outputs, weight
    kept = np.flatnonzero(original == np.arange(len(weight)))
    warnings.warn(
        f"{len(weight) - len(kept):,} of the {len(weight):,} rows are copies of others. Each "
        "is merged into its original, which gains its weight, so no row is tested on its own copy.",
        stacklevel=2,
    )
    return cells.take(kept), outputs[kept], np.bincount(original, weight)[kept].astype(np.float64)


def originals(x: pd.DataFrame, y: pd.Series, classes: bool) -> Ints | None:
    """For each row, the place of the row that a fit would merge it into; None if it merges none."""
    codes = pd.factorize(y)[0][:, None]
    return _originals(Schema.infer(x).read(x), codes, classes)


def group_means(groups: Ints | None, weight: Floats, values: Floats) -> Floats:
    """For each row, the weighted mean of `values` over its group."""
    if groups is None:
        return values
    sums = np.column_stack([np.bincount(groups, weight * column) for column in values.T])
    means: Floats = sums[groups] / np.bincount(groups, weight)[groups, None]
    return means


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


def _originals(
    cells: Cells, outputs: Values, classes: bool, time: int | None = None
) -> Ints | None:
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


def _copies(
    numbers: list[Values], codes: list[Values], outputs: Values, classes: bool
) -> Ints | None:
    """A copy stays in when its original is left out, and so makes any fit look good.

    But on a few categories rows repeat by nature, and each is evidence. So a row counts as a copy
    only if all rows with its inputs have its target too, and chance would not repeat those inputs.
    """
    count, columns = len(outputs), numbers + codes
    rows, cell = _repeated(columns, least=_FEW_COPIES * count)
    if len(rows) == 0:
        return None
    _, first, cell, size = np.unique_all(cell)
    firsts = rows[first]
    unanimous = np.bincount(cell, np.any(outputs[rows] != outputs[firsts[cell]], axis=1)) == 0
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
