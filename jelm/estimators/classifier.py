"""Labels and probabilities for classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin

from jelm.estimators.arrays import Floats, Values
from jelm.estimators.base import Estimator, with_settings
from jelm.estimators.calibration.dependence import design_effect
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.calibration.sample import HeldOut
from jelm.estimators.encoding.examples import Examples
from jelm.estimators.encoding.labels import Labels, common_type, within_limit
from jelm.estimators.encoding.rows import Rows
from jelm.estimators.encoding.targets import as_targets
from jelm.estimators.fitted import Chunk, Fitted


@with_settings
class ClassifierBase(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    @property
    def classes_(self) -> Any:
        """The labels, in order. With several targets, a list of such arrays."""
        classes = [target.classes for target in self._model.labels]
        return classes[0] if self._model.flat_target else classes

    def predict(self, X: Any) -> Values:
        """The likeliest label for each row."""
        rows, fitted = self._checked_rows(X), self._model
        prediction = np.empty((len(rows), len(fitted.labels)), common_type(fitted.labels))

        def fill(some: slice, target: int, chances: Floats) -> None:
            prediction[some, target] = fitted.labels[target].classes[chances.argmax(axis=1)]

        self._for_chances(rows, fill)
        return prediction[:, 0] if fitted.flat_target else prediction

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, shaped (rows, classes). With several targets, a list."""
        rows, fitted = self._checked_rows(X), self._model
        tables = [np.empty((len(rows), len(target.classes))) for target in fitted.labels]

        def fill(some: slice, target: int, chances: Floats) -> None:
            tables[target][some] = chances

        self._for_chances(rows, fill)
        return tables[0] if fitted.flat_target else tables

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _for_chances(self, rows: Rows, fill: Callable[[slice, int, Floats], None]) -> None:
        fitted = self._model

        def work(chunk: Chunk) -> None:
            unsure, alternatives = fitted.alternatives(chunk)
            tables = [
                fitted.with_linear(fitted.outputs(chunk.x), chunk.staged.numbers),
                *alternatives,
            ]
            parts = zip(*(_by_target(table, fitted.labels) for table in tables), strict=True)
            for target, outputs in enumerate(parts):
                chances, *others = map(fitted.softmaxes[target], outputs)
                if others:
                    chances[unsure] = np.mean(others, axis=0)
                if len(fitted.labels[target].classes) == 1:  # as a stream may begin
                    chances = np.ones((len(chances), 1))
                fill(chunk.rows, target, chances)

        fitted.for_chunks(rows, work, self.n_jobs)

    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        return within_limit(map(Labels.fit, examples.targets))

    def _named_labels(self, classes: Any, targets: int) -> tuple[Labels, ...]:
        """The labels that a caller lists: an array, or one for each of several targets."""
        lists = [classes] if targets == 1 else list(classes)
        if len(lists) != targets or any(np.ndim(each) != 1 for each in lists):
            raise ValueError(f"classes must list the labels of each of the {targets} target(s)")
        return tuple(replace(Labels.fit(as_targets(each, len(each))), given=True) for each in lists)

    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        given, weight = self.class_weight, examples.weight
        if given is None:
            return examples
        settings = given if isinstance(given, list) else [given] * len(labels)
        if len(settings) != len(labels):
            raise ValueError(f"class_weight has {len(settings)} entries for {len(labels)} targets")
        for target, column, setting in zip(labels, examples.targets, settings, strict=True):
            examples = examples.times(target.weights(setting, target.codes(column), weight))
        return examples.without_zeros()

    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        pairs = zip(labels, examples.targets, strict=True)
        return np.hstack([target.outputs(target.codes(column)) for target, column in pairs])

    def _calibrated(self, fitted: Fitted, held_out: HeldOut) -> Fitted:
        (_, y, weight, groups), scale, labels = held_out.sample, fitted.scale, fitted.labels
        method, mean, linear = (
            self._method(),
            held_out.estimate.mean,
            held_out.linear * scale.spread,
        )
        if method.logistic:
            errors, truth, honest = y - expit(mean), y, scale.restore(mean)
        else:
            errors, truth = y - mean, scale.restore(y) + linear
            honest = scale.restore(y - held_out.inflation * errors) + linear
        weight = weight / weight.max()
        worth = weight * weight.sum() / np.sum(weight**2) / design_effect(groups, weight, errors)
        logarithmic = method.gives_probabilities and not fitted.linear
        softmaxes = (
            Softmax.fit(outputs, true, worth, logarithmic, method.logistic)
            for outputs, true in zip(
                _by_target(honest, labels), _by_target(truth, labels), strict=True
            )
        )
        return replace(fitted, softmaxes=tuple(softmaxes))


def _by_target(outputs: Floats, labels: tuple[Labels, ...]) -> Iterator[Floats]:
    start = 0
    for target in labels:
        yield outputs[:, start : start + target.width]
        start += target.width
