"""Rows whose true values are known, and which of them are held out."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, TimeSeriesSplit

from jelm.evaluation import log, note
from jelm.spelling import counted, quoted
from jelm.training.odd_rows import originals

Positions = NDArray[np.intp]

FOLDS = 5
_FEWEST_FITTED = 5
_MOST_STRATIFIED_GROUPS = 5000  # more are slow to balance, and chance balances them well


@dataclass(frozen=True)
class LabelledRows:
    """Every part is indexed by the rows' numbers in the file, and named as it is there."""

    inputs: pd.DataFrame
    target: pd.Series
    weight: pd.Series | None = None
    group: pd.Series | None = None
    time: pd.Series | None = None
    exposure: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, positions: Positions) -> "LabelledRows":
        taken: Any = (None if p is None else p.iloc[positions] for p in vars(self).values())
        return LabelledRows(*taken)

    @property
    def sample_weight(self) -> NDArray[np.float64]:
        """The weights with a mean of 1, so that their unit does not move a linear model's ridge."""
        if self.weight is None:
            return np.ones(len(self))
        shares = self.weight.to_numpy(np.float64) / self.weight.max()  # their sum may overflow
        return np.asarray(shares / shares.mean())


def rows_where(chosen: pd.Series, which: str = "") -> str:
    """For a message: how many rows are `chosen`, and the first of them."""
    return f"{counted(int(chosen.sum()), 'row')}{which}, the first being row {chosen.idxmax()}"


def usable_rows(rows: LabelledRows, na_is_label: bool, hint: str = "") -> tuple[LabelledRows, int]:
    """The rows that have a target and a weight above 0, and how many had no target."""
    target = rows.target
    # R writes NA for a missing label. As an input it is one more category, which does no harm.
    written_na = target.isin(() if na_is_label or target.dtype != "category" else ["NA"])
    absent = target.isna() | written_na
    if absent.any():
        which = rows_where(absent, f" without a value of {quoted(target.name)}")
        log.warning(f"left out {which}{hint if written_na.any() else ''}")
        rows = rows.take(np.flatnonzero(~absent))
    if rows.weight is not None and len(rows):
        rows = rows.take(np.flatnonzero(_has_weight(rows.weight)))
    return rows, int(absent.sum())


def as_rates(rows: LabelledRows) -> LabelledRows:
    """The target for each unit of exposure, weighted by the exposure, if there is one."""
    if rows.exposure is None:
        return rows
    exposure = checked_exposure(rows.exposure)
    weight = exposure if rows.weight is None else exposure * rows.weight.to_numpy()
    return replace(rows, target=rows.target / exposure.to_numpy(), weight=weight)


def checked_exposure(exposure: pd.Series) -> pd.Series:
    if (faulty := ~(exposure > 0)).any():
        value = "blank" if np.isnan(first := exposure[faulty].iloc[0]) else f"{first:g}"
        raise ValueError(
            f"the exposure {quoted(exposure.name)} is {value} in row {faulty.idxmax()}, and must "
            f"be positive. It is not so in {counted(int(faulty.sum()), 'row')}"
        )
    return exposure


def _has_weight(weight: pd.Series) -> pd.Series:
    name = quoted(weight.name)
    for fault, faulty in {"blank": weight.isna(), "negative": weight < 0}.items():
        if faulty.any():
            advice = f"Give each a weight of 0 or more, or pass --skip-row {faulty.idxmax()}"
            raise ValueError(f"--weight {name} is {fault} in {rows_where(faulty)}. {advice}")
    zero = weight == 0
    if zero.all():
        raise ValueError(f"--weight {name} is 0 in every row")
    if zero.any():
        note(f"left out {rows_where(zero, ' of weight 0')}")
    return ~zero


class Split(NamedTuple):
    fitted: Positions
    held_out: Positions


