"""The way between a target's numbers or classes and a model's outputs."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.numbers import mean_and_spread

MAX_CLASSES = 1_000  # and the most targets
_TAIL_SHARE = 0.02


@dataclass(frozen=True)
class OutputScale:
    """Each array has an entry for each output."""

    centre: Floats
    spread: Floats
    low: Floats  # the bounds of a prediction
    high: Floats
    floor: Floats | float = -np.inf  # of every answer: 0 for a target that was never negative

    @classmethod
    def fit(cls, outputs: Floats, weight: Floats) -> Self:
        share = weight / weight.sum()
        centre, spread = np.array([mean_and_spread(column, share) for column in outputs.T]).T.copy()
        return cls(centre, np.where(spread > 0, spread, 1), *_bounds(outputs))

    @classmethod
    def of_log_odds(cls, outputs: int, exclusive: bool = False) -> Self:
        """½ + z / 4 is the logistic function's tangent, so a `Softmax` starts from the identity.

        The scores of `exclusive` classes differ by half as much as their log-odds against the rest.
        """
        return cls(*np.outer([0.5, 0.5 if exclusive else 0.25, -np.inf, np.inf], np.ones(outputs)))

    @classmethod
    def of_logarithms(cls, outputs: Floats, weight: Floats) -> Self:
        """For a log link. The bounds are logarithms too."""
        mean, high = weight @ outputs / weight.sum(), _bounds(outputs)[1]
        least = np.minimum(mean, outputs.min(axis=0, where=outputs > 0, initial=np.inf))
        return cls(np.log(mean), np.ones(len(mean)), np.log(least / 1000), np.log(high))

    @classmethod
    def identity(cls, outputs: int) -> Self:
        return cls(*np.outer([0.0, 1.0, -np.inf, np.inf], np.ones(outputs)))

    def widened(self, outputs: Floats) -> Self:
        """The same scale, with bounds that also suit `outputs`."""
        low, high, floor = _bounds(outputs)
        low, floor = np.minimum(self.low, low), np.minimum(self.floor, floor)
        return replace(self, low=low, high=np.maximum(self.high, high), floor=floor)

    def standardise(self, outputs: Floats) -> Floats:
        return (outputs - self.centre) / self.spread

    def bounded(self, standard: Floats) -> Floats:
        """Standardised outputs, within the bounds that predictions get."""
        return standard.clip(self.standardise(self.low), self.standardise(self.high))

    def restore(self, standard: Floats) -> Floats:
        return np.minimum(np.maximum(standard * self.spread + self.centre, self.low), self.high)


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}")


def are_long(values: Values) -> bool:
    """Whether some whole numbers of this size have no exact float64."""
    return bool(2**53 <= np.abs(values.astype(float)).max(initial=0) < np.inf)


def require_complete(y: Values) -> None:
    missing = pd.isna(y).reshape(len(y), -1).any(axis=1)
    if missing.any():
        where = f"in {missing.sum():,} of {len(y):,} rows: leave out the rows without a target"
        raise ValueError(f"y contains NaN or missing values, {where}")
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise ValueError("y contains infinity")


def _bounds(outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The range, extended by the length of each tail, and the floor. A wall is not passed."""
    depth = min(max(int(_TAIL_SHARE * len(outputs)), 5), len(outputs) - 1)
    ordered = np.sort(outputs, axis=0)
    low, high = 2 * ordered[0] - ordered[depth], 2 * ordered[-1] - ordered[-1 - depth]
    floor = np.where(ordered[0] >= 0, 0, -np.inf)
    return np.maximum(low, floor), high, floor


