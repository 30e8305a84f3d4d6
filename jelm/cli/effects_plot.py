"""The picture of a Rule ELM: what each leading column, and each strong pair, does to its answer."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator

from jelm.cli.plot import BAND, COLOUR, Floats, Panel, save_panels, wrapped
from jelm.explain.conditions import moment, roundest
from jelm.explain.effects import Effects, Sweep
from jelm.tabular.dates import DAY

_COLUMNS, _PAIRS = 6, 3
_PAIRED_COLUMNS = 10  # the leading ones, among which pairs are sought
_LEAST_PAIR = 0.02  # of the largest effect's standard deviation
_LINES = 4
_LINE_COLOURS = ("#1f5fa8", "#c8551b", "#2a8a5c", "#7a4fa3")


class Subject(NamedTuple):
    """What the effects are on."""

    name: str
    is_odds: bool

    @property
    def axis_label(self) -> str:
        words = f"odds of {self.name}, against the average" if self.is_odds else ""
        return wrapped(words or f"change in {self.name} from the average", 50)

    def amount(self, effect: float, _: Any = None) -> str:
        if self.is_odds:
            return f"×{roundest(np.exp(effect), 0.02 * np.exp(effect))}"
        text = f"{effect:+,.6g}" if abs(effect) < 1e6 else f"{effect:+,.0f}"
        return text.replace("-", "−") if effect else "0"

    def mark(self, axis: Axis) -> None:
        axis.set_label_text(self.axis_label)
        axis.set_major_formatter(FuncFormatter(self.amount))
        axis.set_major_locator(_RoundFactors() if self.is_odds else MaxNLocator(6))


class _RoundFactors(Locator):
    """Ticks at the logarithms of round numbers."""

    def __call__(self) -> Any:
        low, high = self.axis.get_view_interval()  # type: ignore[union-attr]
        if high - low < 2:
            factors = np.asarray(MaxNLocator(5).tick_values(np.exp(low), np.exp(high)))
            return np.log(factors[factors > 0])
        decades = 10.0 ** np.arange(-20, 21, 1 + (high - low) // 16)
        return np.log(np.outer(decades, [1, 2, 5] if high - low < 6 else [1]).ravel())


def save_effects(path: Path, title: str, model: Any, effects: Effects, subject: Subject) -> None:
    shares, names = model.feature_importances_, [column.name for column in model.columns_]
    leading = [int(c) for c in np.argsort(-shares, kind="stable")[:_PAIRED_COLUMNS] if shares[c]]
    sweeps = [effects.sweep(column) for column in leading or [0]]
    curves = [effects.of(sweep) for sweep in sweeps[:_COLUMNS]]
    gaps = [effects.if_missing(sweep.column) for sweep in sweeps[:_COLUMNS]]
    # One scale for all, so that a small effect looks small.
    low, high = np.percentile(np.hstack([0, *curves]), [0, 100]).tolist()
    limits = low - 0.22 * (high - low or 1), high + 0.08 * (high - low or 1)
    panels: list[Panel] = [
        partial(_column, names[sweep.column], sweep, curve, gap, limits, subject)
        for sweep, curve, gap in zip(sweeps, curves, gaps, strict=False)
    ]
    for size, *pair in effects.strongest_pairs(sweeps)[:_PAIRS]:
        if size > _LEAST_PAIR * max(map(np.std, curves)):
            along, across = sorted(pair, key=lambda s: (s.labels is not None, -len(s.values)))
            across = _a_few(across)
            joint = effects.of_pair(along, across)
            panels.append(partial(_pair, names, along, across, joint, subject))
    save_panels(path, title, panels)


def _column(
    name: str,
    sweep: Sweep,
    curve: Floats,
    gap: float | None,
    limits: tuple[float, float],
    subject: Subject,
    axes: Axes,
) -> None:
    remarks = [f"the {len(curve)} commonest of {len(curve) + sweep.unshown:,} labels"]
    remarks = remarks * bool(sweep.unshown)
    remarks += [] if gap is None else [f"where missing: {subject.amount(float(f'{gap:.3g}'))}"]
    axes.set_title("\n".join([wrapped(name, 45), *remarks]))
    if sweep.labels is not None:
        order, places = np.argsort(-curve, kind="stable"), np.arange(len(curve))
        labels = [f"{wrapped(sweep.labels[i], 28)} ({sweep.shares[i]:.0%} of rows)" for i in order]
        axes.barh(places, curve[order], color=COLOUR, height=0.6)
        axes.axvline(0, color="0.6", linewidth=1)
        axes.set_yticks(places, labels)
        axes.set(xlim=limits, ylim=(len(curve) - 0.4, -0.6))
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
    axes.bar(at, heights, bottom=low, color=BAND, label="where the rows lie", **style)
    axes.axhline(0, color="0.6", linewidth=1)
    axes.plot(x, curve, color=COLOUR, marker="o" * (len(x) <= 12), linewidth=_line_width(x))
    axes.legend(loc="best", frameon=False)
    axes.set(xlabel=wrapped(name, 55), ylim=limits)
    subject.mark(axes.yaxis)


def _pair(
    names: list[str], along: Sweep, across: Sweep, joint: Floats, subject: Subject, axes: Axes
) -> None:
    """A line for each of a few values of one column, along the values of the other."""
    first, second, x = names[along.column], names[across.column], _positions(along)
    assert across.labels is not None
    if along.labels is not None:
        order, x = np.argsort(joint.mean(axis=1)), np.arange(len(x), dtype=float)
        joint, labels = joint[order], [wrapped(along.labels[i], 20) for i in order]
        axes.set_xticks(x, labels, rotation=40, ha="right")
    style: dict[str, Any] = {"marker": "o" * (len(x) <= 15), "linestyle": "-" * (not along.labels)}
    style["linewidth"] = _line_width(x)
    axes.axhline(0, color="0.6", linewidth=1)
    lines = [
        axes.plot(x, y, color=c, **style)[0] for y, c in zip(joint.T, _LINE_COLOURS, strict=False)
    ]
    labels = [wrapped(label, 28) for label in across.labels]
    axes.legend(lines, labels, title=wrapped(second, 32), frameon=False)
    axes.set(title=wrapped(f"{first} together with {second}", 45), xlabel=wrapped(first, 55))
    subject.mark(axes.yaxis)


def _a_few(sweep: Sweep) -> Sweep:
    """The commonest labels, or a low, a middling and a high value."""
    if sweep.labels is not None:
        kept = np.sort(np.argsort(-sweep.shares, kind="stable")[:_LINES])
        return sweep._replace(values=sweep.values[kept], labels=[sweep.labels[i] for i in kept])
    values, below = sweep.values, np.cumsum(sweep.shares) / sweep.shares.sum()
    tolerance = np.diff(values).min(initial=np.ptp(values)) / 2 * (len(values) > 12)
    if len(values) > _LINES:
        values = np.unique(values[np.searchsorted(below, [0.05, 0.5, 0.95])])
    if sweep.kind == "date":
        labels = [moment(value, 30, None if value % DAY else round) for value in values]
    else:
        labels = [roundest(value, tolerance) for value in values]
    return sweep._replace(values=values, labels=labels)


def _line_width(x: Floats) -> float:
    """A date's weekly ups and downs would fill the panel."""
    return 1.5 if len(x) <= 200 else 0.4


def _positions(sweep: Sweep) -> Any:
    return (1000 * sweep.values).astype("M8[ms]") if sweep.kind == "date" else sweep.values
