"""How sure an answer is: a regressor's intervals, and a classifier's probabilities.

An interval's width is a quantile of past errors, times the size expected for a row. Probabilities
are a softmax of the network's outputs, fitted on held-out ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from jelm.core.types import Problem
from jelm.spelling import warn
from jelm.tabular.cells import Floats, Ints

# The priors are normal. They decide where the rows cannot, as when the classes are separable.
_SHARPNESS = 4.0  # near where the outputs, taken as probabilities, keep their slope
_SPREADS = 7.0, 8.0  # of the sharpness and the mixing
_LOGARITHMIC_SPREADS = 2.0, 0.5
_LOG_ODDS_SPREADS = 1.0, 1.5
_ROWS_A_PAIR = 30  # of classes; with fewer, the prior on mixing tightens
_MOST_MIXED = 32  # classes


class Estimate(NamedTuple):
    """Standardised outputs, and their standard deviation over the members: each (rows, outputs)."""

    mean: Floats
    disagreement: Floats

    @classmethod
    def of(cls, each: Floats, weights: Any) -> Self:
        """From every member's outputs, and the members' weights."""
        mean = np.einsum("m,mnk->nk", weights, each, dtype=np.float64)
        return cls(mean, each.std(axis=0, dtype=np.float64))


@dataclass(frozen=True)
class Clues:
    """The features from which the size of a row's error is predicted, for one output."""

    inputs: Ints  # the encoded inputs that are read
    knots: Floats  # quantiles of the prediction
    usual_disagreement: float

    def __call__(self, x: Floats, mean: Floats, disagreement: Floats) -> Floats:
        chosen = x[:, self.inputs]
        distance = np.log1p(np.mean(x**2, axis=1))  # from the training rows' centre
        doubt = np.log1p(disagreement / self.usual_disagreement)
        steps = np.tanh((mean[:, None] - self.knots) / (np.ptp(self.knots) / 4 + 1e-6))
        return np.column_stack([chosen, np.abs(chosen), distance, doubt, mean, steps])


@dataclass(frozen=True)
class Intervals:
    """How far each side of one output's interval reaches, in standardised units."""

    clues: Clues
    slopes: Floats  # of the logarithm of the error's size, on the clues
    limits: Floats  # the least and the most of that logarithm in training
    scores: Floats  # (2, rows): errors below, and above, over their expected size and in order
    coverages: Floats  # (2, rows): the share of new targets that is not beyond each score
    corrections: Floats | None = None  # to the logarithm, for a prediction at each of the knots

    def quantiles(self, coverage: float) -> Floats:
        """The score below and the one above. Each side leaves out half of what is not covered."""
        places = [np.searchsorted(side, (1 + coverage - 1e-9) / 2) for side in self.coverages]
        if max(places) < self.scores.shape[1]:
            return np.maximum(self.scores[[0, 1], places], 0)  # so it holds the prediction
        if coverage > (most := self.coverages.max()) + 1e-9:
            fault = f"the calibration rows support a coverage of {most:.4g} at most"
            warn(f"{fault}, not {coverage:g}; the interval is the widest on offer")
        return np.full(2, self.scores.max())

    def expected_size(self, x: Floats, estimate: Estimate) -> Floats:
        size: Floats = (self.clues(x, *estimate) @ self.slopes).clip(*self.limits)
        if self.corrections is not None:
            size += np.interp(estimate.mean, self.clues.knots, self.corrections)
        return np.exp(size)


class Sample(NamedTuple):
    """Some training rows, encoded and standardised."""

    x: Floats
    y: Floats
    weight: Floats
    groups: Ints | None = None

    @classmethod
    def of(cls, problem: Problem, rows: Ints) -> Self:
        x, y, weight = (np.asarray(part)[rows].astype(np.float64) for part in problem.block)
        groups = None if problem.groups is None else np.asarray(problem.groups)[rows]
        return cls(x[:, : int(problem.inputs_in_use)], y, weight, groups)


