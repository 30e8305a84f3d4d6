"""The picture of a Rule ELM: what each leading column, and each strong pair, does to its answer."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator

from jelm.cli.plot import ACCENT, BAND, COLOUR, Floats, Panel, save_panels, wrapped
from jelm.explain.effects import Effects, Pair, Sweep
from jelm.explain.listing import roundest

_COLUMNS = 6
_LINES = 4
_LINE_COLOURS = ("#1f5fa8", "#c8551b", "#2a8a5c", "#7a4fa3")


class Subject(NamedTuple):
    """What the effects are on."""

    name: str
    is_odds: bool
    as_factor: bool  # as odds are, and anything under a log link

    @property
    def axis_label(self) -> str:
        words = f"{'odds of ' * self.is_odds}{self.name}, against the average"
        return wrapped(words if self.as_factor else f"change in {self.name} from the average", 50)

    def amount(self, effect: float, _: Any = None) -> str:
        if self.as_factor:
            return f"×{roundest(np.exp(effect), 0.02 * np.exp(effect))}"
        text = f"{effect:+,.6g}" if abs(effect) < 1e6 else f"{effect:+,.0f}"
        return text.replace("-", "−") if effect else "0"

    def mark(self, axis: Axis) -> None:
        axis.set_label_text(self.axis_label)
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
    path: Path,
    title: str,
    names: list[str],
    effects: Effects,
    curves: dict[int, pd.DataFrame],
    pairs: list[Pair],
    subject: Subject,
) -> None:
    """`curves` are by column, the strongest first."""
    shown = dict(list(curves.items())[:_COLUMNS])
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
    save_panels(path, title, panels)


def _column(
    name: str,
    whole: Sweep,
    curve: pd.DataFrame,
    limits: tuple[float, float],
    subject: Subject,
    axes: Axes,
) -> None:
    sweep, remarks = whole.commonest(), []
    drawn = np.isin(
        np.nan_to_num(whole.values, nan=np.inf), np.nan_to_num(sweep.values, nan=np.inf)
    )
    if not drawn.all():
        gap = subject.amount(float(f"{curve['effect'].iloc[-1]:.3g}"))
        some = f"the {drawn.sum()} commonest of {len(drawn):,} labels"
        remarks.append(some if sweep.labels else f"where missing: {gap}")
    axes.set_title("\n".join([wrapped(name, 45), *remarks]))
    effect, lower, upper = curve[drawn][["effect", "lower", "upper"]].to_numpy().T
    if sweep.labels is not None:
        order, places = np.argsort(-effect, kind="stable"), np.arange(len(effect))
        labels = [f"{wrapped(sweep.labels[i], 28)} ({sweep.shares[i]:.0%} of rows)" for i in order]
        axes.barh(places, effect[order], color=COLOUR, height=0.6)
        axes.hlines(places, lower[order], upper[order], color=ACCENT, label="90% band")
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
        axes.fill_between(x, lower, upper, color=BAND, linewidth=0, label="90% band")
    axes.plot(x, effect, color=COLOUR, marker="o" * (len(x) <= 12), linewidth=_line_width(x))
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
        return sweep.commonest(_LINES)
    below = np.cumsum(sweep.shares) / sweep.shares.sum()
    if len(below) > _LINES:
        sweep = sweep.take(np.unique(np.searchsorted(below, [0.05, 0.5, 0.95])))
    return sweep._replace(labels=[sweep.spelled(place) for place in range(len(sweep.values))])


def _line_width(x: Floats) -> float:
    """A date's weekly ups and downs would fill the panel."""
    return 1.5 if len(x) <= 260 else 0.4


def _positions(sweep: Sweep) -> Any:
    return (1000 * sweep.values).astype("M8[ms]") if sweep.kind == "date" else sweep.values