def splits(rows: LabelledRows, has_classes: bool, seed: int) -> list[Split]:
    """The folds of a cross-validation. The first is the one to use alone."""
    strata = pd.factorize(rows.target)[0] if has_classes else np.zeros(len(rows), np.intp)
    groups = None if rows.group is None else rows.group.to_numpy()
    if rows.time is not None:
        folds = list(_by_time(rows.time))
        if groups is not None:
            folds = [_without_shared_groups(fold, groups, seed) for fold in folds]
    elif groups is not None:
        folds = _by_group(strata, groups, seed)
    elif (copied := originals(rows.inputs, rows.target, has_classes)) is not None:
        folds = _by_group(strata, copied, seed)  # or else a row would be tested on its copy
    else:
        folds = list(_at_random(strata, seed))

    faults = [_fault(fold, strata if has_classes else None, groups) for fold in folds]
    if all(faults):
        held_out = "whole groups" if rows.time is None else "the latest rows"
        raise ValueError(f"holding out {held_out} leaves {faults[0]}")
    return [fold for fold, fault in zip(folds, faults, strict=True) if not fault]


def _at_random(strata: Positions, seed: int) -> Iterator[Split]:
    """Unlike StratifiedKFold, this takes classes of any size, and never holds out a lone row."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    dealt = dealt[np.bincount(strata)[strata[dealt]] > 1]
    for fold in range(FOLDS):
        held_out = np.sort(dealt[fold::FOLDS])
        yield Split(np.delete(np.arange(len(strata)), held_out), held_out)


def _by_group(strata: Positions, groups: NDArray[np.integer], seed: int) -> list[Split]:
    """The folds, beginning with the one that is nearest to a fifth of the rows."""
    count, groups = len(np.unique(groups)), np.unique(groups, return_inverse=True)[1]
    # In scikit-learn 1.6, StratifiedGroupKFold's own shuffle moves no group.
    groups = np.random.default_rng(seed).permutation(count)[groups]
    can_stratify = count <= _MOST_STRATIFIED_GROUPS and np.bincount(strata).max() >= FOLDS
    splitter = StratifiedGroupKFold if can_stratify else GroupKFold
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of small classes
        folds = [Split(*pair) for pair in splitter(min(FOLDS, count)).split(strata, strata, groups)]
    return sorted(folds, key=lambda fold: abs(len(fold.held_out) - len(strata) / FOLDS))


def _by_time(time: pd.Series) -> Iterator[Split]:
    """Each fifth of the rows after all the earlier ones, latest first. Ties stay together."""
    dated = np.flatnonzero(time.notna())
    order = dated[np.argsort(time.to_numpy()[dated], kind="stable")]
    changes = np.flatnonzero(np.diff(time.to_numpy()[order]).astype(bool)) + 1
    periods = TimeSeriesSplit(FOLDS - 1).split(order) if len(order) >= FOLDS else [(0, changes)]
    starts = {changes[np.abs(changes - later[0]).argmin()] for _, later in periods}
    for end, start in pairwise([len(order), *sorted(starts, reverse=True)]):
        yield Split(np.sort(order[:start]), np.sort(order[start:end]))


def _without_shared_groups(fold: Split, groups: Positions, seed: int) -> Split:
    """Of the groups on both sides, half keep only their early rows, and half their late ones."""
    early, late = groups[fold.fitted], groups[fold.held_out]
    shared = np.random.default_rng(seed).permutation(np.intersect1d(early, late))
    fitted = fold.fitted[~np.isin(early, shared[::2])]
    return Split(fitted, fold.held_out[~np.isin(late, shared[1::2])])


def _fault(fold: Split, classes: Positions | None, groups: Positions | None) -> str | None:
    if len(fold.fitted) < _FEWEST_FITTED or not len(fold.held_out):
        return "too few rows to fit and to score"
    if classes is not None and not np.ptp(classes[fold.fitted]):
        return "only one class to learn from"
    if groups is not None and not np.ptp(groups[fold.fitted]):
        return "only one group to learn from"
    return None
