"""Where a date falls in its day, week and year."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc

from jelm.estimators.arrays import Floats

_DAY = 86_400.0
PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}


@dataclass(frozen=True)
class CycleEncoder:
    """Its outputs are a cosine for each cycle, then a sine. A missing date is zero in all."""

    slot: int  # of the date among a table's numbers
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, slot: int, seconds: Floats, target: Floats, share: Floats) -> Self:
        """Keep the cycles that the dates resolve and go around, and that the target follows."""
        moments = np.unique(seconds[~np.isnan(seconds)])
        if len(moments) < 2:
            return cls(slot, ())
        span, step = moments[-1] - moments[0], np.diff(moments).min()
        turning = (name for name, turn in PERIODS.items() if 2 * step < turn < span / 1.5)
        waves = {name: cls(0, (name,)).encode(seconds[:, None]) for name in turning}
        return cls(slot, tuple(name for name in waves if _follows(target, waves[name], share)))

    @property
    def width(self) -> int:
        return 2 * len(self.cycles)

    def encode(self, numbers: Floats) -> Floats:
        turns = numbers[:, [self.slot]] / np.array([PERIODS[name] for name in self.cycles])
        angles = 2 * np.pi * (turns % 1)
        waves: Floats = np.nan_to_num(np.hstack([np.cos(angles), np.sin(angles)]))
        return waves

    def treatment(self) -> str:
        return f"; with its place in the {', '.join(self.cycles)}" if self.cycles else ""


def _follows(target: Floats, waves: Floats, share: Floats) -> bool:
    """Whether a standardised target correlates with the waves beyond chance, at the 1% level."""
    terms = share[:, None] * (waves - share @ waves)
    by_chance = np.sum(terms**2, axis=0) + 1e-30  # the variance of each covariance
    statistic = np.sum((target.T @ terms) ** 2 / by_chance)
    return bool(chdtrc(2 * target.shape[1], statistic) < 0.01)
