"""`python -m experiments.illustrations`: draw the README's figure, and each tutorial's plot."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import jelm
from experiments.reports import figures
from experiments.store import ROOT

DOCS = ROOT / "docs"
NOISE = 0.15


def growth(folder: Path) -> None:
    """One DT-ELM's fit at three sizes, and its two criteria after each neuron."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (400, 3))
    y = np.sin(1.5 * x[:, 0]) + 0.3 * x[:, 0] + NOISE * rng.normal(size=len(x))
    grid = np.linspace(-3, 3, 300)[:, None] * [1, 0, 0]
    grower, fits = jelm.grower(jelm.dt_elm(scale=2.0)), {}
    state = grower.init(jax.random.key(0), jelm.Data(x, y))
    while grower.running(state):
        state = grower.step(state)
        model, info = grower.finish(state)
        fits[int(info.num_neurons)] = jelm.predict(model, grid)

    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    axes = figure.subplot_mosaic([["fit", "bic"], ["fit", "delta"]], width_ratios=[3, 2])
    axes["fit"].plot(x[:, 0], y, ".", color="0.75", markersize=4)
    last = max(fits)
    for size, colour in zip((1, last // 5, last), figures.PALETTE[2::-1], strict=True):
        label = f"{size} neuron{'s' * (size > 1)}{', where it stopped' * (size == last)}"
        axes["fit"].plot(grid[:, 0], fits[size], color=colour, linewidth=2, label=label)
    axes["fit"].set(xlabel="the first of three inputs", ylabel="y")
    axes["fit"].legend(frameon=False, loc="lower right")
    _criterion(axes["bic"], info.criteria["bic"][:last], "BIC")
    _criterion(axes["delta"], info.criteria["delta"][:last], "Delta Test")
    axes["delta"].set(xlabel="neurons", yscale="log")
    figures.plain_log_ticks(axes["delta"].yaxis)
    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
    figures.save(figure, folder, "growth")


def _criterion(axes: Axes, values: jax.Array, name: str) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, "o-", color="0.2", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylabel(name)


def tutorial(page: Path) -> None:
    """A tutorial's code saves its own plot. Each gets a process, as one turns on float64."""
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    subprocess.run([sys.executable, "-c", code], cwd=page.parent, check=True)


if __name__ == "__main__":
    growth(DOCS)
    for page in sorted((DOCS / "tutorials").glob("*.md")):
        tutorial(page)
