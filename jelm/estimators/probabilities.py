"""Class probabilities: a softmax of the network's outputs, fitted on held-out ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from jelm.estimators.arrays import Floats

_USUAL_SHARPNESS = 4.0  # where an output of 0 to 1 and the logistic function have the same slope
_PRIOR = 0.02
_BIAS_PRIOR = 1.0


@dataclass(frozen=True)
class Softmax:
    """p = softmax(sharpness · outputs + bias). With two classes, the first one's output is 0."""

    sharpness: float
    bias: Floats

    @classmethod
    def fit(cls, outputs: Floats, truth: Floats, weight: Floats) -> Self:
        """Maximise the likelihood, with weak priors that decide when the classes are separable."""
        scores, weight = _scores(outputs), weight / weight.mean()
        codes = _scores(truth).argmax(axis=0)
        counts = np.bincount(codes, weight, len(scores))
        own = np.sum(weight * scores[codes, np.arange(len(codes))])

        def loss(parameters: Floats) -> tuple[float, Floats]:
            sharpness, bias = parameters[0], parameters[1:]
            chances, normaliser = _softmax(sharpness * scores + bias[:, None])
            chances *= weight
            offset = sharpness - _USUAL_SHARPNESS
            value = np.sum(weight * normaliser) - sharpness * own - bias @ counts
            value += (_PRIOR * offset**2 + _BIAS_PRIOR * bias @ bias) / 2
            slope = np.sum(chances * scores) - own + _PRIOR * offset
            gradient = np.append(slope, chances.sum(axis=1) - counts + _BIAS_PRIOR * bias)
            return value / len(codes), gradient / len(codes)

        start = np.append(_USUAL_SHARPNESS, np.zeros(len(scores)))
        # A negative sharpness would learn from noise to reverse the network.
        bounds = [(0.0, None)] + [(None, None)] * len(scores)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(best[0]), best[1:])

    def __call__(self, outputs: Floats) -> Floats:
        return _softmax(self.sharpness * _scores(outputs) + self.bias[:, None])[0].T


def _scores(outputs: Floats) -> Floats:
    """A row for each class, which makes the sums over classes fast."""
    if outputs.shape[1] == 1:
        return np.array([[-0.5], [0.5]]) * (outputs.T - 0.5)
    return np.ascontiguousarray(outputs.T) / 2


def _softmax(logits: Floats) -> tuple[Floats, Floats]:
    top = logits.max(axis=0)
    odds = np.exp(logits - top)
    total = odds.sum(axis=0)
    return odds / total, top + np.log(total)
