"""Predictions and intervals for quantities."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import RegressorMixin

from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator
from jelm.estimators.calibration.intervals import Intervals, warn_if_wild
from jelm.estimators.calibration.sample import Estimate, HeldOut
from jelm.estimators.encoding.examples import Examples
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.targets import as_quantities
from jelm.estimators.fitted import Chunk, Fitted


class RegressorBase(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        """A prediction for each row, shaped like the training target and bounded near its range."""
        rows, fitted = self._checked_rows(X), self._model
        prediction = np.empty((len(rows), len(fitted.intervals)))

        def fill(chunk: Chunk) -> None:
            prediction[chunk.rows] = fitted.outputs(chunk.x)

        fitted.for_chunks(rows, fill, self.n_jobs)
        return prediction[:, 0] if fitted.flat_target else prediction

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds `(lower, upper)` around `predict` that hold about `coverage` of new targets.

        They are wider where errors were larger in training, and for rows with values outside its
        range or unknown to it. With several targets, each has that coverage on its own.
        """
        if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
        rows, fitted = self._checked_rows(X), self._model
        scale, intervals = fitted.scale, fitted.intervals
        factors = scale.spread * np.array([each.quantile(coverage) for each in intervals])
        lower, upper = np.empty((2, len(rows), len(intervals)))

        def fill(chunk: Chunk) -> None:
            mean, disagreement = fitted.estimate(chunk.x)
            estimates = zip(intervals, scale.bounded(mean).T, disagreement.T, strict=True)
            sizes = [each.expected_size(chunk.x, Estimate(*parts)) for each, *parts in estimates]
            prediction, half = scale.restore(mean), factors * np.column_stack(sizes)
            unsure, alternatives = fitted.alternatives(chunk)
            if len(unsure):
                shifts = (np.array(alternatives) - prediction[unsure]) / scale.spread
                doubt = scale.spread * np.sqrt(np.mean(shifts**2, axis=0))
                half[unsure] = np.hypot(half[unsure], ndtri((1 + coverage) / 2) * doubt)
            # No training row vouches for a far row, so its interval opens to the target's range.
            excess = fitted.encoder.numbers.excess(chunk.staged.numbers)[:, None]
            half += excess * (scale.high - scale.low) * coverage
            lower[chunk.rows] = np.maximum(prediction - half, scale.floor)
            upper[chunk.rows] = prediction + half

        fitted.for_chunks(rows, fill, self.n_jobs)
        return (lower[:, 0], upper[:, 0]) if fitted.flat_target else (lower, upper)

    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        return ()

    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        return examples

    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        return as_quantities(examples.y)

    def _calibrated(self, fitted: Fitted, held_out: HeldOut) -> Fitted:
        (sample, estimates, inflation), intervals = held_out, []
        for y, mean, disagreement in zip(sample.y.T, *(a.T for a in estimates), strict=True):
            warn_if_wild(y, y - mean, sample.weight)
            estimate = Estimate(mean, disagreement)
            intervals.append(Intervals.fit(sample, estimate, y - mean, inflation))
        return replace(fitted, intervals=tuple(intervals))
