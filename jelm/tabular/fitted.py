"""Everything that a model of a table knows. The fields are part of the model file's format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import jax
import numpy as np
from scipy.linalg import block_diag

from jelm.core.lstsq.moments import Moments
from jelm.core.model import Model
from jelm.core.types import Info
from jelm.predicting import predict, predict_members
from jelm.runtime import devices
from jelm.runtime.cache import keep_own_programs
from jelm.runtime.padding import padded
from jelm.tabular.cells import Floats, Ints
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.intervals import Estimate, Intervals
from jelm.tabular.linear import LinearPart
from jelm.tabular.probabilities import Softmax
from jelm.tabular.rule_set import RuleSet
from jelm.tabular.targets import Labels, OutputScale, by_target
from jelm.tabular.unknowns import StandIns


class NoRulesError(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr(model, "rules_")` answers."""


@dataclass(frozen=True)
class BatchSums:
    """What an ELM needs to take another batch."""

    sums: Moments  # in float64, with the caller's weights over 2**weight_exponent
    scale: float  # the setting that the neurons were drawn with
    calibration_rows: int
    effective_share: float = 1.0  # of the rows, which uneven weights and groups lower
    weight_exponent: int = 0


@dataclass(frozen=True)
class Background:
    """What explaining a Rule ELM needs of its training rows. The rows themselves are not kept."""

    means: Floats  # (rules, 2**depth): of the product of the conditions whose bits an index sets
    clearances: Floats  # (rules, depth): from a threshold to the nearest value of its reading
    percentiles: Floats  # (numeric columns, 101), in raw units
    level_shares: tuple[Floats, ...]  # for each text column
    linear_means: Floats  # (linear parts, their columns)
    supports: Floats | None = None  # (2, rules) in a scorecard: its share of rows, and its spread


