"""The pictures of a model: how it predicts labelled rows, and what each column does in it."""

import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve

from jelm.atomic import atomic_write
from jelm.cli.terminal import printable
from jelm.evaluation.scores import COVERAGE, Answers, Mask, rarer_class
from jelm.evaluation.splits import LabelledRows
from jelm.explain.effects import Effects, Pair, Sweep
from jelm.explain.listing import roundest
from jelm.export.parts import Decision
from jelm.spelling import counted
from jelm.tabular.cells import Floats, Values

Panel = Callable[[Axes], None]
Curves = dict[int, pd.DataFrame]  # by column, the strongest first
Limits = tuple[float, float]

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
    "legend.frameon": False,
}
_COLOUR, _ACCENT, _BAND = "#1f5fa8", "#c8551b", "#c4d8ee"
_CRITERIA = {"bic": "BIC", "delta": "Delta Test", "press": "Leave-one-out error"}
_MOST_POINTS = 3000
_MOST_CLASSES = 15
_MOST_INPUTS = 15
_THRESHOLDS = (0.1, 0.2, 0.5, 0.8)
_BINS = 10
_SHARES = (-0.05, 1.05)  # the limits of an axis from 0 to 1
_MOST_CURVES = 6
_LINE_COLOURS = (_COLOUR, _ACCENT, "#2a8a5c", "#7a4fa3")


def save_plot(
    path: Path,
    model: Any,
    method: str,
    rows: LabelledRows,
    answers: Answers,
    decision: Decision | None = None,
    earlier: LabelledRows | None = None,
) -> None:
    """Draw `answers` against the true values of `rows`, and what `model` says of itself.

    In `jelm fit`, `earlier` are the rows that were not held out, and the growth is drawn too.
    """
    panels = _answer_panels(rows, answers, decision)
    time: Any = getattr(model, "time", None)
    if time in rows.inputs:
        panels.insert(0, partial(_forecast, time=time, rows=rows, answers=answers, earlier=earlier))
    names = [column.name for column in model.columns_]
    if len(names) > 1:
        panels.append(partial(_importance, names=names, shares=model.feature_importances_))
    for name, curves in model.growth_.items() if earlier else ():
        if np.isfinite(curves[:, 1:]).any():
            panels.append(partial(_growth, criterion=_CRITERIA.get(name, name), curves=curves))
    scored = counted(len(rows), "held-out row" if earlier else "row")
    _save_panels(path, f"{method} predicting {rows.target.name}: {scored}", panels)


def _save_panels(path: Path, title: str, panels: list[Panel]) -> None:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    lines = -(-len(panels) // columns)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), atomic_write(path) as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=((6, 11, 14)[columns - 1], 4.3 * lines), layout="constrained")
        figure.suptitle(_wrapped(title, 55 * columns), fontweight="bold")
        # Each panel has its own margins, so that long names in one do not squeeze those above it.
        places = figure.subfigures(lines, columns, squeeze=False).flat
        for panel, place in zip(panels, places, strict=False):
            panel(place.subplots())
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)


def _answer_panels(rows: LabelledRows, answers: Answers, decision: Decision | None) -> list[Panel]:
    actual, probabilities = rows.target.to_numpy(), answers.probabilities
    if probabilities is None:
        return [partial(_scatter, actual=actual, answers=answers)]
    confusion = partial(_confusion, actual=actual, predicted=answers.predicted)
    if probabilities.shape[1] != 2:
        return [partial(confusion, rule="")]
    chosen, threshold = decision or (rarer_class(rows, probabilities.columns), 0.5)
    label, is_member = _short(chosen, 24), actual == chosen
    facts = label, is_member, answers.chance(chosen), rows.sample_weight
    curves = [partial(panel, *facts) for panel in (_precision, _calibration, _gains)]
    confusion = partial(confusion, rule=f", threshold {threshold:g}\nfor {label}")
    return [confusion, *curves] if is_member.any() else [confusion]


