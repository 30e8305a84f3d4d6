"""What every estimator shares: from a table to a `Fitted`, and what that says of itself."""

import warnings
from abc import ABCMeta, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from jelm.core.types import Problem, Status
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration.dependence import merge_copies
from jelm.estimators.calibration.unknowns import StandIns
from jelm.estimators.encoding.encoder import Column, Encoder
from jelm.estimators.encoding.examples import Examples, seed_of
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.rows import Rows, as_rows
from jelm.estimators.encoding.schema import Schema, check_columns
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.fitted import Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.training import Plan, Training, build_problem, train
from jelm.runtime import devices
from jelm.runtime.cache import use_compilation_cache
from jelm.runtime.host import Progress

Class = TypeVar("Class")


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_settings(cls: type[Class]) -> type[Class]:
    """Write the `__init__` that scikit-learn expects, from this class's fields and its bases'."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


class Setup(NamedTuple):
    """A table made ready for a method."""

    plan: Plan
    seed: int
    encoder: Encoder
    stand_ins: StandIns | None
    labels: tuple[Labels, ...]
    scale: OutputScale
    problem: Problem
    mean_weight: float  # by which the problem's weights were divided
    flat_target: bool

    def fitted(self, training: Training) -> Fitted:
        """A model that is yet to be calibrated."""
        parts = training.ensemble, training.info, self.scale, self.flat_target, self.labels
        return Fitted(self.encoder, *parts, stand_ins=self.stand_ins)


@with_settings
class Estimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """Encode, fit, calibrate. A subclass names a method in `_plan`."""

    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    n_jobs: int | None = None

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
        self._learn(self._set_up(examples, self._find_labels(examples)), progress)
        return self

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
        return self._model.encoder.describe()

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
    def _plan(self) -> Plan:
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
    def _calibrated(self, setup: Setup, training: Training) -> Fitted:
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

    def _set_up(self, examples: Examples, labels: tuple[Labels, ...]) -> Setup:
        plan, seed = self._plan(), seed_of(self.random_state)
        examples = self._reweigh(examples, labels).without_negligible()
        examples.require_two()
        (rows, y, weight, groups), rng = examples, np.random.default_rng(seed)
        width = sum(target.width for target in labels) or len(examples.targets)
        plan.require_memory(
            len(rows), rows.shape[1], width
        )  # refuse before even encoding, if it is hopeless
        self._prepare_to_compile()

        outputs, schema = self._outputs(examples, labels), Schema.infer(rows)
        cells = schema.read(rows)
        schema.warn_if_misread(rows, cells)
        if groups is None and self._merges_copies():
            cells, outputs, weight = merge_copies(cells, outputs, weight, bool(labels))
        scale = OutputScale.fit(outputs, weight)
        outputs = scale.standardise(outputs)
        encoder, staged = Encoder.fit(schema, cells, outputs, weight, groups, rng, not plan.pooled)

        inputs = plan.width(encoder, len(weight))
        plan.require_memory(len(weight), inputs, width)
        problem = build_problem(plan, encoder, staged, inputs, outputs, weight, groups)
        stand_ins, flat = StandIns.of(staged, rng), y.ndim == 1 or len(labels) == 1
        return Setup(plan, seed, encoder, stand_ins, labels, scale, problem, weight.mean(), flat)

    def _prepare_to_compile(self) -> None:
        devices.workers_for(self.n_jobs)
        devices.refuse_after_fork()
        use_compilation_cache()

    def _merges_copies(self) -> bool:
        return True

    def _learn(self, setup: Setup, progress: Progress | None) -> None:
        training = train(setup.plan, setup.problem, setup.scale, setup.seed, self.n_jobs, progress)
        if full := np.count_nonzero(np.asarray(training.info.status) == Status.FULL):
            warnings.warn(
                f"{full} of {setup.plan.num_members} member(s) filled their capacity of "
                f"{np.max(training.info.num_neurons)} neurons: a larger max_neurons may fit better",
                ConvergenceWarning,
                stacklevel=3,
            )
        fitted = self._calibrated(setup, training)
        self._adopt(fitted, Importance.of(training.sample, fitted), {})

    def _adopt(self, fitted: Fitted, importance: Importance, metadata: dict[str, Any]) -> None:
        self._fitted, self._importance, self.metadata_ = fitted, importance, metadata
