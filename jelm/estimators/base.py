"""What every estimator shares: settings in, a `Fitted` kept, and a line or two for each method."""

import numbers
from abc import ABCMeta, abstractmethod
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from jelm.core.model import Weighting, equal_weights, nnls_weights
from jelm.core.settings import number, size
from jelm.core.types import Method, Status
from jelm.explain.contributions import contributions, find_output
from jelm.explain.effects import Effects
from jelm.explain.listing import constant_values, rule_table
from jelm.fitting import MAX_MEMBERS
from jelm.runtime.host import Progress, blas_limit
from jelm.spelling import listed, warn
from jelm.tabular.cells import Floats, Ints, Rows, Schema, Values, as_rows, column_labels
from jelm.tabular.encoder import Column
from jelm.tabular.fitted import Fitted, answers, interval
from jelm.tabular.targets import common_type
from jelm.training.encoding import Spec
from jelm.training.examples import Examples
from jelm.training.sums import Stream
from jelm.training.table import fit_table

_WEIGHTINGS: dict[str, Weighting] = {"equal": equal_weights, "nnls": nnls_weights}


@dataclass_transform(kw_only_default=True, eq_default=False)
@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """A shell on `fit_table`. A subclass names a method in `_method`."""

    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    n_jobs: int | None = None
    direct_links: bool = False
    min_frequency: float = Spec.min_frequency

    _pads_columns: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        """Write the `__init__` that scikit-learn expects, from a class's fields and its bases'."""
        super().__init_subclass__(**options)
        if cls.__module__.startswith("jelm."):  # a user's subclass writes its own
            dataclass(kw_only=True, eq=False, repr=False)(cls)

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
        spec = self._spec()
        examples = Examples.checked(X, y, sample_weight, groups, spec.method.loss)
        with blas_limit(1):  # on matrices this narrow, waking its threads takes the most time
            return self._keep(fit_table(spec, examples, progress=progress), {})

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
        count, labels = self.n_features_in_, None if names is None else tuple(map(str, names))
        if labels is not None and len(labels) != count:
            raise ValueError(f"the model has {count} columns, not {len(labels)}")
        self._fitted: Fitted = self._model.with_schema(labels=labels, named=labels is not None)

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
        return self._model.importances.copy()

    @property
    def rules_(self) -> pd.DataFrame:
        """The rules, strongest first, with the columns `rule`, `effect` and `coverage`.

        `effect` is what a rule adds where it holds: in the target's units, or in log-odds.
        Under a log link it is a logarithm, and `factor` is what the prediction is multiplied by.
        `coverage` is its share of the training rows. With several classes or targets, `output`
        names the one that `effect` is for, and further columns give the effect on each.
        """
        return rule_table(self._model)

    @property
    def fidelity_(self) -> float:
        """For a model from `simplify`: the R² of its answers against the original's, on `X`."""
        if (fidelity := self._model.fidelity) is None:
            raise AttributeError("only a model that simplify returned has fidelity_")
        return float(fidelity)

    @property
    def intercept_(self) -> Any:
        """A Rule ELM's prediction, logarithm or log-odds where no rule holds, for each output."""
        values = constant_values(self._model)
        return float(values[0]) if len(values) == 1 else values

    def contributions(self, X: Any, output: Any = None) -> pd.DataFrame:
        """Each column's part of each prediction: a column for each of X's, and then `base`.

        A row adds up to the prediction, under a log link to its logarithm, or for two classes to
        the log-odds of `classes_[1]`. The parts are exact Shapley values, with the training rows
        as the background.

        Args:
            X: the rows to explain.
            output: with more than two classes, a class. With several targets, a target's
                position, or for classes a pair of that and a class.
        """
        return contributions(self._model, self._rows(X), output, self.n_jobs)

    def curve(self, column: str | int, output: Any = None) -> pd.DataFrame:
        """What a column does to the answer: a DataFrame of value, effect, lower, upper and share.

        `effect` is the mean answer with the column set to `value`, less the mean of that over the
        column's training values. It is in the units of `contributions`. `lower` and `upper` are a
        90% band, which only an ensemble has. `share` is that of the training rows near `value`.

        Args:
            column: its name or its position.
            output: as in `contributions`. One of more than two classes is taken against the rest.
        """
        fitted = self._model
        place = fitted.encoder.schema.place_of(column, "column")
        return Effects(fitted, find_output(fitted, output)).curve(place)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _method(self) -> Method:
        """Check the settings, and make a method of them."""

    @property
    def _model(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    def _keep(self, stream: Stream, metadata: dict[str, Any]) -> Self:
        (self._fitted, self._sample, self._first_rows), self.metadata_ = stream, metadata
        return self

    def _spec(self) -> Spec:
        given, method = self.get_params(deep=False), self._method()
        if (weighting := given.get("weighting", "equal")) not in tuple(_WEIGHTINGS):
            raise ValueError(f"weighting must be 'equal' or 'nnls', not {weighting!r}")
        members = size("num_members", given.get("num_members", 1), most=MAX_MEMBERS)
        if members > 1 and method.is_ensemble:
            raise ValueError("Pool ELM is an ensemble already, so num_members must be 1")
        if "forgetting" in given:
            given["forgetting"] = float(number("forgetting", self.forgetting, most=1, strict=True))
        given |= {"method": method, "num_members": members, "weighting": _WEIGHTINGS[weighting]}
        shared = {each.name: given[each.name] for each in fields(Spec) if each.name in given}
        return Spec(**shared, classify=is_classifier(self), pads_columns=self._pads_columns)

    def _rows(self, X: Any) -> Rows:
        _check_columns(self, self._model.encoder.schema, rows := as_rows(X))
        return rows


class RegressorBase(RegressorMixin, Estimator):  # type: ignore[misc]
    time: str | int | None = None

    def predict(self, X: Any) -> Floats:
        """A prediction for each row, shaped like the training target.

        It stays near the target's training range, unless `time` or `direct_links` is set.
        """
        (table,) = answers(self._model, self._rows(X), self.n_jobs)
        return table[:, 0] if self._model.flat_target else table

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds `(lower, upper)` around `predict` that hold about `coverage` of new targets.

        As many targets fall below them as above. They are wider where errors were larger in
        training, and for rows with values outside its range or unknown to it. With several
        targets, each has that coverage on its own.
        """
        if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}")
        lower, upper = interval(self._model, self._rows(X), coverage, self.n_jobs)
        return (lower[:, 0], upper[:, 0]) if self._model.flat_target else (lower, upper)


class ClassifierBase(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    @property
    def classes_(self) -> Any:
        """The labels, in order. With several targets, a list of such arrays."""
        classes = [target.classes for target in self._model.labels]
        return classes[0] if self._model.flat_target else classes

    def predict(self, X: Any) -> Values:
        """The likeliest label for each row."""
        labels, tables = self._model.labels, answers(self._model, self._rows(X), self.n_jobs)
        pairs = zip(labels, tables, strict=True)
        each = [target.classes[p.argmax(axis=1)].astype(common_type(labels)) for target, p in pairs]
        return each[0] if self._model.flat_target else np.column_stack(each)

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, shaped (rows, classes). With several targets, a list."""
        tables = answers(self._model, self._rows(X), self.n_jobs)
        return tables[0] if self._model.flat_target else tables

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _check_columns(estimator: Any, schema: Schema, rows: Rows) -> None:
    """scikit-learn's own check takes longer than a prediction, so it only words the errors."""
    labels, expected = column_labels(rows), schema.labels
    if labels is not None and expected is not None and labels != expected:
        distinct = all(len(set(each)) == len(each) for each in (labels, expected))
        if schema.named and distinct and all(isinstance(label, str) for label in rows):
            validate_data(estimator, rows, reset=False, skip_check_array=True)
        odd = {"missing": set(expected) - set(labels), "new": set(labels) - set(expected)}
        faults = "; ".join(f"{what}: {listed(sorted(each))}" for what, each in odd.items() if each)
        faults = faults or f"they must be in the order {listed(expected)}"
        raise ValueError(f"the columns of X are not those of training ({faults})")
    if rows.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{len(schema.kinds)} features as input: one column for each column in training"
        )
    if labels is None and schema.named:
        warn(
            f"X does not have valid feature names, but {type(estimator).__name__} was fitted with "
            "feature names: its columns are taken by position"
        )