def _growth(axes: Axes, criterion: str, curves: Floats) -> None:
    members, most = curves.shape
    neurons = np.arange(1, most + 1)
    style = {"alpha": 0.3, "linewidth": 0.8} if members > 1 else {"linewidth": 1.5}
    for curve in curves:
        axes.plot(neurons, curve, color=_COLOUR, **style)  # type: ignore[arg-type]
        if (reached := np.flatnonzero(np.isfinite(curve))).size:
            axes.plot(neurons[reached[-1]], curve[reached[-1]], ".", color=_COLOUR)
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
        (shown[inside], _COLOUR, f"inside its {COVERAGE:.0%} interval"),
        (shown[~inside], _ACCENT, "outside it"),
    ):
        axes.scatter(actual[points], predicted[points], color=colour, label=label, **style)
    if answers.interval is not None:
        axes.legend(loc="upper left", markerscale=1.5)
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
        axes.fill_between(means.index, means["lower"], means["upper"], color=_BAND, label=band)
    axes.plot(means["mean"], color=_COLOUR, linewidth=0.7, label="predicted")
    axes.plot(means["actual"], ".", color=_ACCENT, markersize=3, label="actual")
    axes.legend()
    each = ", as the mean of the rows at each time" if len(means) < len(rows) else ""
    xlabel, ylabel = _wrapped(time, 50), _wrapped(rows.target.name, 50)
    axes.set(title=f"Forecast{each}", xlabel=xlabel, ylabel=ylabel)


def _precision(label: str, is_member: Mask, chance: Floats, weight: Floats, axes: Axes) -> None:
    precision, recall, cuts = precision_recall_curve(is_member, chance, sample_weight=weight)
    axes.plot(recall[:-1], precision[:-1], color=_COLOUR, drawstyle="steps-post")
    axes.axhline(np.average(is_member, weights=weight), color="0.6", linewidth=1, label="by chance")
    # Thresholds that fall on the same point share it, and the lowest names it.
    points = {int(np.searchsorted(cuts, cut)): cut for cut in reversed(_THRESHOLDS)}
    points.pop(len(cuts), None)  # no row reaches these
    marked = list(points)
    axes.plot(recall[marked], precision[marked], "o", color=_ACCENT, label="at a threshold")
    for point, cut in points.items():
        place = recall[point], precision[point]
        axes.annotate(f"{cut:g}", place, (5, 4), textcoords="offset points", color=_ACCENT)
    axes.legend()
    _as_shares(axes, f"Precision against recall for {label}", "recall", "precision")


