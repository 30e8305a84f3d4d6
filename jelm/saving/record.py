"""An estimator as the plain data that a model file holds, from either version of the format."""

from dataclasses import dataclass, replace
from itertools import chain
from types import SimpleNamespace
from typing import Any, Self, cast

import jax
import numpy as np

from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.estimators.base import Estimator, RegressorBase
from jelm.estimators.named import ESTIMATORS, NOT_SAVED, Classifier, Regressor
from jelm.runtime.compiler import padded
from jelm.tables import gap_spellings
from jelm.tabular.encoder import StandIns
from jelm.tabular.fitted import Fitted
from jelm.tabular.rule_set import RuleSet, has_rules, rules_in_raw_units
from jelm.tabular.text import TextEncoder
from jelm.tabular.uncertainty import Estimate
from jelm.training.sums import Stream

_KINDS: list[Any] = [Regressor, Classifier, *chain(*ESTIMATORS.values())]
_CLASSES: dict[str, type[Estimator]] = {kind.__name__: kind for kind in _KINDS}

_FAMILIAR = 10  # rows with a gap or a new level, from which a column got no stand-ins


@dataclass(frozen=True)
class Record:
    estimator: str
    settings: dict[str, Any]
    fitted: Fitted
    metadata: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> Self:
        name = type(model).__name__
        if _CLASSES.get(name) is not type(model):
            saveable = "a jelm estimator, or the first result of jelm.fit or jelm.fit_ensemble"
            raise TypeError(f"only {saveable}, can be saved, not a {name}")
        settings = model.get_params(deep=False)
        if isinstance(model.random_state, np.random.RandomState | np.random.Generator):
            settings["random_state"] = None
        if settings.get("method") is not None:
            settings["method"] = NOT_SAVED  # it may hold code, and predicting does not need it
        if not isinstance(settings.get("loss", ""), str):
            settings["loss"] = NOT_SAVED
        fitted = replace(model._model, usage=model.feature_importances_)  # in place of its rows
        return cls(name, settings, fitted, model.metadata_)

    def restore(self) -> Estimator:
        """Raises if the parts do not fit together, so that a later prediction cannot."""
        model = _CLASSES[self.estimator](**self.settings)._keep(Stream(self.fitted), self.metadata)
        _check_parts(self.fitted, isinstance(model, RegressorBase))
        if np.shape(cast(Any, self.fitted.usage)) != (len(model.columns_),):
            raise ValueError("there must be one importance for each column")
        return model


def _check_parts(fitted: Fitted, regression: bool) -> None:
    """Pass one row through everything but the networks, whose shapes are only traced."""
    encoder, model, outputs = fitted.encoder, fitted.model, len(fitted.scale.centre)
    row = encoder.blank(1)
    x = encoder.encode(row)
    fitted.completed(fitted.scale.restore(np.zeros((1, outputs))), *fitted.linear_outputs(row))
    if len([part.doubt(row.numbers) for part in fitted.linear]) not in (0, outputs):
        raise ValueError("there must be one linear part for each output")
    if fitted.stand_ins is not None:
        list(map(encoder.encode, fitted.stand_ins.tried(row)[1]))
    for intervals in fitted.intervals:
        intervals.quantiles(1e-9)
        intervals.expected_size(x, Estimate(np.zeros(1), np.zeros(1)))
    heads = zip(fitted.labels, fitted.softmaxes, strict=True)
    calibrated = sum(each.width for each, p in heads if len(p.bias) == max(len(each.classes), 2))
    if regression:  # a simplified model may have no intervals
        calibrated = len(fitted.intervals) or outputs * (fitted.fidelity is not None)
    if isinstance(model, RuleSet):
        each, weights = model.by_member(fitted.inputs(row)).shape, np.shape(model.shares)
        _check_background(fitted)
    else:
        x = padded(x, (1, fitted.num_inputs), model.units.inputs.centre.dtype)
        weights = np.shape(cast(Any, model.member_weights))
        with jax.enable_x64(x.dtype == np.float64):
            each = jax.eval_shape(jax.vmap(lambda network: network(x)), model.network).shape
    if weights != each[:1]:
        raise ValueError("there must be one weight for each member")
    if not each[2] == calibrated == outputs:
        raise ValueError("the networks, the scaling and the calibration differ in their outputs")