@dataclass(frozen=True)
class Fitted:
    """A row is staged, read as `inputs`, and made into `outputs`: predictions or class scores."""

    encoder: Encoder
    model: Model | RuleSet  # a Model is of NumPy arrays, and gives standardised outputs
    info: Info
    scale: OutputScale
    flat_target: bool  # predictions are (rows,), not (rows, targets)
    labels: tuple[Labels, ...]  # a classifier has one of these and a softmax for each target
    softmaxes: tuple[Softmax, ...] = ()
    intervals: tuple[Intervals, ...] = ()  # a regressor has one for each target
    sums: BatchSums | None = None
    stand_ins: StandIns | None = None
    linear: tuple[LinearPart, ...] = ()  # one for each output, with `time` or `direct_links`
    background: Background | None = None  # of a RuleSet
    fidelity: float | None = None  # if it was fitted to follow another model
    usage: Floats | None = None  # some training rows' `inputs`; in a file, the `importances`

    def with_schema(self, **changes: Any) -> Self:
        """The same model, with other names for its columns or other ways to read them."""
        schema = replace(self.encoder.schema, **changes)
        return replace(self, encoder=replace(self.encoder, schema=schema))

    def inputs(self, staged: Staged) -> Floats:
        if isinstance(self.model, RuleSet):
            return self.model.read(self.encoder, staged)
        return self.encoder.encode(staged)

    def unbounded(self, x: Floats) -> Floats:
        """The ensemble's outputs for some `inputs`, in the target's units."""
        if isinstance(self.model, RuleSet):
            return self.model(x)
        return self._call(predict, x) * self.scale.spread + self.scale.centre

    def outputs(self, staged: Staged) -> Floats:
        return self.completed(self.unbounded(self.inputs(staged)), staged.numbers)

    def completed(self, outputs: Floats, numbers: Floats) -> Floats:
        """The ensemble's outputs within their bounds, and with the linear part."""
        bounded = outputs.clip(self.scale.low, self.scale.high)
        return np.asarray(np.maximum(bounded + self.linear_outputs(numbers), self.scale.floor))

    def linear_outputs(self, numbers: Floats) -> Floats | float:
        return np.column_stack([part(numbers) for part in self.linear]) if self.linear else 0.0

    def chances(self, outputs: Floats) -> list[Floats]:
        """Each target's probabilities."""
        return list(map(Softmax.__call__, self.softmaxes, by_target(outputs, self.labels)))

    def estimate(self, x: Floats) -> Estimate:
        if not isinstance(model := self.model, RuleSet):
            return Estimate.of(self._call(predict_members, x), model.member_weights)
        spread = model.by_member(x).std(axis=0) / self.scale.spread
        return Estimate(self.scale.standardise(model(x)), spread)

    @cached_property
    def calibration(self) -> tuple[Floats, Floats]:
        """The matrix and the offset that turn the outputs into predictions, or into `log_odds`."""
        if not self.labels:
            return np.eye(len(self.scale.centre)), np.zeros(len(self.scale.centre))
        tables = [np.vstack(softmax.affine()) for softmax in self.softmaxes]
        tables = [t - t.mean(axis=1, keepdims=True) * (t.shape[1] > 1) for t in tables]
        return block_diag(*(t[:-1] for t in tables)), np.hstack([t[-1] for t in tables])

    @property
    def rules(self) -> RuleSet:
        if not isinstance(self.model, RuleSet):
            raise NoRulesError(
                "only a Rule ELM has rules and exact contributions: fit with --method rule-elm, or "
                "in Python with RuleELMRegressor or RuleELMClassifier. To explain the predictions "
                "of this model, see the shap recipe in docs/recipes.md"
            )
        return self.model

    @property
    def explained(self) -> tuple[RuleSet, Background]:
        return self.rules, cast(Background, self.background)

    @cached_property
    def importances(self) -> Floats:
        """Each column's share of the squared change in the outputs when it comes from another row.

        That takes a prediction for each column, so it waits to be asked for.
        """
        assert self.usage is not None
        if (x := self.usage).ndim == 1:
            return x
        scale, schema = self.scale, self.encoder.schema
        sources = (self.model if isinstance(self.model, RuleSet) else self.encoder).sources

        def outputs(column: int) -> Floats:
            mixed = np.where(sources == column, np.roll(x, len(x) // 2, axis=0), x)
            return np.asarray(self.unbounded(mixed).clip(scale.low, scale.high) / scale.spread)

        usual, changes = outputs(-1), np.zeros(len(schema.kinds))
        for column in np.unique(sources):
            changes[column] = np.mean((outputs(column) - usual) ** 2)
        for part, spread in zip(self.linear, scale.spread, strict=False):
            columns = np.array(schema.numeric)[part.slots]
            changes[columns] += 2 * (part.spreads / spread) ** 2 / len(self.linear)  # on average
        return changes / changes.sum() if changes.any() else changes

    @property
    def unlearnt_columns(self) -> Ints:
        """The columns of X in which an unknown value is a case that training did not teach."""
        places = np.array(self.encoder.schema.numeric + self.encoder.schema.textual)
        return places[:0] if self.stand_ins is None else places[self.stand_ins.columns]

    @property
    def num_inputs(self) -> int:
        """How many inputs the networks take: the encoder's, then any columns of zeros."""
        if isinstance(self.model, RuleSet):
            return len(self.encoder.sources)
        return len(self.model.units.inputs.centre)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_on_device"}

    @cached_property
    def _on_device(self) -> Any:
        keep_own_programs()
        return jax.device_put(self.model)

    def _call(self, function: Callable[[Model, Any], Any], x: Floats) -> Floats:
        assert isinstance(self.model, Model)
        devices.refuse_after_fork()
        dtype = self.model.units.inputs.centre.dtype
        with jax.enable_x64(dtype == np.float64):
            answers = function(self._on_device, padded(x, (len(x), self.num_inputs), dtype))
        return np.asarray(answers).astype(np.float64)
