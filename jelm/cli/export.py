"""`jelm export`: a saved model as SQL or ONNX, chosen by the suffix of the file to write."""

import importlib.util
from pathlib import Path

from jelm.atomic import atomic_write
from jelm.cli.saved import load_estimator, parse_threshold
from jelm.cli.terminal import show

_LIBRARIES = {".sql": "sqlglot", ".onnx": "onnx"}


def run(
    model: Path,
    out: Path,
    table: str | None,
    dialect: str | None,
    keep: list[str],
    threshold: str | None,
) -> None:
    suffix = out.suffix.lower()
    if suffix not in _LIBRARIES:
        raise ValueError(f"--out {out} must end in .sql or .onnx")
    if suffix != ".sql" and (table, dialect, keep) != (None, None, []):
        raise ValueError(f"--table, --dialect and --keep are for SQL, and {out} is ONNX")
    if table is not None and not all(table.split(".")):
        raise ValueError(f"--table is a name such as sales or shop.sales, not {table!r}")
    if importlib.util.find_spec(library := _LIBRARIES[suffix]) is None:
        raise ValueError(
            f"writing {suffix} needs {library}, from jelm's export extra: pip install {library}"
        )
    estimator = load_estimator(model)
    if out.exists() and out.samefile(model):
        raise ValueError(f"--out {out} would replace the model that is being read")
    decision = parse_threshold(threshold, estimator)

    if suffix == ".sql":
        from jelm.export.sql import to_sql

        table, dialect = table or "input", (dialect or "sqlite").lower()
        contents = to_sql(estimator._model, table, dialect, keep, decision).encode()
        what = f"a query for {dialect} over the table {table}"
    else:
        from jelm.export.onnx import to_onnx

        contents = to_onnx(estimator._model, decision).SerializeToString()
        what = "an ONNX graph with one input for each column"
    with atomic_write(out) as file:
        file.write(contents)
    show(f"Saved {out}: {what}")
