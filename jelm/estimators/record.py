"""An estimator as plain data, which is what a model file holds."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import jax
import numpy as np

from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.core.types import Predictor
from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator
from jelm.estimators.calibration.sample import Estimate
from jelm.estimators.encoding.encoder import Staged
from jelm.estimators.fitted import Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.named import ESTIMATORS, NOT_SAVED, Classifier, Regressor
from jelm.estimators.regressor import RegressorBase
from jelm.explain.background import check_background
from jelm.runtime.padding import padded

_KINDS: list[Any] = [Regressor, Classifier, *chain(*ESTIMATORS.values())]
_CLASSES: dict[str, type[Estimator]] = {kind.__name__: kind for kind in _KINDS}


@dataclass(frozen=True)
class Ensemble:
    """An estimator's `Model` as a file holds it: without its units, which change nothing."""

    members: Predictor  # every leaf has a leading axis of members
    weights: Floats
    inputs: int | None = None  # that the networks take, if columns of zeros are to be added


@dataclass(frozen=True)
class Record:
    estimator: str
    settings: dict[str, Any]
    fitted: Any  # a `Fitted`, with an `Ensemble` in place of its `Model`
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
        weights = np.asarray(fitted.ensemble.member_weights)
        ensemble: Any = Ensemble(fitted.ensemble.network, weights, fitted.num_inputs)
        saved = replace(fitted, ensemble=ensemble)
        return cls(name, settings, saved, model.feature_importances_, model.metadata_)

    def restore(self) -> Estimator:
        """Raises if the parts do not fit together, so that a later prediction cannot."""
        model = _CLASSES[self.estimator](**self.settings)
        saved, outputs = self.fitted.ensemble, len(self.fitted.scale.centre)
        inputs = saved.inputs or len(self.fitted.encoder.sources)
        units = Units.identity(inputs, outputs, saved.weights.dtype)
        fitted = replace(self.fitted, ensemble=Model(units, saved.members, saved.weights))
        model._adopt(fitted, Importance(self.importances), self.metadata)
        _check_parts(fitted, isinstance(model, RegressorBase))
        if not len(model.columns_) == len(self.importances) == self.importances.size:
            raise ValueError("there must be one importance for each column")
        return model


def _check_parts(fitted: Fitted, regression: bool) -> None:
    """Pass one row through everything but the networks, whose shapes are only traced."""
    encoder, outputs = fitted.encoder, len(fitted.scale.centre)
    numbers = np.zeros((1, len(encoder.schema.numeric)))
    x = encoder.encode(Staged(numbers, [np.zeros(1, int)] * len(encoder.texts)))
    fitted.with_linear(fitted.scale.restore(np.zeros((1, outputs))), numbers)
    if len([part.doubt(numbers) for part in fitted.linear]) not in (0, outputs):
        raise ValueError("there must be one linear part for each output")
    if fitted.stand_ins is not None:
        unknown = Staged(numbers * np.nan, [np.full(1, -1)] * len(encoder.texts))
        list(map(encoder.encode, fitted.stand_ins.tried(encoder, unknown)[1]))
    for intervals in fitted.intervals:
        intervals.expected_size(x, Estimate(np.zeros(1), np.zeros(1)))
    heads = zip(fitted.labels, fitted.softmaxes, strict=True)
    widths = [
        labels.width
        for labels, softmax in heads
        if len(softmax.bias) == max(len(labels.classes), 2)
    ]
    calibrated = len(fitted.intervals) if regression else sum(widths)
    if regression and fitted.fidelity is not None:
        calibrated = outputs  # a simplified model has no intervals
    model = fitted.ensemble
    row = padded(x, (1, fitted.num_inputs), model.units.inputs.centre.dtype)
    with jax.enable_x64(row.dtype == np.float64):
        each = jax.eval_shape(jax.vmap(lambda network: network(row)), model.network).shape
    if np.shape(model.member_weights) != each[:1]:  # type: ignore[arg-type]
        raise ValueError("there must be one weight for each member")
    if not each[2] == calibrated == outputs:
        raise ValueError("the networks, the scaling and the calibration differ in their outputs")
    if fitted.background is not None:
        check_background(fitted)
