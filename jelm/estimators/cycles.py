"""Where a date falls in its day, week and year."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jelm.estimators.arrays import Floats

_DAY = 86_400.0
_PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}


@dataclass(frozen=True)
class CycleEncoder:
    """Its outputs are a cosine for each cycle, then a sine. A missing date is zero in all."""

    slot: int  # of the date among a table's numbers
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, slot: int, seconds: Floats) -> Self:
        """Keep the cycles that the dates go around more than once, in steps shorter than a turn."""
        moments = np.unique(seconds[~np.isnan(seconds)])
        if len(moments) < 2:
            return cls(slot, ())
        span, step = moments[-1] - moments[0], np.diff(moments).min()
        turning = (name for name, turn in _PERIODS.items() if 2 * step < turn < span / 1.5)
        return cls(slot, tuple(turning))

    @property
    def width(self) -> int:
        return 2 * len(self.cycles)

    def encode(self, numbers: Floats) -> Floats:
        turns = numbers[:, [self.slot]] / np.array([_PERIODS[name] for name in self.cycles])
        angles = 2 * np.pi * (turns % 1)
        waves: Floats = np.nan_to_num(np.hstack([np.cos(angles), np.sin(angles)]))
        return waves

    def treatment(self) -> str:
        return f"; with its place in the {', '.join(self.cycles)}" if self.cycles else ""