def _check_background(fitted: Fitted) -> None:
    (rules, background), encoder = fitted.explained, fitted.encoder
    (count, depth), numbers = rules.rules.shape, len(encoder.schema.numeric)
    found = background.means.shape, background.clearances.shape, len(background.percentiles)
    lengths = list(map(len, background.level_shares)), list(map(len, background.linear_means))
    wanted = [len(t.levels) for t in encoder.texts], [len(part.slots) for part in fitted.linear]
    if found != ((count, 2**depth), (count, depth), numbers) or lengths != wanted:
        raise ValueError("the summary of the training rows is not of these rules")


class Fields(SimpleNamespace):
    """A part whose fields were others in version 1. One that an early file lacks is None."""

    def __getattr__(self, name: str) -> None:
        return None


def from_version_1(
    estimator: str, settings: Any, fitted: Any, importances: Any, metadata: Any
) -> Record:
    """An old estimator in today's parts, which answer as it did."""
    old, ensemble, old_texts = fitted, fitted.ensemble, fitted.encoder.texts
    texts = (TextEncoder(t.levels, t.flag_shares, t.means, t.new_share or 0.0) for t in old_texts)
    encoder = replace(old.encoder, texts=tuple(texts))
    inputs, outputs = ensemble.inputs or len(encoder.sources), len(old.scale.centre)
    units = Units.identity(inputs, outputs, ensemble.weights.dtype)
    model = Model(units, ensemble.members, ensemble.weights)
    intervals = tuple(  # they reached equally far on both sides
        replace(i, scores=np.tile(i.scores, (2, 1)), coverages=np.tile(1 + i.coverages, (2, 1)) / 2)
        for i in old.intervals
    )
    stand_ins = None
    if old.stand_ins:
        values = np.hstack([old.stand_ins.numbers, old.stand_ins.places])
        met = np.r_[encoder.numbers.num_missing, [text.num_new or 0 for text in old_texts]]
        columns = encoder.unknown(encoder.blank(1))[0] & (met < _FAMILIAR)
        shares = np.full(values.shape, 1 / len(values))
        stand_ins = StandIns(values, shares, columns, bool(old.labels))
    head = encoder, model, old.info, old.scale, old.flat_target, old.labels, old.softmaxes
    tail = intervals, old.tally, stand_ins, old.linear or (), None, old.fidelity, importances
    new = Fitted(*head, *tail)
    if isinstance(habits := metadata.get("habits"), dict):  # the command applied them itself
        new = new.with_schema(**gap_spellings(cast(Any, habits)))
    new = _with_rule_set(new, old.background) if has_rules(model) else new
    return Record(estimator, settings, new, metadata)


def _with_rule_set(fitted: Fitted, old: Any) -> Fitted:
    """The old summary left out the rules of members of weight 0, and was in encoded units."""
    network = (model := cast(Any, fitted.model)).network
    rules = rules_in_raw_units(model, fitted.encoder, fitted.scale)
    used, (count, depth) = rules.weights.any(axis=1), rules.rules.shape
    means, clearances = np.zeros((count, 2**depth)), np.zeros((count, depth))
    slopes = np.asarray(network.neurons.slopes)[np.asarray(network.readout).any(axis=2)][:, ::-1]
    slopes = np.take_along_axis(slopes, np.argsort(slopes == 0, axis=1, kind="stable"), axis=1)
    means[used], clearances[used], steepness = old.means, old.clearances, rules.table[:, :, 3]
    clearances *= slopes / np.where(np.abs(steepness) > 0, steepness, np.inf)
    return replace(fitted, model=rules, background=replace(old, means=means, clearances=clearances))
