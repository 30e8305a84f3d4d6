"""Text on its way to a network: a flag for each common level, and target means for many levels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.cells import Text, are_dates, read_text
from jelm.estimators.encoding.numeric import as_flags

_FEW_LEVELS = 16  # up to here, every level has a flag
_COMMON_LEVELS = 8  # beyond it, only this many
_MOST_MEANS = 64  # inputs for one column, however many outputs there are
_MOST_PLAIN_MEANS = 8
_PRIOR_ROWS = 5  # that a plain mean is shrunk by
_FOLDS = 10


@dataclass(frozen=True)
class TextEncoder:
    """Its outputs are the flags, then the means. A level never seen is zero in all: the average."""

    levels: tuple[str | None, ...]  # the commonest first; None stands for a missing value
    flag_shares: Floats  # of the rows, for each of the first levels
    means: Floats  # (levels, inputs): each level's mean target, shrunk towards the overall mean
    num_new: int = 0  # training rows that were encoded as a level never seen
    new_share: float = 0.0  # the same, as a share of the rows

    @classmethod
    def fit(
        cls,
        text: Text,
        target: Floats,
        share: Floats,
        groups: Ints,
        rng: np.random.Generator,
        always_means: bool = False,
    ) -> tuple[Self, Floats]:
        """Also returns the means for the training rows, each found without the row's own fold."""
        levels, codes = _by_frequency(text, share)
        shares = np.bincount(codes, share).astype(np.float64)
        if len(levels) <= _FEW_LEVELS:
            means: Floats = np.empty((len(levels), 0))
            if always_means and len(levels) > 3:  # or else every set of levels has a flag
                means = _plain_means(codes, target, share * len(share))
            return cls(levels, shares[: _flags_for(len(levels))], means), means[codes]
        means, crossed = _target_means(codes, target, share * len(share), groups, rng)
        new = int(np.count_nonzero(~crossed.any(axis=1)))
        return cls(levels, shares[:_COMMON_LEVELS], means, new, (new + 1) / len(codes)), crossed

    @classmethod
    def ranked(cls, text: Text, labels: pd.Series) -> Self:
        """For `labels` in their order: ranks in place of the means, and a flag for gaps."""
        ordered, gaps = read_text(labels).levels, float(np.mean(text.codes < 0))
        ranks = np.linspace(-1, 1, len(ordered))[:, None]
        if not gaps:
            return cls(tuple(ordered), np.zeros(0), ranks)
        return cls((None, *ordered), np.array([gaps]), np.vstack([0, ranks]))

    @property
    def width(self) -> int:
        return len(self.flag_shares) + int(self.means.shape[1])

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {level: place for place, level in enumerate(self.levels)}

    def look_up(self, text: Text) -> Ints:
        """Each row's place among the training levels, or -1 if it is new."""
        return np.array([self._places.get(level, -1) for level in [*text.levels, None]])[text.codes]

    def encode(self, places: Ints, means: Floats | None = None) -> Floats:
        flags = as_flags(places[:, None] == np.arange(len(self.flag_shares)), self.flag_shares)
        known = np.hstack([flags, self.means[places] if means is None else means])
        return np.where(places[:, None] >= 0, known, 0)

    def treatment(self) -> str:
        """What is done with the column, in words."""
        if len(self.levels) == 1:
            return "unused: constant or empty"
        levels = f"{len(self.levels):,} levels" + ", counting missing" * (None in self.levels)
        if self.means.size and len(self.flag_shares) <= 1:
            return f"{levels}; ranked in their order"
        if len(self.levels) <= _FEW_LEVELS:
            return f"{levels}; one-hot" + " and target-encoded" * bool(self.means.size)
        return f"{levels}; target-encoded, and the {len(self.flag_shares)} commonest one-hot"


