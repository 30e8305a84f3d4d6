"""What every estimator shares: it encodes a table, fits an ensemble, and calibrates it."""

import warnings
from abc import ABCMeta, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from jelm.core.ensemble import Weighting, equal_weights
from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.core.settings import switch
from jelm.core.types import Method, Status
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration import probes
from jelm.estimators.calibration.dependence import merge_copies
from jelm.estimators.calibration.sample import Estimate, HeldOut, Sample
from jelm.estimators.calibration.unknowns import StandIns
from jelm.estimators.encoding.encoder import Column, Encoder
from jelm.estimators.encoding.examples import Examples, seed_of
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.rows import Rows, as_rows
from jelm.estimators.encoding.schema import Schema, check_columns
from jelm.estimators.encoding.table import (
    EncodedTable,
    build_problem,
    float_type,
    padded_inputs,
    without_rows,
)
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.explaining import Explaining
from jelm.estimators.fitted import Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.linear.fitting import fit_linear
from jelm.estimators.monotonic import column_signs, in_order
from jelm.fitting import combine, fit_members
from jelm.runtime import devices, memory
from jelm.runtime.cache import keep_own_programs
from jelm.runtime.host import Progress
from jelm.runtime.padding import padded_length

Class = TypeVar("Class")


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_settings(cls: type[Class]) -> type[Class]:
    """Write the `__init__` that scikit-learn expects, from this class's fields and its bases'."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@with_settings
class Estimator(Explaining, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """Encode, fit, calibrate. A subclass names a method in `_method`."""

    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    n_jobs: int | None = None
    direct_links: bool = False

    _pads_columns: ClassVar[bool] = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit on a DataFrame or an array, in raw units. A failed fit changes nothing.

        Args:
            X: numbers, text, categories, booleans and dates, with or without missing values.
            y: shaped (rows,) or (rows, targets).
            sample_weight: one a row. A row of weight 0 does not exist.
            groups: a label for each row, such as its subject. A group leaves together wherever
                rows are held out, so that sizes and intervals suit new groups.
            progress: called on this thread with the fraction done, about ten times a second.
        """
        examples = Examples.checked(X, y, sample_weight, groups)
        examples.require_two()
        return self._fit(examples, self._find_labels(examples), progress)

    @property
    def n_features_in_(self) -> int:
        return len(self._model.encoder.schema.kinds)

    @property
    def feature_names_in_(self) -> Any:
        schema = self._model.encoder.schema
        if not schema.named:
            raise AttributeError("feature_names_in_ needs a DataFrame whose labels are all text")
        return np.array(schema.labels, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """shap sets them to None, in a copy, so that it can pass arrays."""
        encoder, count = self._model.encoder, self.n_features_in_
        labels = None if names is None else tuple(map(str, names))
        if labels is not None and len(labels) != count:
            raise ValueError(f"the model has {count} columns, not {len(labels)}")
        schema = replace(encoder.schema, labels=labels, named=labels is not None)
        self._fitted: Fitted = replace(self._model, encoder=replace(encoder, schema=schema))

    @property
    def columns_(self) -> tuple[Column, ...]:
        """The name and kind of each column of X, and what is done with it."""
        columns, schema = list(self._model.encoder.describe()), self._model.encoder.schema
        for part in self._model.linear[:1]:
            for index, place in enumerate(np.array(schema.numeric)[part.slots]):
                name, kind, words = columns[place]
                columns[place] = Column(name, kind, words + part.treatment(index, kind == "date"))
        return tuple(columns)

    @property
    def n_neurons_(self) -> Ints:
        """The size of each member."""
        return np.array(self._model.info.num_neurons)

    @property
    def stop_reasons_(self) -> dict[str, int]:
        """Why the members stopped, and how many for each reason."""
        statuses = np.asarray(self._model.info.status).tolist()
        return dict(Counter(Status(status).reason for status in statuses).most_common())

    @property
    def growth_(self) -> dict[str, Floats]:
        """Each criterion after each neuron, shaped (members, neurons); NaN past a member's size."""
        criteria, most = self._model.info.criteria, self.n_neurons_.max()
        return {name: np.array(criteria[name][:, :most]) for name in criteria if name != "ridge"}

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the change in the predictions when it alone is shuffled."""
        fitted = self._model
        return self._importance.shares(fitted).copy()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _method(self) -> Method:
        """Check the settings, and make a method of them."""

    @abstractmethod
    def _find_labels(self, examples: Examples) -> tuple[Labels, ...]:
        """The classes of each target, if there are any."""

    @abstractmethod
    def _reweigh(self, examples: Examples, labels: tuple[Labels, ...]) -> Examples:
        """Apply the weights that depend on the target."""

    @abstractmethod
    def _outputs(self, examples: Examples, labels: tuple[Labels, ...]) -> Floats:
        """What the networks should output, shaped (rows, outputs)."""

    @abstractmethod
    def _calibrated(self, fitted: Fitted, held_out: HeldOut) -> Fitted:
        """The model, with its intervals or probabilities."""

    @property
    def _model(self) -> Fitted:
        if "_fitted" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _checked_rows(self, X: Any) -> Rows:
        schema = self._model.encoder.schema
        rows = as_rows(X)
        check_columns(self, schema, rows)
        return rows

    def _ensemble_settings(self) -> tuple[int, Weighting]:
        """The number of members, and how to weigh them."""
        return 1, equal_weights

    def _method_for(self, table: EncodedTable, labels: tuple[Labels, ...]) -> Method:
        """The method, with those of its settings that depend on the encoding."""
        return self._method()

    def _monotonic_signs(self, schema: Schema, labels: tuple[Labels, ...]) -> Ints:
        return column_signs(None, schema)

    def _time_column(self) -> str | int | None:
        return None

    def _merges_copies(self) -> bool:
        return True

    def _fit(
        self, examples: Examples, labels: tuple[Labels, ...], progress: Progress | None
    ) -> Self:
        from jelm.explain.background import with_background  # it imports this package

        seed, flat_target = seed_of(self.random_state), examples.y.ndim == 1 or len(labels) == 1
        table = self._encode(examples, labels, np.random.default_rng(seed))
        fitted, held_out = self._train(table, labels, flat_target, seed, progress)
        if full := np.count_nonzero(fitted.info.status == Status.FULL):
            warnings.warn(
                f"{full} of {len(fitted.info.status)} member(s) filled their capacity of "
                f"{np.max(fitted.info.num_neurons)} neurons: a larger max_neurons may fit better",
                ConvergenceWarning,
                stacklevel=3,
            )
        fitted = with_background(fitted, examples.rows, examples.weight, seed)
        self._finish(self._calibrated(fitted, held_out), table, held_out.sample, seed)
        return self

    def _encode(
        self, examples: Examples, labels: tuple[Labels, ...], rng: np.random.Generator
    ) -> EncodedTable:
        method, links = self._method(), switch("direct_links", self.direct_links)
        if method.logistic and (links or not labels):
            raise ValueError("a logistic readout is for a classifier, and takes no direct_links")
        examples = self._reweigh(examples, labels)
        examples.require_two()
        rows, _, weight, groups, exponent = examples
        width = sum(target.width for target in labels) or len(examples.targets)
        self._require_room(len(rows), rows.shape[1], width)  # before encoding, if it is hopeless

        outputs, schema = self._outputs(examples, labels), Schema.infer(rows)
        cells = schema.read(rows)
        schema.warn_if_misread(rows, cells)
        if groups is None and self._merges_copies():
            cells, outputs, weight = merge_copies(cells, outputs, weight, bool(labels))
        signs = self._monotonic_signs(schema, labels)
        linear = fit_linear(schema, cells, outputs, weight, self._time_column(), links, rng)
        scale = linear.scale(outputs, weight, is_regression=not labels)
        target = scale.standardise(outputs - linear.values)
        wishes = not method.handles_skew, method.wants_level_means
        encoder, staged = Encoder.fit(schema, cells, target, weight, groups, rng, *wishes)
        encoder, staged = in_order(linear.with_cycles(encoder), staged, rows, cells, signs)
        stand_ins: StandIns | None = StandIns.of(staged, rng)
        if method.logistic:  # averaged over stand-ins, the log-odds would no longer be a sum
            scale, target, stand_ins = OutputScale.of_log_odds(width), outputs, None

        inputs = padded_inputs(encoder, len(weight)) if self._pads_columns else None
        self._require_room(len(weight), inputs or len(encoder.sources), width)
        problem = build_problem(encoder, staged, inputs, target, weight, groups)
        return EncodedTable(problem, weight.mean(), encoder, scale, stand_ins, exponent, linear)

    def _train(
        self,
        table: EncodedTable,
        labels: tuple[Labels, ...],
        flat_target: bool,
        seed: int,
        progress: Progress | None,
    ) -> tuple[Fitted, HeldOut]:
        """The steps of `fit_ensemble`, with a few more members as probes of its true errors."""
        method, (count, weighting) = self._method_for(table, labels), self._ensemble_settings()
        problem, _, encoder, scale, stand_ins, _, linear = table
        bits: Any = np.array([0, seed], np.uint32)  # `jax.random.key(seed)` would compile
        key = jax.random.wrap_key_data(bits, impl="threefry2x32")
        rng = np.random.default_rng([seed, 1])
        rows, unseen, folds = probes.choose_rows(method, key, problem, count, rng)
        problems = [problem] * count + [without_rows(problem, fold) for fold in folds]
        solved = fit_members(key, problems, method, n_jobs=self.n_jobs, progress=progress)
        members = jax.tree.map(lambda leaf: leaf[:count], solved)
        units = Units.identity(problem.x.shape[1], problem.y.shape[1], problem.x.dtype)
        model = jax.device_get(combine(units, members, problem, method, weighting))
        fitted = Fitted(
            encoder, model, members.info, scale, flat_target, labels, stand_ins=stand_ins
        )

        def probe_outputs(probe: int | None, x: Floats) -> Floats:
            if probe is None:
                return fitted.standard_outputs(x)
            # An ensemble of a probe's copies has the shape that predicting will compile anyway.
            copies = jax.tree.map(lambda leaf: leaf[[count + probe] * count], solved.network)
            weights: Any = np.full(count, 1 / count, problem.x.dtype)
            ensemble = Model(units, copies, weights)
            return scale.bounded(replace(fitted, ensemble=ensemble).standard_outputs(x))

        each, weights = members.held_out[:, rows], np.asarray(model.member_weights)
        held_out = probes.out_of_bag(Sample.of(problem, rows), each, weights, unseen)
        mean, disagreement = held_out.estimate
        held_out = held_out._replace(estimate=Estimate(scale.bounded(mean), disagreement))
        if left_out := [np.isin(rows, fold) for fold in folds]:
            facts = members.info, float(problem.effective_rows), method.logistic
            held_out = probes.corrected(held_out, left_out, probe_outputs, *facts)
        if linear is not None and linear.parts:
            inflation, added = held_out.inflation * linear.inflation, linear.values[rows]
            held_out = held_out._replace(inflation=inflation, linear=added / scale.spread)
            fitted = replace(fitted, linear=linear.parts)
        return fitted, held_out

    def _require_room(self, rows: int, inputs: int, outputs: int) -> None:
        """Refuse work that this process cannot do, before it starts."""
        length, size = padded_length(rows), float_type().itemsize
        table = 8 * length * (inputs + 3 * outputs + 8)  # in float64, with a column's scratch
        problem = size * length * (inputs + outputs * (1 + 3 * self._ensemble_settings()[0]))
        member = self._method().working_bytes(length, inputs, outputs) * size // 4
        work = f"fitting {rows:,} rows of {inputs:,} inputs and {outputs:,} outputs"
        memory.require(table + problem + member, work)
        devices.workers_for(self.n_jobs)
        devices.refuse_after_fork()
        keep_own_programs()

    def _finish(self, fitted: Fitted, table: EncodedTable, sample: Sample, seed: int) -> None:
        self._adopt(fitted, Importance.of(sample, fitted), {})

    def _adopt(self, fitted: Fitted, importance: Importance, metadata: dict[str, Any]) -> None:
        self._fitted, self._importance, self.metadata_ = fitted, importance, metadata
