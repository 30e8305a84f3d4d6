"""Labels and probabilities for classes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from jelm.estimators.arrays import Floats, Values
from jelm.estimators.base import Estimator, with_settings
from jelm.estimators.examples import Examples
from jelm.estimators.fitted import Fitted
from jelm.estimators.labels import Labels
from jelm.estimators.limits import MAX_CLASSES, check_limit
from jelm.estimators.probabilities import Softmax
from jelm.estimators.rows import Rows
from jelm.estimators.targets import as_targets
from jelm.estimators.training import Training


@with_settings
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    _outputs_are_probabilities: ClassVar[bool] = False

    @property
    def classes_(self) -> Any:
        """The labels, in order. With several targets, a list of such arrays."""
        classes = [target.classes for target in self._model.labels]
        return classes[0] if self._model.flat_target else classes

    def predict(self, X: Any) -> Values:
        """The likeliest label for each row."""
        rows, fitted = self._checked_rows(X), self._model
        dtype = np.result_type(*(target.classes for target in fitted.labels))
        prediction = np.empty((len(rows), len(fitted.labels)), dtype)
        for chunk, target, chances in self._chances(rows):
            prediction[chunk, target] = fitted.labels[target].classes[chances.argmax(axis=1)]
        return prediction[:, 0] if fitted.flat_target else prediction

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, shaped (rows, classes). With several targets, a list."""
        rows, fitted = self._checked_rows(X), self._model
        tables = [np.empty((len(rows), len(target.classes))) for target in fitted.labels]
        for chunk, target, chances in self._chances(rows):
            tables[target][chunk] = chances
        return tables[0] if fitted.flat_target else tables

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _chances(self, rows: Rows) -> Iterator[tuple[slice, int, Floats]]:
        fitted = self._model
        for chunk, outputs in fitted.outputs(rows):
            for target, part in enumerate(_by_target(outputs, fitted.labels)):
                yield chunk, target, fitted.softmaxes[target](part)

    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        labels = tuple(map(Labels.fit, examples.targets))
        check_limit(sum(target.width for target in labels), MAX_CLASSES, "classes in all targets")
        return labels

    def _named_labels(self, classes: Any, targets: int) -> tuple[Labels, ...]:
        """The labels that a caller lists: an array, or one for each of several targets."""
        lists = [classes] if targets == 1 else list(classes)
        if len(lists) != targets or any(np.ndim(each) != 1 for each in lists):
            raise ValueError(f"classes must list the labels of each of the {targets} target(s)")
        return tuple(Labels.fit(as_targets(each, len(each))) for each in lists)

    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        given, weight = self.class_weight, examples.weight
        if given is None:
            return examples
        settings = given if isinstance(given, list) else [given] * len(labels)
        if len(settings) != len(labels):
            raise ValueError(f"class_weight has {len(settings)} entries for {len(labels)} targets")
        for target, column, setting in zip(labels, examples.targets, settings, strict=True):
            weight = weight * target.weights(setting, target.codes(column), examples.weight)
        return examples.weighted(weight)

    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        pairs = zip(labels, examples.targets, strict=True)
        return np.hstack([target.outputs(target.codes(column)) for target, column in pairs])

    def _calibrated(self, fitted: Fitted, training: Training) -> Fitted:
        y, weight, scale = training.sample.y, training.sample.weight, fitted.scale
        honest = scale.restore(y - training.inflation * (y - training.held_out.mean))
        truths = _by_target(scale.restore(y), fitted.labels)
        softmaxes = (
            Softmax.fit(outputs, truth, weight, self._outputs_are_probabilities)
            for outputs, truth in zip(_by_target(honest, fitted.labels), truths, strict=True)
        )
        return replace(fitted, softmaxes=tuple(softmaxes))


def _by_target(outputs: Floats, labels: tuple[Labels, ...]) -> Iterator[Floats]:
    start = 0
    for target in labels:
        yield outputs[:, start : start + target.width]
        start += target.width
