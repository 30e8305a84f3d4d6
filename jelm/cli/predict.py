"""`jelm predict`: a row of output for each row of the file, in order."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jelm
from jelm.cli.cache import use_compilation_cache
from jelm.cli.messages import Refusal, log
from jelm.cli.terminal import show_json
from jelm.tables import Hints, Kind, counted, quoted, read_columns, read_table, write_csv

DEFAULT_COVERAGE = 0.9


def run(model_path: Path, file: Path, hints: Hints, coverage: float | None, as_json: bool) -> None:
    if coverage is not None and not 0 < coverage < 1:
        raise Refusal(f"--coverage is a share between 0 and 1, such as 0.9, not {coverage:g}")
    use_compilation_cache()
    model: Any = jelm.load(model_path)
    if not hasattr(model, "columns_"):
        raise Refusal(
            f"{model_path} was made by jelm's functions and knows no column names: "
            "use jelm.load and jelm.predict in Python"
        )
    has_classes = hasattr(model, "classes_")
    if has_classes and coverage is not None:
        raise Refusal("--coverage is for regression, and this model predicts classes")

    rows, inputs = _read_inputs(model, file, hints)
    if has_classes:
        table = _classes(model, inputs)
    else:
        table = _quantities(model, inputs, coverage or DEFAULT_COVERAGE)
    if as_json:
        show_json({**{str(name): column.tolist() for name, column in table.items()}, "row": rows})
    else:
        write_csv(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _read_inputs(model: Any, file: Path, hints: Hints) -> tuple[list[int], Any]:
    """The rows' numbers in the file, and their inputs as the model takes them."""
    if hasattr(model, "feature_names_in_"):
        kinds = {column.name: Kind(column.kind) for column in model.columns_}
        frame = read_columns(file, kinds, hints, model.metadata_.get("habits"))
        _warn_of_new_labels(frame, model.metadata_.get("labels", {}))
        return frame.index.tolist(), frame
    frame = read_table(file, hints)
    if frame.shape[1] != len(model.columns_):
        raise Refusal(
            f"the model was fitted without column names, so the file must have just its "
            f"{len(model.columns_)} inputs, in order; {file} has {frame.shape[1]} columns"
        )
    return frame.index.tolist(), frame.set_axis(range(frame.shape[1]), axis=1)


def _warn_of_new_labels(frame: pd.DataFrame, known: dict[str, list[str]]) -> None:
    for name, labels in known.items():
        new = frame[name][frame[name].notna() & ~frame[name].isin(labels)]
        if len(new):
            log.warning(
                f"column {quoted(name)} has labels never seen in training, such as "
                f"{quoted(new.iloc[0])} in row {new.index[0]}; "
                f"it tells the model nothing in {counted(len(new), 'row')}"
            )


def _classes(model: Any, inputs: Any) -> pd.DataFrame:
    names = [f"probability_{label}" for label in model.classes_]
    table = pd.DataFrame(model.predict_proba(inputs), columns=names)
    table.insert(0, "prediction", model.predict(inputs))
    return table


def _quantities(model: Any, inputs: Any, coverage: float) -> pd.DataFrame:
    lower, upper = model.predict_interval(inputs, coverage=coverage)
    parts = {"prediction": model.predict(inputs), "lower": lower, "upper": upper}
    parts = {name: np.reshape(values, (len(inputs), -1)) for name, values in parts.items()}
    return pd.DataFrame(
        {
            name + (f"_{target + 1}" if target else ""): values[:, target]
            for target in range(parts["prediction"].shape[1])
            for name, values in parts.items()
        }
    )
