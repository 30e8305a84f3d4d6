"""Check that the columns to predict from are the columns of training."""

import warnings
from collections.abc import Sequence
from typing import Any

from sklearn.utils.validation import validate_data

from jelm.estimators.rows import Rows, column_labels
from jelm.estimators.schema import Schema


def check_columns(estimator: Any, schema: Schema, rows: Rows) -> None:
    """scikit-learn's own check takes longer than a prediction, so it only words the errors."""
    labels, expected = column_labels(rows), schema.labels
    if labels is not None and expected is not None and labels != expected:
        if schema.named and _distinct_names(rows) and len(set(expected)) == len(expected):
            validate_data(estimator, rows, reset=False, skip_check_array=True)
        raise ValueError(_difference(labels, expected))
    if rows.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{len(schema.kinds)} features as input: one column for each column in training"
        )
    if labels is None and schema.named:
        warnings.warn(
            f"X does not have valid feature names, but {type(estimator).__name__} was fitted with "
            "feature names: its columns are taken by position",
            stacklevel=4,
        )


def _distinct_names(frame: Any) -> bool:
    return frame.columns.is_unique and all(isinstance(label, str) for label in frame.columns)


def _difference(labels: tuple[str, ...], expected: tuple[str, ...]) -> str:
    odd = {"missing": set(expected) - set(labels), "new": set(labels) - set(expected)}
    faults = "; ".join(f"{what}: {_some(sorted(names))}" for what, names in odd.items() if names)
    faults = faults or f"they must be in the order {_some(expected)}"
    return f"the columns of X are not those of training ({faults})"


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + ", …" * (len(names) > 8)
