"""The picture of a fit: how it grew, how it predicts held-out rows, and which inputs matter."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from jelm.atomic import atomic_write
from jelm.cli.messages import printable

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name such as "$ per $" is text
    "text.usetex": False,
    "svg.fonttype": "none",  # the viewer's fonts have scripts that matplotlib's lacks
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 9,
}
_COLOUR = "#1f5fa8"
_CRITERIA = {"bic": "BIC", "delta": "Delta Test", "press": "Leave-one-out error"}
_MOST_POINTS = 3000
_MOST_CLASSES = 15
_MOST_INPUTS = 15


def save_plot(
    path: Path, model: Any, method: str, actual: pd.Series, predicted: NDArray[Any]
) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), atomic_write(path) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw(model, method, actual, predicted)
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)


def draw(model: Any, method: str, actual: pd.Series, predicted: NDArray[Any]) -> Figure:
    growth = {name: curves for name, curves in model.growth_.items() if np.isfinite(curves).any()}
    figure = Figure(figsize=(11, 8 if growth else 4.6), layout="constrained")
    figure.suptitle(f"{method} predicting {_short(actual.name, 60)}", fontweight="bold")
    bands = figure.subfigures(2 if growth else 1, squeeze=False, height_ratios=[3, 4][not growth :])
    if growth:
        panels = bands[0, 0].subplots(1, len(growth), squeeze=False)[0]
        for axes, (name, curves) in zip(panels, growth.items(), strict=True):
            _growth(axes, _CRITERIA.get(name, name), curves)
    left, right = bands[-1, 0].subplots(1, 2)
    (_confusion if hasattr(model, "classes_") else _scatter)(left, actual.to_numpy(), predicted)
    _importance(right, [column.name for column in model.columns_], model.feature_importances_)
    return figure


def _growth(axes: Axes, criterion: str, curves: NDArray[np.floating]) -> None:
    members, most = curves.shape
    neurons = np.arange(1, most + 1)
    style = {"alpha": 0.3, "linewidth": 0.8} if members > 1 else {"linewidth": 1.5}
    for curve in curves:
        axes.plot(neurons, curve, color=_COLOUR, **style)  # type: ignore[arg-type]
        if (reached := np.flatnonzero(np.isfinite(curve))).size:
            axes.plot(neurons[reached[-1]], curve[reached[-1]], ".", color=_COLOUR)
    each = f", each of {members} members" if members > 1 else ""
    axes.set(title=f"{criterion} as neurons are added{each}", xlabel="neurons", ylabel=criterion)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _scatter(axes: Axes, actual: NDArray[Any], predicted: NDArray[Any]) -> None:
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axes.plot(ends, ends, color="0.6", linewidth=1)
    opacity = 0.7 if len(shown) < 500 else 0.25
    axes.scatter(actual[shown], predicted[shown], s=12, color=_COLOUR, alpha=opacity, linewidths=0)
    axes.set(title="Held-out rows", xlabel="actual", ylabel="predicted")


def _confusion(axes: Axes, actual: NDArray[Any], predicted: NDArray[Any]) -> None:
    frequent = pd.Series(np.concatenate([actual, predicted])).value_counts().index
    classes = frequent[:_MOST_CLASSES].sort_values()
    names = [_short(label, 16) for label in classes] + ["(others)"] * (len(frequent) > len(classes))
    counts = np.zeros((len(names), len(names)), int)
    # A class that is not shown has the index -1: the last row or column.
    places = tuple(classes.get_indexer(pd.Index(labels)) for labels in (actual, predicted))
    np.add.at(counts, places, 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        if count or len(names) <= 5:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    slanted = sum(map(len, names)) > 40
    axes.set_xticks(
        range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center"
    )
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Held-out rows", xlabel="predicted", ylabel="actual")


def _importance(axes: Axes, names: list[str], shares: NDArray[np.floating]) -> None:
    shown = np.argsort(-shares, kind="stable")[:_MOST_INPUTS]
    axes.barh(range(len(shown)), 100 * shares[shown], color=_COLOUR)
    axes.set_yticks(range(len(shown)), [_short(names[index], 28) for index in shown])
    axes.invert_yaxis()
    some = f", the first {len(shown)} of {len(names):,}" if len(shown) < len(names) else ""
    axes.set(title=f"Importance of inputs{some}", xlabel="% of the total")


def _short(text: object, width: int) -> str:
    """`text` less its middle: long names often differ only at one end."""
    whole, half = printable(text), width // 2
    return whole if len(whole) <= width else f"{whole[:half]}…{whole[1 - half :]}"
