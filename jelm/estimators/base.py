"""What every estimator shares: from a table to a `Fitted`, and what that says of itself."""

import warnings
from abc import ABCMeta, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from jelm.core.types import Problem, Status
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoder import Column, Encoder
from jelm.estimators.examples import Examples, seed_of
from jelm.estimators.fitted import Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.labels import Labels
from jelm.estimators.names import check_columns
from jelm.estimators.problems import build_problem
from jelm.estimators.rows import Rows, as_rows
from jelm.estimators.targets import OutputScale
from jelm.estimators.training import Plan, Progress, Training, train, workers_for

Class = TypeVar("Class")


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_settings(cls: type[Class]) -> type[Class]:
    """Write the `__init__` that scikit-learn expects, from this class's fields and its bases'."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


class Setup(NamedTuple):
    """A table made ready for a method."""

    plan: Plan
    seed: int
    workers: int
    encoder: Encoder
    labels: tuple[Labels, ...]
    scale: OutputScale
    problem: Problem
    mean_weight: float  # by which the problem's weights were divided
    flat_target: bool


@with_settings
class Estimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """A subclass names a method in `_plan`; `Regressor` and `Classifier` supply the rest."""

    random_state: int | np.random.RandomState | np.random.Generator | None = 0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None
    ) -> Self:
        """Fit on a DataFrame or an array, in raw units. A failed fit changes nothing.

        Args:
            X: numbers, text, categories, booleans and dates, with or without missing values.
            y: shaped (rows,) or (rows, targets).
            sample_weight: one a row. A row of weight 0 does not exist.
            progress: called on this thread with the fraction done, about ten times a second.
        """
        examples = Examples.checked(X, y, sample_weight)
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
        return {name: np.array(values[:, :most]) for name, values in criteria.items()}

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
    def _calibrated(self, fitted: Fitted, training: Training) -> Fitted:
        """Add intervals or probabilities."""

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
        examples = self._reweigh(examples, labels)
        examples.require_two()
        (count, columns), weight = examples.rows.shape, examples.weight
        width = sum(target.width for target in labels) or len(examples.targets)
        workers_for(plan, count, columns, width)  # refuse before even encoding, if it is hopeless
        outputs = self._outputs(examples, labels)
        scale = OutputScale.fit(outputs, weight)
        outputs = scale.standardise(outputs)
        rng = np.random.default_rng(seed)
        encoder, staged = Encoder.fit(examples.rows, outputs, weight, rng, plan.compress_tails)
        workers = workers_for(plan, count, len(encoder.sources), width)
        problem = build_problem(encoder, staged, outputs, weight)
        flat = examples.y.ndim == 1 or len(labels) == 1
        return Setup(plan, seed, workers, encoder, labels, scale, problem, weight.mean(), flat)

    def _learn(self, setup: Setup, progress: Progress | None) -> None:
        training = train(
            setup.plan, setup.problem, setup.scale, setup.seed, setup.workers, progress
        )
        if full := np.count_nonzero(np.asarray(training.info.status) == Status.FULL):
            warnings.warn(
                f"{full} of {setup.plan.num_members} member(s) filled their capacity of "
                f"{np.max(training.info.num_neurons)} neurons: a larger max_neurons may fit better",
                ConvergenceWarning,
                stacklevel=3,
            )
        fitted = self._calibrated(assemble(setup, training), training)
        self._adopt(fitted, Importance.of(training.sample, fitted), {})

    def _adopt(self, fitted: Fitted, importance: Importance, metadata: dict[str, Any]) -> None:
        self._fitted, self._importance, self.metadata_ = fitted, importance, metadata


def assemble(setup: Setup, training: Training) -> Fitted:
    """A model that is yet to be calibrated."""
    ensemble, info = training.ensemble, training.info
    return Fitted(setup.encoder, ensemble, info, setup.scale, setup.flat_target, setup.labels)
