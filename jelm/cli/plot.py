"""The picture of a model: how it predicts labelled rows, what matters, how it grew."""

import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from jelm.atomic import atomic_write
from jelm.cli.terminal import printable
from jelm.evaluation.scores import COVERAGE, Answers, rarer_class
from jelm.evaluation.splits import LabelledRows
from jelm.tables import counted

Panel = Callable[[Axes], None]
Floats = NDArray[np.floating]

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name such as "$ per $" is text
    "text.usetex": False,
    "svg.fonttype": "none",  # the viewer's fonts have scripts that matplotlib's lacks
    "axes.formatter.use_mathtext": False,
    "date.converter": "concise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 9,
}
COLOUR = "#1f5fa8"
BAND = "#c4d8ee"
ACCENT = "#c8551b"
_CRITERIA = {"bic": "BIC", "delta": "Delta Test", "press": "Leave-one-out error"}
_MOST_POINTS = 3000
_MOST_CLASSES = 15
_MOST_INPUTS = 15
_THRESHOLDS = (0.1, 0.2, 0.5, 0.8)
_BINS = 10
_SHARES = (-0.05, 1.05)  # the limits of an axis from 0 to 1


def save_plot(
    path: Path,
    model: Any,
    method: str,
    rows: LabelledRows,
    answers: Answers,
    with_growth: bool,
    decision: tuple[Any, float] | None = None,
    earlier: LabelledRows | None = None,
) -> None:
    """Draw `answers` against the true values of `rows`, and what `model` says of itself."""
    panels = _answer_panels(rows, answers, decision)
    time: Any = getattr(model, "time", None)
    if time in rows.inputs:
        panels.insert(0, partial(_forecast, time=time, rows=rows, answers=answers, earlier=earlier))
    names = [column.name for column in model.columns_]
    if len(names) > 1:
        panels.append(partial(_importance, names=names, shares=model.feature_importances_))
    for name, curves in model.growth_.items() if with_growth else ():
        if np.isfinite(curves[:, 1:]).any():
            panels.append(partial(_growth, criterion=_CRITERIA.get(name, name), curves=curves))
    scored = counted(len(rows), "held-out row" if with_growth else "row")
    save_panels(path, f"{method} predicting {rows.target.name}: {scored}", panels)


def save_panels(path: Path, title: str, panels: list[Panel]) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), atomic_write(path) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        _draw(title, panels).savefig(file, format=path.suffix[1:].lower(), dpi=130)


