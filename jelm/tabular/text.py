"""Text on its way to a network: a flag for each common level, and target means for many levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from jelm.tabular.cells import Floats, Ints, Outcomes, Rng, Text, Values, read_text
from jelm.tabular.numbers import as_flags

OTHER = "\0other"  # the level of every label that is too rare to be stored, and of new ones
MANY_LABELS = 20  # with more, a label needs `min_frequency` rows to be stored
FEW_LEVELS = 16  # up to here, every level has a flag
_COMMON_LEVELS = 8  # beyond it, only this many
_MOST_MEANS = 64  # inputs for one column, however many outputs there are
_MOST_PLAIN_MEANS = 8
_PRIOR_ROWS = 5  # that a plain mean is shrunk by
_FOLDS = 10
_FAMILIAR = 10  # rows


@dataclass(frozen=True)
class TextEncoder:
    """Its outputs are the flags, then the means. A level never seen is zero in all: the average."""

    levels: tuple[str | None, ...]  # the commonest first; None stands for a missing value
    flag_shares: Floats  # of the rows, for each of the first levels
    means: Floats  # (levels, inputs): each level's mean target, shrunk towards the overall mean
    new_share: float = 0.0  # of the training rows, which were encoded as a level never seen
    num_rare: int = 0  # labels that are not stored
    unlearnt: tuple[int, ...] = ()  # the places of gaps or of OTHER, if too few rows had them

    @classmethod
    def fit(
        cls, text: Text, y: Outcomes, rng: Rng, always_means: bool
    ) -> tuple[Self, Ints, Floats]:
        """Also returns each row's place, and its means as found without the row's own fold."""
        target, share = y.target, y.weight / y.weight.sum()
        levels, codes = _by_frequency(text, share)
        shares, new = np.bincount(codes, share).astype(np.float64), 0.0
        special = (place for place, level in enumerate(levels) if level in (None, OTHER))
        unlearnt = tuple(place for place in special if not is_learnt(codes == place, target))
        if len(levels) <= FEW_LEVELS:
            means: Floats = np.empty((len(levels), 0))
            if always_means and len(levels) > 3:  # or else every set of levels has a flag
                means = _plain_means(codes, target, share * len(share))
            flags, crossed = 1 if len(levels) == 2 else len(levels), means[codes]
        else:
            means, crossed = _target_means(codes, y._replace(weight=share * len(share)), rng)
            flags, new = _COMMON_LEVELS, (np.count_nonzero(~crossed.any(axis=1)) + 1) / len(codes)
        new += float(shares[list(unlearnt)].sum())
        return cls(levels, shares[:flags], means, new, len(text.rare), unlearnt), codes, crossed

    @classmethod
    def ranked(cls, text: Text, labels: pd.Series) -> Self:
        """For `labels` in their order: ranks in place of the means, and a flag for gaps."""
        ordered, gaps = read_text(labels).levels, float(np.mean(text.codes < 0))
        allowed = set(text.levels if len(ordered) > MANY_LABELS else ordered) - text.rare
        kept = [place for place, label in enumerate(ordered) if label in allowed]
        levels = (None,) * bool(gaps) + tuple(ordered[place] for place in kept) or (OTHER,)
        ranks = np.linspace(-1, 1, len(ordered))[kept]
        ranks = np.pad(ranks, (len(levels) - len(ranks), 0))[:, None]
        return cls(levels, np.array([gaps] * bool(gaps)), ranks, num_rare=len(text.rare))

    @property
    def is_ranked(self) -> bool:
        return bool(self.means.size) and len(self.flag_shares) <= 1

    @property
    def width(self) -> int:
        return len(self.flag_shares) + int(self.means.shape[1])

    @property
    def other_and_gap(self) -> list[int]:
        """The places of a label that is not stored, and of a gap; each is -1 if not learnt."""
        return [self._places[OTHER], self._places[None]]

    @property
    def stored(self) -> dict[str, int]:
        """The place among the levels of each label that has one of its own."""
        return {s: place for place, s in enumerate(self.levels) if s is not None and s != OTHER}

    @property
    def learnt(self) -> Values:
        """Which of the levels a new row can have."""
        return ~np.isin(np.arange(len(self.levels)), self.unlearnt)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        places = {level: place for place, level in enumerate(self.levels)}
        return {None: -1, OTHER: -1} | places | {self.levels[place]: -1 for place in self.unlearnt}

    def look_up(self, text: Text) -> Ints:
        """Each row's place among the levels, or -1 for a case that training did not learn."""
        other = self._places[OTHER]
        places = [self._places.get(each, other) for each in [*text.levels, None]]
        return np.array(places)[text.codes]

    def encode(self, places: Ints, means: Floats | None = None) -> Floats:
        flags = as_flags(places[:, None] == np.arange(len(self.flag_shares)), self.flag_shares)
        known = np.hstack([flags, self.means[places] if means is None else means])
        return np.where(places[:, None] >= 0, known, 0)

    def treatment(self) -> str:
        """What is done with the column, in words."""
        rare = f'{self.num_rare:,} rare label{"s" * (self.num_rare > 1)} counted as "other"'
        if len(self.levels) == 1:
            return f"unused: {rare if self.num_rare else 'constant or empty'}"
        how = f"target-encoded, and the {len(self.flag_shares)} commonest one-hot"
        if self.is_ranked:
            how = "ranked in their order"
        elif len(self.levels) <= FEW_LEVELS:
            how = "one-hot" + " and target-encoded" * bool(self.means.size)
        levels = f"{len(self.levels):,} levels" + ", counting missing" * (None in self.levels)
        return f"{levels}; {how}" + f"; {rare}" * bool(self.num_rare)


def without_rare(text: Text, min_frequency: int) -> Text:
    """Join into OTHER the labels that so few rows share that a model would give those rows away."""
    counts = np.bincount(text.codes + 1, minlength=len(text.levels) + 1)[1:]
    least = max(min_frequency, 2) if np.count_nonzero(counts) > MANY_LABELS else 2
    kept, labels = counts >= least, np.array(text.levels, object)
    places = np.append(np.where(kept, np.cumsum(kept) - 1, kept.sum()), -1)
    return Text(places[text.codes], [*labels[kept], OTHER], frozenset(labels[~kept & (counts > 0)]))


def is_learnt(rows: Values, target: Floats) -> bool:
    """Whether `rows`, such as a column's gaps, are enough for a model to learn what they mean.

    A few are enough in a small table, or if their standardised target stands out from chance.
    """
    count = np.count_nonzero(rows)
    stands_out = np.abs(target[rows].sum(axis=0)).max() > 3 * count**0.5
    return bool(count >= 2 and (count >= min(_FAMILIAR, len(rows) / 20) or stands_out))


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


def _target_means(codes: Ints, outcomes: Outcomes, rng: Rng) -> tuple[Floats, Floats]:
    """Means by level, for the outputs that differ most between levels."""
    target, weight, groups = outcomes
    groups = np.arange(len(weight)) if groups is None else groups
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
        by_level, by_group = np.bincount(codes, values), np.bincount(alike, values)
        return float(np.sum(by_level**2) - np.sum(by_group**2))

    return float(np.clip(over_pairs(weight * output) / (over_pairs(weight) + 2), 1e-3, 0.99))
