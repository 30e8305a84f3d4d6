"""Everything that a model of a table knows. The fields are part of the model file's format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import jax
import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from jelm.core.lstsq.moments import Moments
from jelm.core.model import Model
from jelm.core.types import Info
from jelm.predicting import predict, predict_members
from jelm.runtime import devices, host
from jelm.runtime.cache import keep_own_programs
from jelm.runtime.compiler import padded
from jelm.tabular.cells import Floats, Ints, Rows, take
from jelm.tabular.encoder import Encoder, Staged, StandIns, chunks, warn_of_outside, warn_of_unknown
from jelm.tabular.linear import LinearPart
from jelm.tabular.rule_set import RuleSet
from jelm.tabular.targets import Labels, OutputScale, by_target
from jelm.tabular.uncertainty import Estimate, Intervals, Softmax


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
    doubt: Floats | None = None  # σ² / N for each output, if the members left rows out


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
    log_link: bool = False  # the networks, their scale and the linear part are all in logarithms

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
        return self.completed(self.unbounded(self.inputs(staged)), *self.linear_outputs(staged))

    def completed(self, outputs: Floats, added: Any, sizes: Any) -> Floats:
        """The ensemble's outputs within their bounds, with the linear part, through the link."""
        total = outputs.clip(self.scale.low, self.scale.high) * sizes + added
        return np.asarray(np.exp(total) if self.log_link else np.maximum(total, self.scale.floor))

    def linear_outputs(self, staged: Staged) -> tuple[Any, Any]:
        """What is added to the networks' outputs, and what they are multiplied by before that."""
        if not self.linear:
            return 0.0, 1.0
        sizes = np.column_stack([part.of_series(staged).size for part in self.linear])
        return np.column_stack([part(staged) for part in self.linear]), sizes

    def error_unit(self, added: Any, sizes: Any) -> Any:
        """What `Intervals` measure errors in, for rows with these `linear_outputs`."""
        return np.exp(self.scale.centre + added) if self.log_link else self.scale.spread * sizes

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


def answers(fitted: Fitted, rows: Rows, n_jobs: int | None) -> list[Floats]:
    """The predictions as one table, or a table of probabilities for each target."""
    widths = [len(target.classes) for target in fitted.labels] or [len(fitted.scale.centre)]
    table = _in_chunks(fitted, rows, lambda staged: staged_answers(fitted, staged), n_jobs)
    return np.hsplit(table, np.cumsum(widths)[:-1])


def staged_answers(fitted: Fitted, staged: Staged) -> Floats:
    """The same side by side. Unknown values count as the average row's."""
    table = _plain_answers(fitted, staged)
    if fitted.stand_ins is not None and fitted.stand_ins.averaged:
        rows, tried, weights = fitted.stand_ins.tried(staged)
        pairs = zip(tried, weights, strict=False)
        table[rows] = sum(w[:, None] * _plain_answers(fitted, each) for each, w in pairs)
    return table


def interval(fitted: Fitted, rows: Rows, coverage: float, n_jobs: int | None) -> list[Floats]:
    """The lower and the upper bounds, each shaped (rows, targets)."""
    scale, intervals, deviations = fitted.scale, fitted.intervals, ndtri((1 + coverage) / 2)
    if not intervals:
        why = "since its errors were never measured: give simplify the targets too, as y"
        raise ValueError(f"this simplified model has no intervals, {why}")
    factors = np.array([each.quantiles(coverage) for each in intervals]).T[:, None]

    def bounds(staged: Staged) -> Floats:
        raw, x = staged.numbers, fitted.encoder.encode(staged)
        inputs = fitted.inputs(staged) if isinstance(fitted.model, RuleSet) else x
        mean, disagreement = fitted.estimate(inputs)
        added, sizes = fitted.linear_outputs(staged)
        whole = scale.bounded(mean) + added / sizes / scale.spread
        estimates = zip(intervals, whole.T, disagreement.T, strict=True)
        expected = np.column_stack([i.expected_size(x, Estimate(*e)) for i, *e in estimates])
        centre = fitted.completed(scale.restore(mean), added, sizes)
        reach = factors * expected * fitted.error_unit(added, sizes)  # below, and then above
        if fitted.stand_ins is not None:
            unsure, tried, weights = fitted.stand_ins.tried(staged)
            if len(unsure):
                others, weights = np.array(list(map(fitted.outputs, tried))), weights[:, :, None]
                if fitted.stand_ins.averaged:
                    centre[unsure] = np.sum(weights * others, axis=0)
                doubt = np.sum(weights * ((others - centre[unsure]) / scale.spread) ** 2, axis=0)
                doubt = deviations * scale.spread * np.sqrt(doubt)
                reach[:, unsure] = np.hypot(reach[:, unsure], doubt)
        slope = centre if fitted.log_link else sizes  # of the prediction, in the networks' output
        if fitted.linear:
            drift = np.column_stack([part.doubt(raw) for part in fitted.linear])
            reach = np.hypot(reach, deviations * drift * slope)
        # Nothing is known of errors far from the training rows, so the interval opens there.
        span = np.where(np.isfinite(scale.high), scale.high - scale.low, 6 * scale.spread)
        reach += fitted.encoder.numbers.excess(raw)[:, None] * span * slope * coverage
        floor = 0 if fitted.log_link else scale.floor
        return np.hstack([np.maximum(centre - reach[0], floor), centre + reach[1]])

    return np.hsplit(_in_chunks(fitted, rows, bounds, n_jobs), 2)


def _plain_answers(fitted: Fitted, staged: Staged) -> Floats:
    outputs = fitted.outputs(staged)
    if not fitted.labels:
        return outputs
    pairs = zip(fitted.chances(outputs), fitted.labels, strict=True)
    # A stream may begin with a single class.
    return np.hstack([p if len(each.classes) > 1 else np.ones((len(p), 1)) for p, each in pairs])


def _in_chunks(
    fitted: Fitted, rows: Rows, work: Callable[[Staged], Floats], n_jobs: int | None
) -> Floats:
    """Join `work` on a few rows at a time, which bounds the memory, and warn of unusual rows."""
    encoder = fitted.encoder

    def run(some: slice) -> tuple[Floats, Ints, Ints]:
        staged = encoder.stage(take(rows, some))
        unknown = np.asarray(encoder.unknown(staged).sum(axis=0))
        return work(staged), unknown, encoder.numbers.count_outside(staged.numbers)

    def fill(some: slice) -> list[Ints]:
        table[some], *counts = run(some)
        return counts

    width = fitted.num_inputs + len(fitted.scale.centre) * (1 + len(fitted.info.status) // 4)
    first, *rest = chunks(len(rows), width)
    start, *counts = run(first)  # alone, since it may have to compile
    table = np.pad(start, [(0, len(rows) - len(start)), (0, 0)]) if rest else start
    others = host.in_threads(fill, rest, devices.workers_for(n_jobs))
    unknown, outside = (np.sum(each, axis=0) for each in zip(counts, *others, strict=True))
    warn_of_unknown(encoder, unknown, len(rows))
    linked = fitted.linear[0].slots.tolist() if fitted.linear else []
    warn_of_outside(encoder, outside, len(rows), linked, not fitted.labels)
    return table
