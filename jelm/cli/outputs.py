"""Check where a fit will write before it starts, so that no work is lost at the end."""

import importlib.util
import os
from pathlib import Path

from jelm.cli.messages import Refusal

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".arff")


def check_outputs(table: Path, out: Path, plot: Path | None) -> None:
    _check_writable("--out", out, table)
    if out.suffix.lower() in _TABLE_SUFFIXES and out.exists():
        raise Refusal(
            f"--out {out} would replace a table with a model: name a file like model.jelm"
        )
    if plot is None:
        return
    _check_writable("--plot", plot, table)
    if plot.resolve() == out.resolve():
        raise Refusal("--plot and --out name the same file")
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise Refusal(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise Refusal("--plot needs matplotlib: pip install matplotlib")


def _check_writable(flag: str, path: Path, table: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise Refusal(f"{flag} {path} is a folder: name a file")
    if not folder.is_dir():
        raise Refusal(f"{flag} {path}: its folder does not exist")
    is_device = path.exists() and not path.is_file()
    if not os.access(path if is_device else folder, os.W_OK):
        raise Refusal(f"{flag} {path}: there is no permission to write there")
    if path.exists() and table.exists() and path.samefile(table):
        raise Refusal(f"{flag} {path} would replace the table that is being read")