def _draw(title: str, panels: list[Panel]) -> Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    lines = -(-len(panels) // columns)
    figure = Figure(figsize=((6, 11, 14)[columns - 1], 4.3 * lines), layout="constrained")
    figure.suptitle(wrapped(title, 55 * columns), fontweight="bold")
    # Each panel has its own margins, so that long names in one do not squeeze those above it.
    places = figure.subfigures(lines, columns, squeeze=False).flat
    for panel, place in zip(panels, places, strict=False):
        panel(place.subplots())
    return figure


def _answer_panels(
    rows: LabelledRows, answers: Answers, decision: tuple[Any, float] | None
) -> list[Panel]:
    actual, probabilities = rows.target.to_numpy(), answers.probabilities
    if probabilities is None:
        return [partial(_scatter, actual=actual, answers=answers)]
    confusion = partial(_confusion, actual=actual, predicted=answers.predicted)
    if probabilities.shape[1] != 2:
        return [partial(confusion, rule="")]
    chosen, threshold = decision or (rarer_class(rows, probabilities.columns), 0.5)
    label, is_member = _short(chosen, 24), actual == chosen
    panels: list[Panel] = [partial(confusion, rule=f", threshold {threshold:g}\nfor {label}")]
    if is_member.any():
        weight = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight
        chance = probabilities.to_numpy()[:, probabilities.columns.tolist().index(chosen)]
        panels += [
            partial(panel, label=label, is_member=is_member, chance=chance, weight=weight)
            for panel in (_precision_and_recall, _calibration, _gains)
        ]
    return panels


def _growth(axes: Axes, criterion: str, curves: Floats) -> None:
    members, most = curves.shape
    neurons = np.arange(1, most + 1)
    style = {"alpha": 0.3, "linewidth": 0.8} if members > 1 else {"linewidth": 1.5}
    for curve in curves:
        axes.plot(neurons, curve, color=COLOUR, **style)  # type: ignore[arg-type]
        if (reached := np.flatnonzero(np.isfinite(curve))).size:
            axes.plot(neurons[reached[-1]], curve[reached[-1]], ".", color=COLOUR)
    each = f", for {members} members" if members > 1 else ""
    axes.set(title=f"Growth{each}", xlabel="neurons", ylabel=criterion)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _scatter(axes: Axes, actual: Floats, answers: Answers) -> None:
    (lower, upper), predicted = answers.interval or (-np.inf, np.inf), answers.predicted
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axes.plot(ends, ends, color="0.6", linewidth=1)
    inside = ((lower <= actual) & (actual <= upper))[shown]
    style: dict[str, Any] = {"s": 12, "alpha": 0.7 if len(shown) < 500 else 0.4, "linewidths": 0}
    for points, colour, label in (
        (shown[inside], COLOUR, f"inside its {COVERAGE:.0%} interval"),
        (shown[~inside], ACCENT, "outside it"),
    ):
        axes.scatter(actual[points], predicted[points], color=colour, label=label, **style)
    if answers.interval is not None:
        axes.legend(loc="upper left", frameon=False, markerscale=1.5)
    axes.set(title="Predicted against actual", xlabel="actual", ylabel="predicted")


def _forecast(
    axes: Axes, time: str, rows: LabelledRows, answers: Answers, earlier: LabelledRows | None
) -> None:
    lower, upper = answers.interval or (np.nan, np.nan)
    table = rows.target.to_frame("actual").assign(mean=answers.predicted, lower=lower, upper=upper)
    means = table.groupby(rows.inputs[time]).mean()
    if earlier is not None:
        past = earlier.target.groupby(earlier.inputs[time]).mean().tail(_MOST_POINTS)
        axes.plot(past, color="0.6", linewidth=0.7, label="fitted on")
    if answers.interval is not None:
        band = f"{COVERAGE:.0%} interval"
        axes.fill_between(means.index, means["lower"], means["upper"], color=BAND, label=band)
    axes.plot(means["mean"], color=COLOUR, linewidth=0.7, label="predicted")
    axes.plot(means["actual"], ".", color=ACCENT, markersize=3, label="actual")
    axes.legend(loc="best", frameon=False)
    each = ", as the mean of the rows at each time" if len(means) < len(rows) else ""
    axes.set(
        title=f"Forecast{each}", xlabel=wrapped(time, 50), ylabel=wrapped(rows.target.name, 50)
    )


def _precision_and_recall(
    axes: Axes, label: str, is_member: NDArray[np.bool_], chance: Floats, weight: Floats
) -> None:
    precision, recall, cuts = precision_recall_curve(is_member, chance, sample_weight=weight)
    axes.plot(recall[:-1], precision[:-1], color=COLOUR, drawstyle="steps-post")
    axes.axhline(np.average(is_member, weights=weight), color="0.6", linewidth=1, label="by chance")
    # Thresholds that fall on the same point share it, and the lowest names it.
    points = {int(np.searchsorted(cuts, cut)): cut for cut in reversed(_THRESHOLDS)}
    points.pop(len(cuts), None)  # no row reaches these
    marked = list(points)
    axes.plot(recall[marked], precision[marked], "o", color=ACCENT, label="at a threshold")
    for point, cut in points.items():
        place = recall[point], precision[point]
        axes.annotate(f"{cut:g}", place, (5, 4), textcoords="offset points", color=ACCENT)
    axes.legend(loc="best", frameon=False)
    axes.set(title=f"Precision against recall for {label}", xlabel="recall", ylabel="precision")
    _as_shares(axes)


def _calibration(
    axes: Axes, label: str, is_member: NDArray[np.bool_], chance: Floats, weight: Floats
) -> None:
    """scikit-learn's calibration_curve takes no weights, and does not count its bins."""
    bins = np.unique(np.minimum(chance * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    promised, observed = (
        np.bincount(bins, weight * values) / np.bincount(bins, weight)
        for values in (chance, is_member)
    )
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    axes.plot(promised, observed, "o-", color=COLOUR)
    for x, y, count in zip(promised, observed, np.bincount(bins), strict=True):
        axes.annotate(f"{count:,}", (x, y), (5, -9), textcoords="offset points", color="0.35")
    axes.set(
        title="Calibration, with the rows at each point",
        xlabel=f"predicted probability of {label}",
        ylabel=f"share that is {label}",
    )
    _as_shares(axes)


def _gains(
    axes: Axes, label: str, is_member: NDArray[np.bool_], chance: Floats, weight: Floats
) -> None:
    """Rows of equal probability are taken together."""
    ranks, members = np.unique_inverse(-chance).inverse_indices, weight * is_member
    taken, found = (np.cumsum(np.r_[0, np.bincount(ranks, w)]) / w.sum() for w in (weight, members))
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=1, label="by chance")
    axes.plot([0, members.sum() / weight.sum(), 1], [0, 1, 1], ":", color="0.6", label="at best")
    axes.plot(taken, found, color=COLOUR, label="the model")
    axes.legend(loc="lower right", frameon=False)
    axes.set(title=f"Gains for {label}", xlabel="share of rows, likeliest first")
    axes.set_ylabel(f"share of all {label} that is found")
    _as_shares(axes)


def _as_shares(axes: Axes) -> None:
    axes.set(xlim=_SHARES, ylim=_SHARES)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _confusion(axes: Axes, actual: NDArray[Any], predicted: NDArray[Any], rule: str) -> None:
    both = pd.Series(np.concatenate([actual, predicted], dtype=object))
    frequent = both.value_counts().index
    classes = sorted(frequent[:_MOST_CLASSES], key=lambda label: (isinstance(label, str), label))
    names = [_short(label, 16) for label in classes] + ["(others)"] * (len(frequent) > len(classes))
    counts = np.zeros((len(names), len(names)), int)
    # A class that is not shown has the index -1: the last row or column.
    places = pd.Index(classes, dtype=object).get_indexer(pd.Index(both, dtype=object))
    np.add.at(counts, (places[: len(actual)], places[len(actual) :]), 1)
    image = axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    axes.figure.colorbar(image, label="rows", ticks=MaxNLocator(integer=True))
    for (row, column), count in np.ndenumerate(counts):
        if count or len(names) <= 5:
            colour = "white" if count > 0.6 * counts.max() else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    slanted = sum(map(len, names)) > 40
    axes.set_xticks(
        range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center"
    )
    axes.set_yticks(range(len(names)), names)
    axes.set(title=f"Confusion matrix{rule}", xlabel="predicted", ylabel="actual")


def _importance(axes: Axes, names: list[str], shares: Floats) -> None:
    shown = np.argsort(-shares, kind="stable")[:_MOST_INPUTS]
    axes.barh(range(len(shown)), 100 * shares[shown], color=COLOUR)
    axes.set_yticks(range(len(shown)), [wrapped(names[index], 36) for index in shown])
    axes.invert_yaxis()
    some = f", top {len(shown)} of {len(names):,}" if len(shown) < len(names) else ""
    axes.set(title=f"Importance{some}", xlabel="% of all inputs' importance")


def wrapped(text: object, width: int) -> str:
    """`text` in lines of `width`. Only a name too long for three lines loses its middle."""
    return textwrap.fill(_short(text, 3 * width), width)


def _short(text: object, width: int) -> str:
    """`text` less its middle: long names often differ only at one end."""
    whole, half = printable(text), width // 2
    return whole if len(whole) <= width else f"{whole[:half]}…{whole[1 - half :]}"
