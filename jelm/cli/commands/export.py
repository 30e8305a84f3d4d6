"""`jelm export`: a saved model as SQL or ONNX, chosen by the suffix of the file to write."""

import importlib.util
from pathlib import Path

from jelm.atomic import atomic_write
from jelm.cli.output.messages import Refusal
from jelm.cli.output.terminal import show
from jelm.cli.saved import load_estimator
from jelm.tables import MISSING_TEXT

_LIBRARIES = {".sql": "sqlglot", ".onnx": "onnx"}


def run(model: Path, out: Path, table: str | None, dialect: str | None) -> None:
    suffix = out.suffix.lower()
    if suffix not in _LIBRARIES:
        raise Refusal(f"--out {out} must end in .sql or .onnx")
    if suffix != ".sql" and (table, dialect) != (None, None):
        raise Refusal(f"--table and --dialect are for SQL, and {out} is ONNX")
    if table is not None and not all(table.split(".")):
        raise Refusal(f"--table is a name such as sales or shop.sales, not {table!r}")
    if importlib.util.find_spec(library := _LIBRARIES[suffix]) is None:
        raise Refusal(
            f"writing {suffix} needs {library}, from jelm's export extra: pip install {library}"
        )
    estimator = load_estimator(model)
    if out.exists() and out.samefile(model):
        raise Refusal(f"--out {out} would replace the model that is being read")
    gaps = MISSING_TEXT if "habits" in estimator.metadata_ else ()  # it was fitted on a file

    if suffix == ".sql":
        from jelm.export.sql import to_sql

        table, dialect = table or "input", (dialect or "sqlite").lower()
        contents = to_sql(estimator, table, dialect, gaps).encode()
        what = f"a query for {dialect} over the table {table}"
    else:
        from jelm.export.onnx import to_onnx

        contents = to_onnx(estimator, gaps).SerializeToString()
        what = "an ONNX graph with one input for each column"
    with atomic_write(out) as file:
        file.write(contents)
    show(f"Saved {out}: {what}")