def _calibration(label: str, is_member: Mask, chance: Floats, weight: Floats, axes: Axes) -> None:
    """scikit-learn's calibration_curve takes no weights, and does not count its bins."""
    bins = np.unique(np.minimum(chance * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    totals = np.bincount(bins, weight)
    promised, observed = (np.bincount(bins, weight * x) / totals for x in (chance, is_member))
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    axes.plot(promised, observed, "o-", color=_COLOUR)
    for x, y, count in zip(promised, observed, np.bincount(bins), strict=True):
        axes.annotate(f"{count:,}", (x, y), (5, -9), textcoords="offset points", color="0.35")
    title = "Calibration, with the rows at each point"
    _as_shares(axes, title, f"predicted probability of {label}", f"share that is {label}")


def _gains(label: str, is_member: Mask, chance: Floats, weight: Floats, axes: Axes) -> None:
    """Rows of equal probability are taken together."""
    ranks, members = np.unique_inverse(-chance).inverse_indices, weight * is_member
    taken, found = (np.cumsum(np.r_[0, np.bincount(ranks, w)]) / w.sum() for w in (weight, members))
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=1, label="by chance")
    axes.plot([0, members.sum() / weight.sum(), 1], [0, 1, 1], ":", color="0.6", label="at best")
    axes.plot(taken, found, color=_COLOUR, label="the model")
    axes.legend(loc="lower right")
    found_label = f"share of all {label} that is found"
    _as_shares(axes, f"Gains for {label}", "share of rows, likeliest first", found_label)


def _as_shares(axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=_SHARES, ylim=_SHARES)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _confusion(axes: Axes, actual: Values, predicted: Values, rule: str) -> None:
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
    slant: Any = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 40 else {}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_yticks(range(len(names)), names)
    axes.set(title=f"Confusion matrix{rule}", xlabel="predicted", ylabel="actual")


def _importance(axes: Axes, names: list[str], shares: Floats) -> None:
    shown = np.argsort(-shares, kind="stable")[:_MOST_INPUTS]
    axes.barh(range(len(shown)), 100 * shares[shown], color=_COLOUR)
    axes.set_yticks(range(len(shown)), [_wrapped(names[index], 36) for index in shown])
    axes.invert_yaxis()
    some = f", top {len(shown)} of {len(names):,}" if len(shown) < len(names) else ""
    axes.set(title=f"Importance{some}", xlabel="% of all inputs' importance")


def _wrapped(text: object, width: int) -> str:
    """`text` in lines of `width`. Only a name too long for three lines loses its middle."""
    return textwrap.fill(_short(text, 3 * width), width)


def _short(text: object, width: int) -> str:
    """`text` less its middle: long names often differ only at one end."""
    whole, half = printable(text), width // 2
    return whole if len(whole) <= width else f"{whole[:half]}…{whole[1 - half :]}"


class Subject(NamedTuple):
    """What the effects are on."""

    name: str
    is_odds: bool
    as_factor: bool  # as odds are, and anything under a log link

    def amount(self, effect: float, _: Any = None) -> str:
        if self.as_factor:
            return f"×{roundest(np.exp(effect), 0.02 * np.exp(effect))}"
        text = f"{effect:+,.6g}" if abs(effect) < 1e6 else f"{effect:+,.0f}"
        return text.replace("-", "−") if effect else "0"

    def mark(self, axis: Axis) -> None:
        factor = f"{'odds of ' * self.is_odds}{self.name}, against the average"
        words = factor if self.as_factor else f"change in {self.name} from the average"
        axis.set_label_text(_wrapped(words, 50))
        axis.set_major_formatter(FuncFormatter(self.amount))
        axis.set_major_locator(_RoundFactors() if self.as_factor else MaxNLocator(6))


class _RoundFactors(Locator):
    """Ticks at the logarithms of round numbers."""

    def __call__(self) -> Any:
        low, high = self.axis.get_view_interval()  # type: ignore[union-attr]
        if high - low < 2:
            factors = np.asarray(MaxNLocator(5).tick_values(np.exp(low), np.exp(high)))
            return np.log(factors[factors > 0])
        decades = 10.0 ** np.arange(-20, 21, 1 + (high - low) // 16)
        return np.log(np.outer(decades, [1, 2, 5] if high - low < 6 else [1]).ravel())


def save_effects(
    path: Path, model: Any, subject: Subject, effects: Effects, curves: Curves, pairs: list[Pair]
) -> None:
    names = [column.name for column in model.columns_]
    title = f"What moves {'the odds of ' * subject.is_odds}{subject.name}"
    if hasattr(model, "fidelity_"):
        title += f", in a model simplified to {counted(int(model.n_neurons_[0]), 'rule')}"
    shown = dict(list(curves.items())[:_MOST_CURVES])
    # One scale for all, so that a small effect looks small. A rare label's band may run off it.
    ends = [c[["lower", "upper"]][c["share"] > 0.02].to_numpy().ravel() for c in shown.values()]
    ends += [curve["effect"].to_numpy() for curve in shown.values()]
    low, high = np.nanpercentile(np.hstack([0, *ends]), [0, 100]).tolist()
    limits = low - 0.22 * (high - low or 1), high + 0.1 * (high - low or 1)
    panels: list[Panel] = [
        partial(_column, names[column], effects.sweep(column), curve, limits, subject)
        for column, curve in shown.items()
    ]
    for _, *pair in pairs:
        along, across = sorted(pair, key=lambda s: (s.labels is not None, -len(s.values)))
        joint = effects.of_pair(along, across := _a_few(across))
        panels.append(partial(_pair, names, along, across, joint, subject))
    _save_panels(path, title, panels)


def _column(
    name: str, whole: Sweep, curve: pd.DataFrame, limits: Limits, subject: Subject, axes: Axes
) -> None:
    sweep, remarks = whole.commonest(), []
    drawn = pd.Index(whole.values).isin(sweep.values)
    if not drawn.all():
        gap = subject.amount(float(f"{curve['effect'].iloc[-1]:.3g}"))
        some = f"the {drawn.sum()} commonest of {len(drawn):,} labels"
        remarks.append(some if sweep.labels else f"where missing: {gap}")
    axes.set_title("\n".join([_wrapped(name, 45), *remarks]))
    effect, lower, upper = curve[drawn][["effect", "lower", "upper"]].to_numpy().T
    if sweep.labels is not None:
        order, places = np.argsort(-effect, kind="stable"), np.arange(len(effect))
        labels = [f"{_wrapped(sweep.labels[i], 28)} ({sweep.shares[i]:.0%} of rows)" for i in order]
        axes.barh(places, effect[order], color=_COLOUR, height=0.6)
        axes.hlines(places, lower[order], upper[order], color=_ACCENT, label="90% band")
        axes.axvline(0, color="0.6", linewidth=1)
        axes.set_yticks(places, labels)
        axes.set(xlim=limits, ylim=(len(effect) - 0.4, -0.6))
        subject.mark(axes.xaxis)
        return
    x, (low, high) = _positions(sweep), limits
    if len(x) > 40:
        starts = np.arange(0, len(x), -(-len(x) // 25))
        at, shares = x[starts], np.add.reduceat(sweep.shares, starts)
        style: dict[str, Any] = {"width": np.diff(np.r_[at, x[-1:]]), "align": "edge"}
    else:
        at, shares = x, sweep.shares
        style = {"width": (x[-1] - x[0]) / 45 if len(x) > 1 else 0.8}
    heights = 0.15 * (high - low) * shares / shares.max()
    axes.bar(at, heights, bottom=low, color="0.8", label="where the rows lie", **style)
    axes.axhline(0, color="0.6", linewidth=1)
    if np.isfinite(lower).any():
        axes.fill_between(x, lower, upper, color=_BAND, linewidth=0, label="90% band")
    axes.plot(x, effect, color=_COLOUR, marker="o" * (len(x) <= 12), linewidth=_line_width(x))
    axes.legend()
    axes.set(xlabel=_wrapped(name, 55), ylim=limits)
    subject.mark(axes.yaxis)


def _pair(
    names: list[str], along: Sweep, across: Sweep, joint: Floats, subject: Subject, axes: Axes
) -> None:
    """A line for each of a few values of one column, along the values of the other."""
    first, second, x = names[along.column], names[across.column], _positions(along)
    assert across.labels is not None
    if along.labels is not None:
        order, x = np.argsort(joint.mean(axis=1)), np.arange(len(x), dtype=float)
        joint, labels = joint[order], [_wrapped(along.labels[i], 20) for i in order]
        axes.set_xticks(x, labels, rotation=40, ha="right")
    style: dict[str, Any] = {"marker": "o" * (len(x) <= 15), "linestyle": "-" * (not along.labels)}
    style["linewidth"] = _line_width(x)
    axes.axhline(0, color="0.6", linewidth=1)
    axes.set_prop_cycle(color=_LINE_COLOURS)
    lines = axes.plot(x, joint, **style)
    labels = [_wrapped(label, 28) for label in across.labels]
    axes.legend(lines, labels, title=_wrapped(second, 32))
    axes.set(title=_wrapped(f"{first} together with {second}", 45), xlabel=_wrapped(first, 55))
    subject.mark(axes.yaxis)


def _a_few(sweep: Sweep) -> Sweep:
    """The commonest labels, or a low, a middling and a high value."""
    if sweep.labels is not None:
        return sweep.commonest(len(_LINE_COLOURS))
    below = np.cumsum(sweep.shares) / sweep.shares.sum()
    if len(below) > len(_LINE_COLOURS):
        sweep = sweep.take(np.unique(np.searchsorted(below, [0.05, 0.5, 0.95])))
    return sweep._replace(labels=[sweep.spelled(place) for place in range(len(sweep.values))])


def _line_width(x: Floats) -> float:
    """A date's weekly ups and downs would fill the panel."""
    return 1.5 if len(x) <= 260 else 0.4


def _positions(sweep: Sweep) -> Any:
    return (1000 * sweep.values).astype("M8[ms]") if sweep.kind == "date" else sweep.values
