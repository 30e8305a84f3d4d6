"""An estimator as plain data, which is what a model file holds."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np

from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator
from jelm.estimators.calibration.sample import Estimate
from jelm.estimators.encoding.encoder import Staged
from jelm.estimators.fitted import Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.named import ESTIMATORS, NOT_SAVED, Classifier, Regressor
from jelm.estimators.regressor import RegressorBase

_KINDS: list[Any] = [Regressor, Classifier, *chain(*ESTIMATORS.values())]
_CLASSES: dict[str, type[Estimator]] = {kind.__name__: kind for kind in _KINDS}


@dataclass(frozen=True)
class Record:
    estimator: str
    settings: dict[str, Any]
    fitted: Fitted
    importances: Floats
    metadata: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> Self:
        name = type(model).__name__
        if _CLASSES.get(name) is not type(model):
            raise TypeError(
                "only a jelm estimator, or the first result of jelm.fit or jelm.fit_ensemble, "
                f"can be saved, not a {name}"
            )
        fitted, settings = model._model, model.get_params(deep=False)
        if isinstance(model.random_state, np.random.RandomState | np.random.Generator):
            settings["random_state"] = None
        if settings.get("method") is not None:
            settings["method"] = NOT_SAVED  # it may hold code, and predicting does not need it
        return cls(name, settings, fitted, model.feature_importances_, model.metadata_)

    def restore(self) -> Estimator:
        """Raises if the parts do not fit together, so that a later prediction cannot."""
        model = _CLASSES[self.estimator](**self.settings)
        model._adopt(self.fitted, Importance(self.importances), self.metadata)
        _rehearse(self.fitted, isinstance(model, RegressorBase))
        if not len(model.columns_) == len(self.importances) == self.importances.size:
            raise ValueError("there must be one importance for each column")
        return model


def _rehearse(fitted: Fitted, regression: bool) -> None:
    """Pass one row through everything but the networks, whose shapes are only traced."""
    encoder, outputs = fitted.encoder, len(fitted.scale.centre)
    numbers = np.zeros((1, len(encoder.schema.numeric)))
    x = encoder.encode(Staged(numbers, [np.zeros(1, int)] * len(encoder.texts)))
    np.maximum(fitted.scale.restore(np.zeros((1, outputs))), fitted.scale.floor)
    if fitted.stand_ins is not None:
        unknown = Staged(numbers * np.nan, [np.full(1, -1)] * len(encoder.texts))
        list(fitted.stand_ins.tried(encoder, unknown)[1])
    for intervals in fitted.intervals:
        intervals.expected_size(x, Estimate(np.zeros(1), np.zeros(1)))
    heads = zip(fitted.labels, fitted.softmaxes, strict=True)
    widths = [labels.width for labels, softmax in heads if len(softmax.bias) == len(labels.classes)]
    calibrated = len(fitted.intervals) if regression else sum(widths)
    if not fitted.ensemble.count_outputs(x.shape[1]) == calibrated == outputs:
        raise ValueError("the networks, the scaling and the calibration differ in their outputs")