@dataclass(frozen=True)
class Labels:
    """The classes of one target. Two classes take one output, and more take one each."""

    classes: Values
    given: bool = False  # the caller listed them, so a stream may bring no others

    @classmethod
    def fit(cls, column: Values) -> Self:
        labels = cls.found_in(column)
        if len(classes := labels.classes.tolist()) < 2:
            raise ValueError(f"y has only one class, {classes[0]!r}; a classifier needs two")
        return labels

    @classmethod
    def found_in(cls, column: Values) -> Self:
        """A stream may begin with a single class."""
        require_complete(column)
        found = pd.unique(column.astype(object) if column.dtype.kind in "US" else column)
        if any(isinstance(label, float | np.floating) and label % 1 != 0 for label in found):
            advice = "Use a regressor, or pass classes as text."
            raise ValueError(f"Unknown label type: y is continuous. {advice}")
        check_limit(len(found), MAX_CLASSES, "classes")
        classes = found[sorted(range(len(found)), key=lambda place: _rank(found[place]))]
        if all(isinstance(label, numbers.Real | np.bool_) for label in classes):
            return cls(_typed(classes) if classes.dtype == object else classes)
        return cls(classes.astype(column.dtype))

    @property
    def width(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def extended(self, column: Values) -> Self:
        """With the classes of a later batch too, unless the caller listed them."""
        found, known = self.found_in(column).classes, set(self.classes.tolist())
        new = found[[label not in known for label in found.tolist()]]
        if self.given or not len(new):
            return self
        spellings = {str(label): label for label in known}
        for label in new.tolist():
            if str(label) in spellings:
                before = f"where earlier batches had {spellings[str(label)]!r}"
                raise ValueError(f"y has the label {label!r}, {before}: give the labels one type")
        dtype = None if new.dtype.kind == self.classes.dtype.kind else object
        return self.found_in(np.concatenate([self.classes, new], dtype=dtype))

    def codes(self, column: Values) -> Ints:
        """Each label's place among the classes."""
        require_complete(column)
        rows, found = pd.factorize(column)
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        for label in found.tolist():
            if label not in places:
                raise ValueError(f"y has the label {label!r}, which is not among the classes")
        return np.array([places[label] for label in found.tolist()])[rows]

    def outputs(self, codes: Ints) -> Floats:
        one_hot = codes[:, None] == np.arange(len(self.classes))[-self.width :]
        return np.asarray(one_hot, np.float64)

    def weights(self, class_weight: Any, codes: Ints, weight: Floats) -> Floats:
        """The factor that `class_weight` puts on each row."""
        if class_weight is None:
            return np.ones(len(codes))
        if isinstance(class_weight, str) and class_weight == "balanced":
            return np.asarray(weight.sum() / np.bincount(codes, weight)[codes] / len(self.classes))
        if not isinstance(class_weight, dict):
            raise ValueError(f"class_weight is None, 'balanced' or a dict, not {class_weight!r}")
        classes = self.classes.tolist()
        # A fold may lack a class; a name that is unknown while another is left out is a typo.
        unknown = [label for label in class_weight if label not in classes]
        if unknown and any(label not in class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes}")
        factors = np.array([class_weight.get(label, 1) for label in classes], np.float64)
        if not np.all((factors >= 0) & (factors < np.inf)):
            raise ValueError("class_weight contains a negative value, NaN or infinity")
        return factors[codes]


def within_limit(labels: Iterable[Labels]) -> tuple[Labels, ...]:
    """The labels of every target, unless they would take too many outputs."""
    labels = tuple(labels)
    check_limit(sum(target.width for target in labels), MAX_CLASSES, "classes in all targets")
    return labels


def common_type(labels: Sequence[Labels]) -> np.dtype[Any]:
    """A type that holds the classes of every target. Floats would round long integers."""
    dtype = np.result_type(*(target.classes for target in labels))
    long = dtype.kind == "f" and any(are_long(target.classes) for target in labels)
    return np.dtype(object) if long and len(labels) > 1 else dtype


def _typed(classes: Values) -> Values:
    """Python's numbers in a NumPy type, unless that would change one of them."""
    exact = [label.item() if isinstance(label, np.generic) else label for label in classes]
    typed = np.array(exact, np.uint64 if exact[0] >= 0 and 2**63 <= exact[-1] < 2**64 else None)
    return typed if typed.tolist() == exact else classes


def _rank(label: Any) -> tuple[str, Any]:
    """Numbers sort before labels of other types, which cannot be compared with them."""
    kind = "str" if isinstance(label, str) else type(label).__name__
    return "" if isinstance(label, numbers.Real) else kind, label


def by_target(outputs: Floats, labels: Sequence[Labels]) -> list[Floats]:
    """Split a classifier's outputs into those of each target."""
    return np.hsplit(outputs, np.cumsum([target.width for target in labels])[:-1])
