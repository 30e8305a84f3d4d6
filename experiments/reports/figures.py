"""One look for every figure."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from experiments.datasets import PAPER
from jelm.atomic import atomic_write

# Okabe and Ito's palette, which survives colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
SET_COLOURS = dict(zip(PAPER, itertools.cycle(PALETTE)))
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": "--", "zorder": 1}
_TIGHT: dict[str, Any] = {"handletextpad": 0.1, "columnspacing": 0.8}


def panels(count: int = 1) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(7 if count == 1 else 10, 4), dpi=110, layout="constrained")
    row = figure.subplots(1, count, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
    return figure, list(row)


def lines(axes: Axes, frame: pd.DataFrame, x_label: str, y_label: str) -> None:
    """A line for each data set, across the frame's numeric columns, on logarithmic axes."""
    for name, row in frame.iterrows():
        axes.loglog(frame.columns, row, ".-", label=name, color=SET_COLOURS[str(name)])
    axes.set_xticks(list(frame.columns), [f"{value:g}" for value in frame.columns])
    axes.set_xticks([], minor=True)
    axes.set(xlabel=x_label, ylabel=y_label)
    plain_log_ticks(axes.yaxis)
    axes.legend(frameon=False)


def dots(axes: Axes, frame: pd.DataFrame, x_label: str, guide: float = 1.0) -> None:
    """A row of ratios for each row of the frame, with a marker for each column."""
    for column, colour, marker in zip(frame.columns, PALETTE, "os^Dv", strict=False):
        axes.semilogx(frame[column], frame.index, marker, color=colour, alpha=0.85, label=column)
    axes.axvline(guide, **GUIDE)
    axes.invert_yaxis()
    axes.margins(0.08)
    axes.set_xlabel(x_label)
    plain_log_ticks(axes.xaxis)
    if len(frame.columns) > 1:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, **_TIGHT)


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.5, 1, 2 rather than in powers of ten. Call it after drawing."""
    decades = math.log10(max(axis.get_view_interval()) / min(axis.get_view_interval()))
    steps = (1,) if decades > 2.5 else (1, 2, 5)
    even = MaxNLocator(6, steps=[1, 2, 5, 10])
    axis.set_major_locator(LogLocator(subs=steps) if decades > 1 else even)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write the file that `link(name, ...)` refers to from a page in `folder`."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    with atomic_write(folder / "figures" / f"{name}.png") as file:
        figure.savefig(file, format="png", metadata={"Software": None})


def link(name: str, description: str) -> str:
    return f"![{description}](figures/{name}.png)"
