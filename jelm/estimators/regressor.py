"""Predictions and intervals for quantities."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator
from jelm.estimators.ensemble import Estimate
from jelm.estimators.examples import Examples
from jelm.estimators.fitted import Fitted
from jelm.estimators.intervals import Intervals
from jelm.estimators.labels import Labels
from jelm.estimators.targets import as_quantities
from jelm.estimators.training import Training, bounded


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        """A prediction for each row, shaped like the training target and bounded near its range."""
        rows, fitted = self._checked_rows(X), self._model
        prediction = np.empty((len(rows), len(fitted.intervals)))
        for chunk, outputs in fitted.outputs(rows):
            prediction[chunk] = outputs
        return prediction[:, 0] if fitted.flat_target else prediction

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds `(lower, upper)` around `predict` that hold about `coverage` of new targets.

        They are wider where errors were larger in training, and for rows outside its range. With
        several targets, each has that coverage on its own.
        """
        if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
        rows, fitted = self._checked_rows(X), self._model
        scale, intervals = fitted.scale, fitted.intervals
        factors = scale.spread * np.array([each.quantile(coverage) for each in intervals])
        lower, upper = np.empty((2, len(rows), len(intervals)))
        for chunk, staged, x in fitted.encoded(rows):
            mean, disagreement = fitted.ensemble(x)
            estimates = map(Estimate, bounded(mean, scale).T, disagreement.T)
            sizes = [each.expected_size(x, e) for each, e in zip(intervals, estimates, strict=True)]
            # No training row vouches for a far row, so its interval opens to the target's range.
            excess = fitted.encoder.numbers.excess(staged.numbers)[:, None]
            half = factors * np.column_stack(sizes) + excess * (scale.high - scale.low) * coverage
            prediction = scale.restore(mean)
            lower[chunk], upper[chunk] = prediction - half, prediction + half
        return (lower[:, 0], upper[:, 0]) if fitted.flat_target else (lower, upper)

    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        return ()

    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        return examples

    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        return as_quantities(examples.y)

    def _calibrated(self, fitted: Fitted, training: Training) -> Fitted:
        (x, y, weight), (mean, disagreement) = training.sample, training.held_out
        estimates = map(Estimate, mean.T, disagreement.T)
        intervals = (
            Intervals.fit(x, estimate, error, weight, training.inflation)
            for estimate, error in zip(estimates, (y - mean).T, strict=True)
        )
        return replace(fitted, intervals=tuple(intervals))
