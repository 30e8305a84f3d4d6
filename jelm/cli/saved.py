"""A saved model: loading it, reading a file's rows and the flags for it, and `jelm export`."""

import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd

import jelm
from jelm.atomic import atomic_write
from jelm.cli.options import Export
from jelm.cli.terminal import show
from jelm.evaluation import log, note
from jelm.evaluation.suspects import warn_of_missing_codes
from jelm.explain.contributions import output_names
from jelm.export.parts import Decision
from jelm.runtime.cache import keep_own_programs
from jelm.spelling import LONG, counted, folded, listed, quoted, spell
from jelm.tables import Hints, Kind, find_column, read_columns, read_table
from jelm.tabular.encoder import Encoder


class NewRows(NamedTuple):
    """Each frame is indexed by the rows' numbers in the file."""

    inputs: pd.DataFrame
    others: pd.DataFrame  # further columns that were asked for, under the names they were given
    kept: pd.DataFrame  # columns as they were written
    exposure: pd.Series | None = None


def load_estimator(path: Path) -> Any:
    model = jelm.load(path)
    if not hasattr(model, "columns_"):
        advice = "use jelm.load and jelm.predict in Python"
        raise ValueError(f"{path} was made by jelm's functions and knows no column names: {advice}")
    if hasattr(model, "fidelity_"):
        note(f"{path} is a simplified model, which only approximates the one that it was made from")
    return model


def read_rows(
    model: Any, file: Path, hints: Hints, others: Mapping[str, Kind], keep: Collection[str] = ()
) -> NewRows:
    if not hasattr(model, "feature_names_in_"):
        return _read_by_position(model, file, hints, others, keep)
    kinds = {column.name: Kind(column.kind) for column in model.columns_}
    habits = model.metadata_.get("habits")
    exposure = model._model.encoder.schema.exposure
    numbers = {} if exposure is None else {exposure: Kind.NUMBER}
    frame, kept = read_columns(file, {**kinds, **others, **numbers}, hints, habits, keep=keep)
    _warn_of_new_labels(frame, model._model.encoder)
    if not hasattr(model, "classes_"):
        warn_of_missing_codes(frame[list(others)])
    return NewRows(frame[list(kinds)], frame[list(others)], kept, frame.get(exposure))


def _read_by_position(
    model: Any, file: Path, hints: Hints, others: Mapping[str, Kind], keep: Collection[str]
) -> NewRows:
    if keep:
        raise ValueError("--keep needs a model that knows column names: fit it on a DataFrame")
    frame = read_table(file, hints, kinds=others)
    found = [find_column(name, list(frame.columns)) for name in others]
    inputs = frame.drop(columns=found)
    if inputs.shape[1] != len(model.columns_):
        raise ValueError(
            f"the model was fitted without column names, so the file must have just its "
            f"{len(model.columns_)} inputs, in order; {file} has {inputs.shape[1]} columns"
            + (f" besides {listed(found)}" if found else "")
        )
    inputs = inputs.set_axis(range(inputs.shape[1]), axis=1)
    return NewRows(inputs, frame[found].set_axis(list(others), axis=1), frame[[]])


def _warn_of_new_labels(frame: pd.DataFrame, encoder: Encoder) -> None:
    """Where rare labels were not stored, a new one cannot be told from those."""
    for place, text in zip(encoder.schema.textual, encoder.texts, strict=True):
        column = frame[name := encoder.schema.names[place]]
        new = column[column.notna() & ~column.isin(text.levels)]
        if len(new) and not text.num_rare and len(text.levels) > 1:
            log.warning(
                f"column {quoted(name)} has labels never seen in training, such as "
                f"{quoted(new.iloc[0])} in row {new.index[0]}; "
                f"it tells the model nothing in {counted(len(new), 'row')}"
            )


def output_name(model: Any, output: Any) -> str:
    """One of `output_names`, as the commands spell it."""
    if isinstance(output, tuple):
        return f"{output[0] + 1}:{spell(output[1])}"
    if hasattr(model, "classes_"):
        return spell(output)
    several = len(output_names(model._model)) > 1
    return str(output + 1) if several else str(model.metadata_.get("target", "the prediction"))


def parse_output(text: str, model: Any) -> Any:
    outputs = output_names(model._model)
    if hasattr(model, "classes_") and not isinstance(model.classes_, list):
        outputs = model.classes_.tolist()
    named = {output_name(model, output): output for output in outputs}
    if text not in named:
        raise ValueError(f"--output is one of {listed(list(named))}, not {quoted(text)}")
    return named[text]


def parse_threshold(text: str | None, model: Any) -> Decision | None:
    if text is None:
        return None
    classes = getattr(model, "classes_", None)
    if classes is None:
        raise ValueError("--threshold is for two classes, and this model predicts numbers")
    if isinstance(classes, list) or len(classes) != 2:
        count = f"{len(classes):,} {'targets' if isinstance(classes, list) else 'classes'}"
        raise ValueError(f"--threshold is for two classes, and this model has {count}")
    labels = {spell(label): label for label in classes.tolist()}
    name, equals, number = text.rpartition("=")  # a label may hold = too, as in <=50K
    if not equals or not 0 <= as_number(number) <= 1:
        example = f"such as {quoted(f'{max(labels)}=0.2')}, not {quoted(text)}"
        raise ValueError(f"--threshold is a label and a probability from 0 to 1, {example}")
    alike = [x for x in labels if folded(x) == folded(name) or as_number(x) == as_number(name)]
    if name not in labels and len(alike) != 1:
        known = listed(list(labels))
        raise ValueError(f"--threshold names {quoted(name)}, but the classes are {known}")
    return Decision(labels[name if name in labels else alike[0]], float(number))


def as_number(text: str) -> float:
    """The number in `text`, or NaN if there is none or it may have lost digits."""
    try:
        return number if abs(number := float(text)) < LONG else math.nan
    except ValueError:
        return math.nan


def keep_compiled_programs() -> None:
    """Even in a folder of the user's, where JAX would keep only those that took a second."""
    keep_own_programs()
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def export(args: Export) -> None:
    estimator = load_estimator(args.model)
    decision = parse_threshold(args.threshold, estimator)
    if args.out.suffix.lower() == ".sql":
        from jelm.export.sql import to_sql

        table, dialect = args.table or "input", (args.dialect or "sqlite").lower()
        contents = to_sql(estimator._model, table, dialect, args.keep or (), decision).encode()
        what = f"a query for {dialect} over the table {table}"
    else:
        from jelm.export.onnx import to_onnx

        contents = to_onnx(estimator._model, decision).SerializeToString()
        what = "an ONNX graph with one input for each column"
    with atomic_write(args.out) as file:
        file.write(contents)
    show(f"Saved {args.out}: {what}")