@dataclass(frozen=True)
class Softmax:
    """p = softmax(sharpness · s + mixing @ s + bias), where s holds a score for each class.

    Least squares lets a class that lies between others be masked by them, and mixing undoes that.
    """

    sharpness: float
    bias: Floats
    mixing: Floats  # (classes, classes); empty for two classes or very many
    logarithmic: bool  # the outputs are already probabilities, so s holds their logarithms

    @classmethod
    def fit(
        cls, outputs: Floats, y: Floats, weight: Floats, logarithmic: bool, log_odds: bool = False
    ) -> "Softmax":
        """Find the likeliest parameters, given held-out outputs and the true ones, `y`.

        The weights add up to the number of independent rows that these are worth.
        """
        scores = _scores(outputs, logarithmic)
        classes, rows = scores.shape
        wanted = _scores(y, False).argmax(axis=0) == np.arange(classes)[:, None]
        mixed = classes if 2 < classes <= _MOST_MIXED else 0
        usual = _LOG_ODDS_SPREADS if log_odds else _SPREADS
        sharpness_spread, mixing_spread = _LOGARITHMIC_SPREADS if logarithmic else usual
        mixing_spread *= min(weight.sum() / (_ROWS_A_PAIR * classes**2), 1) ** 0.5
        spreads = np.repeat([sharpness_spread, 1, mixing_spread], [1, classes, mixed**2])

        def model(standard: Floats) -> "Softmax":
            (change,), bias, mixing = np.split(standard * spreads, [1, 1 + classes])
            return cls(_SHARPNESS + float(change), bias, mixing.reshape(mixed, mixed), logarithmic)

        def loss(standard: Floats) -> tuple[float, Floats]:
            logarithms = log_softmax(model(standard)._logits(scores), axis=0)
            value = -np.sum(weight * np.sum(logarithms * wanted, axis=0))
            errors = weight * (np.exp(logarithms) - wanted)
            slopes = np.sum(errors * scores), errors.sum(axis=1), errors[:mixed] @ scores[:mixed].T
            gradient = spreads * np.concatenate(slopes, axis=None)
            return (value + standard @ standard / 2) / rows, (gradient + standard) / rows

        # A negative sharpness would learn from noise to reverse the network.
        bounds = [(-_SHARPNESS / sharpness_spread, None)] + [(None, None)] * (len(spreads) - 1)
        start, options = np.zeros(len(spreads)), {"ftol": 1e-6, "maxiter": 100}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return model(best.x)

    @classmethod
    def identity(cls, classes: int) -> "Softmax":
        """No calibration, for outputs that are log-odds already."""
        sharpness, bias = (1.0, np.array([0, 0.5])) if classes == 2 else (2.0, np.zeros(classes))
        return cls(sharpness, bias, np.zeros((0, 0)), False)

    def affine(self) -> tuple[Floats, Floats]:
        """A and b, so that outputs @ A + b is the second class's log-odds, or each one's logit."""
        assert not self.logarithmic  # only Pool ELM's is
        # Centring the scores shifts all logits alike, so only the mixing needs it.
        matrix = self.sharpness * np.eye(len(self.bias)) / 2
        if self.mixing.size:
            matrix += (self.mixing.T - self.mixing.mean(axis=1)) / 2
        if len(self.bias) == 2:  # the one output p stands for (1 − p, p)
            return np.diff(matrix[1:] - matrix[:1]), np.diff(self.bias + matrix[0])
        return matrix, self.bias

    def __call__(self, outputs: Floats) -> Floats:
        return np.asarray(softmax(self._logits(_scores(outputs, self.logarithmic)), axis=0).T)

    def _logits(self, scores: Floats) -> Floats:
        logits: Floats = self.sharpness * scores + self.bias[:, None]
        return logits + self.mixing @ scores if self.mixing.size else logits


def _scores(outputs: Floats, logarithmic: bool) -> Floats:
    """A row for each class, which makes the sums over classes fast."""
    each = np.vstack([1 - outputs.T, outputs.T]) if outputs.shape[1] == 1 else outputs.T.copy()
    scores: Floats = np.log(np.maximum(each, 0) + 0.01) / 4 if logarithmic else each / 2
    scores -= scores.sum(axis=0) / len(scores)
    return scores


def log_odds(chances: Sequence[Floats]) -> Floats:
    """From each target's probabilities: of two classes, the log-odds of the second.

    Of more, each class's log-probability less the mean of them all, which a softmax undoes.
    """
    logs = (np.log(np.maximum(each, 1e-300)) for each in chances)
    odds = [np.diff(log) if log.shape[1] == 2 else log - log.mean(axis=1)[:, None] for log in logs]
    return np.hstack(odds)
