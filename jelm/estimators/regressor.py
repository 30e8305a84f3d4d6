"""Predictions and intervals for quantities."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import RegressorMixin

from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator, with_settings
from jelm.estimators.calibration.intervals import Intervals, warn_if_wild
from jelm.estimators.calibration.sample import Estimate, HeldOut
from jelm.estimators.encoding.examples import Examples
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.targets import as_quantities
from jelm.estimators.fitted import Chunk, Fitted


@with_settings
class RegressorBase(RegressorMixin, Estimator):  # type: ignore[misc]
    time: str | int | None = None

    def predict(self, X: Any) -> Floats:
        """A prediction for each row, shaped like the training target.

        It stays near the target's training range, unless `time` or `direct_links` is set.
        """
        rows, fitted = self._checked_rows(X), self._model
        prediction = np.empty((len(rows), len(fitted.scale.centre)))

        def fill(chunk: Chunk) -> None:
            prediction[chunk.rows] = fitted.with_linear(
                fitted.outputs(chunk.x), chunk.staged.numbers
            )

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
        if not intervals:
            raise ValueError(
                "a simplified model has no intervals, since its errors were never measured: "
                "ask the model that it was simplified from"
            )
        factors = scale.spread * np.array([each.quantile(coverage) for each in intervals])
        lower, upper = np.empty((2, len(rows), len(intervals)))

        def fill(chunk: Chunk) -> None:
            raw, (mean, disagreement) = chunk.staged.numbers, fitted.estimate(chunk.x)
            whole = scale.bounded(mean) + fitted.linear_outputs(raw) / scale.spread
            estimates = zip(intervals, whole.T, disagreement.T, strict=True)
            sizes = [each.expected_size(chunk.x, Estimate(*parts)) for each, *parts in estimates]
            prediction = fitted.with_linear(scale.restore(mean), raw)
            half, deviations = factors * np.column_stack(sizes), ndtri((1 + coverage) / 2)
            unsure, alternatives = fitted.alternatives(chunk)
            if len(unsure):
                shifts = (np.array(alternatives) - prediction[unsure]) / scale.spread
                doubt = scale.spread * np.sqrt(np.mean(shifts**2, axis=0))
                half[unsure] = np.hypot(half[unsure], deviations * doubt)
            for output, part in enumerate(fitted.linear):
                half[:, output] = np.hypot(half[:, output], deviations * part.doubt(raw))
            # Nothing is known of errors far from the training rows, so the interval opens there.
            excess = fitted.encoder.numbers.excess(raw)[:, None]
            half += excess * (scale.high - scale.low) * coverage
            lower[chunk.rows] = np.maximum(prediction - half, scale.floor)
            upper[chunk.rows] = prediction + half

        fitted.for_chunks(rows, fill, self.n_jobs)
        return (lower[:, 0], upper[:, 0]) if fitted.flat_target else (lower, upper)

    def _time_column(self) -> str | int | None:
        return self.time

    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        return ()

    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        return examples

    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        return as_quantities(examples.y)

    def _calibrated(self, fitted: Fitted, held_out: HeldOut) -> Fitted:
        (sample, (means, disagreements), inflation, linear), intervals = held_out, []
        for y, mean, disagreement in zip(
            (sample.y + linear).T, (means + linear).T, disagreements.T, strict=True
        ):
            warn_if_wild(y - np.average(y, weights=sample.weight), y - mean, sample.weight)
            estimate = Estimate(mean, disagreement)
            intervals.append(Intervals.fit(sample, estimate, y - mean, inflation))
        return replace(fitted, intervals=tuple(intervals))
