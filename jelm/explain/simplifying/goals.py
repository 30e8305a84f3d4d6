"""What the few rules are fitted to: the ensemble's answers, in place of the true targets."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import log_softmax, xlogy

from jelm.estimators.arrays import Floats


class Miss(NamedTuple):
    """A loss, and its first and second derivatives by each output, shaped (outputs, rows)."""

    loss: float
    slope: Floats
    curvature: Floats


class Goal(Protocol):
    def __call__(self, outputs: Floats) -> Miss: ...


class Quantities(NamedTuple):
    """Half the squared error of standardised outputs, which are bounded as predictions are."""

    wanted: Floats  # (outputs, rows)
    share: Floats  # (rows,)
    low: Floats  # (outputs, 1)
    high: Floats

    def __call__(self, outputs: Floats) -> Miss:
        at_bound = (np.maximum(outputs, self.wanted) <= self.low) | (
            np.minimum(outputs, self.wanted) >= self.high
        )
        errors, share = outputs - self.wanted, np.where(at_bound, 0, self.share)
        return Miss(float(np.sum(share * errors**2) / 2), share * errors, share)


class Chances(NamedTuple):
    """The Kullback-Leibler divergence from the wanted probabilities, for outputs in log-odds."""

    wanted: list[Floats]  # for each target, (classes, rows)
    share: Floats

    def __call__(self, outputs: Floats) -> Miss:
        loss, start, slopes, curvatures = 0.0, 0, [], []
        for wanted in self.wanted:
            width = 1 if len(wanted) == 2 else len(wanted)
            scores = np.pad(outputs[start : start + width], [(len(wanted) - width, 0), (0, 0)])
            logs, start = log_softmax(scores, axis=0), start + width
            loss += float(np.sum(self.share * (xlogy(wanted, wanted) - wanted * logs)))
            chances = np.exp(logs[-width:])
            slopes.append(chances - wanted[-width:])
            curvatures.append(chances * (1 - chances) + 1e-4)
        return Miss(loss, self.share * np.vstack(slopes), self.share * np.vstack(curvatures))
