"""Estimators from files of format version 1, in today's parts. They answer as they did.

The registry reads each part whose fields have changed as `Fields`, and the outermost as `record`.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.saving.record import Record
from jelm.tables import gap_spellings
from jelm.tabular.fitted import Fitted
from jelm.tabular.rule_set import has_rules, rules_in_raw_units
from jelm.tabular.text import TextEncoder
from jelm.tabular.unknowns import StandIns, find_unknown

_FAMILIAR = 10  # rows with a gap or a new level, from which a column got no stand-ins


class Fields(SimpleNamespace):
    """A part's fields. One that an early file lacks is None."""

    def __getattr__(self, name: str) -> None:
        return None


def record(estimator: str, settings: Any, fitted: Any, importances: Any, metadata: Any) -> Record:
    old, ensemble = fitted, fitted.ensemble
    texts = tuple(
        TextEncoder(t.levels, t.flag_shares, t.means, t.new_share or 0.0) for t in old.encoder.texts
    )
    encoder = replace(old.encoder, texts=texts)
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
        met = np.r_[encoder.numbers.num_missing, [text.num_new or 0 for text in old.encoder.texts]]
        columns = find_unknown(encoder, encoder.blank(1))[0] & (met < _FAMILIAR)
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
    rules = rules_in_raw_units(cast(Model, fitted.model), fitted.encoder, fitted.scale)
    used, (count, depth) = rules.weights.any(axis=1), rules.rules.shape
    means, clearances = np.zeros((count, 2**depth)), np.zeros((count, depth))
    network: Any = cast(Model, fitted.model).network
    slopes = np.asarray(network.neurons.slopes)[np.asarray(network.readout).any(axis=2)][:, ::-1]
    slopes = np.take_along_axis(slopes, np.argsort(slopes == 0, axis=1, kind="stable"), axis=1)
    means[used], clearances[used], steepness = old.means, old.clearances, rules.table[:, :, 3]
    clearances *= slopes / np.where(np.abs(steepness) > 0, steepness, np.inf)
    return replace(fitted, model=rules, background=replace(old, means=means, clearances=clearances))