def warn_if_misread(column: pd.Series, name: str, text: Text) -> None:
    """A stray word must not turn numbers or dates into categories unnoticed."""
    if len(text.levels) <= _FEW_LEVELS or isinstance(column.dtype, pd.CategoricalDtype):
        return
    numeric = pd.to_numeric(pd.Series(text.levels, dtype=object), errors="coerce").notna()
    guesses = ("numeric", "numeric", numeric), ("like dates", "datetime", are_dates(text.levels))
    for looks, converter, read in guesses:
        if read.mean() > 0.9:
            example = "" if read.all() else f", such as {text.levels[int(read.argmin())]!r:.60}"
            warnings.warn(
                f"column {name!r} looks {looks} but holds text{example}, so it is taken as "
                f"categories. Convert it with pandas.to_{converter}, or with astype('category') "
                "if that is meant.",
                stacklevel=2,
            )


def _flags_for(levels: int) -> int:
    return 1 if levels == 2 else levels


def _by_frequency(text: Text, share: Floats) -> tuple[tuple[str | None, ...], Ints]:
    """Renumber the levels that occur, so that the order of the rows does not matter."""
    levels = [*text.levels, None]
    codes = text.codes % len(levels)
    shares = np.bincount(codes, share, len(levels)).round(12).tolist()
    order = sorted(set(codes.tolist()), key=lambda code: (-shares[code], levels[code] or ""))
    places = np.zeros(len(levels), np.int32)
    places[order] = np.arange(len(order))
    return tuple(levels[code] for code in order), places[codes]


def _plain_means(codes: Ints, target: Floats, weight: Floats) -> Floats:
    """Means by level. With few levels, a row has too little part in its own to need a fold."""
    sums = np.column_stack([np.bincount(codes, weight * output) for output in target.T])
    means: Floats = sums / (np.bincount(codes, weight)[:, None] + _PRIOR_ROWS)
    spreads = np.sqrt(np.bincount(codes, weight) @ means**2 / weight.sum())
    telling = np.sort(np.argsort(-spreads, kind="stable")[:_MOST_PLAIN_MEANS])
    return means[:, telling] / np.maximum(spreads[telling], 0.01)  # type: ignore[no-any-return]


def _target_means(
    codes: Ints, target: Floats, weight: Floats, groups: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Means by level, for the outputs that differ most between levels."""
    alike = pd.factorize(groups * (codes.max() + 1) + codes)[0]
    signal = np.array([_variance_between(codes, alike, output, weight) for output in target.T])
    folds = rng.permutation(groups.max() + 1)[groups] % _FOLDS
    cells, size = codes * _FOLDS + folds, (codes.max() + 1) * _FOLDS
    counts = np.bincount(cells, weight, size).reshape(-1, _FOLDS)
    means, crossed = [], []
    for output in np.argsort(-signal, kind="stable")[:_MOST_MEANS]:
        sums = np.bincount(cells, weight * target[:, output], size).reshape(-1, _FOLDS)
        prior = (1 - signal[output]) / signal[output]  # as many rows as the overall mean is worth
        total, count = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
        # In units of the true means' spread, but not so small a one that noise is blown up.
        unit = np.sqrt(max(signal[output], 0.05))
        means.append((total / (count + prior)).ravel() / unit)
        crossed.append(((total - sums) / (count - counts + prior)).ravel()[cells] / unit)
    return np.column_stack(means), np.column_stack(crossed)


def _variance_between(codes: Ints, alike: Ints, output: Floats, weight: Floats) -> float:
    """The share of a standardised output's variance that the levels explain, by its moments.

    Two rows of one level share that much of their variance, so it is their mean product. Rows that
    are `alike` share a group as well, and do not count as a pair.
    """

    def over_pairs(values: Floats) -> float:
        return float(
            np.sum(np.bincount(codes, values) ** 2) - np.sum(np.bincount(alike, values) ** 2)
        )

    return float(np.clip(over_pairs(weight * output) / (over_pairs(weight) + 2), 1e-3, 0.99))
