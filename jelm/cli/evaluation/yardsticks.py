"""The two models that a method has to beat: a linear one, and one that ignores the inputs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jelm.cli.evaluation.labelled import LabelledRows

_MOST_CATEGORIES = 100


def fit_trivial(rows: LabelledRows, has_classes: bool) -> Any:
    model = DummyClassifier() if has_classes else DummyRegressor()
    return model.fit(rows.inputs, rows.target, rows.sample_weight)


def fit_linear(rows: LabelledRows, has_classes: bool) -> Any:
    model = LogisticRegression(max_iter=300) if has_classes else RidgeCV(np.logspace(-3, 4, 8))
    pipeline = Pipeline([("columns", _preparation()), ("model", model)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return pipeline.fit(rows.inputs, rows.target, model__sample_weight=rows.sample_weight)


YARDSTICKS = {"linear": fit_linear, "trivial": fit_trivial}


def _preparation() -> Any:
    """What a careful user would do to the columns for a linear model."""
    numbers = make_pipeline(
        FunctionTransformer(_as_floats),
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    text = make_pipeline(
        FunctionTransformer(lambda frame: frame.astype(object).fillna("")),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES),
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (text, make_column_selector(dtype_include="category")),
        sparse_threshold=0,
    )


def _as_floats(frame: pd.DataFrame) -> NDArray[np.float64]:
    columns = (
        (column - pd.Timestamp(0, unit="s")).dt.total_seconds()
        if column.dtype.kind == "M"
        else column
        for _, column in frame.items()
    )
    return np.column_stack([column.to_numpy(float, na_value=np.nan) for column in columns])
