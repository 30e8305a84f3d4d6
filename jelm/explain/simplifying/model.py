"""One short network in place of an ensemble, fitted to the ensemble's own answers."""

from dataclasses import replace
from typing import Any

import numpy as np

from jelm.core.model import Model, Network
from jelm.core.rules.neurons import Rules, rule
from jelm.core.types import Info, Status
from jelm.estimators.arrays import Floats
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.encoding.encoder import Staged
from jelm.estimators.encoding.rows import Rows, take
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.fitted import Fitted
from jelm.explain.background import with_background
from jelm.explain.rule_sum import RuleSum
from jelm.explain.simplifying.goals import Chances, Goal, Quantities
from jelm.explain.simplifying.selection import choose
from jelm.explain.simplifying.tuning import Few

_MOST_ROWS = 8192
_MIXED_ROWS = 2048
_MIXED_SHARE = 0.2  # of a mixed row's cells, which come from other rows
_MIXED_WORTH = 2.0  # all mixed rows together, in real rows for each rule


def simplified(fitted: Fitted, rows: Rows, max_rules: int) -> tuple[Fitted, Floats]:
    """The short model, and some of the rows in a random order, encoded."""
    total, encoder, rng = RuleSum.of(fitted), fitted.encoder, np.random.default_rng(0)
    real = encoder.stage(take(rows, rng.permutation(len(rows))[:_MOST_ROWS]))
    staged, count = _with_mixed_rows(real, rng), len(real.numbers)
    weight = np.repeat([1, _MIXED_WORTH * max_rules / _MIXED_ROWS], [count, _MIXED_ROWS])
    x, share = encoder.encode(staged), weight / weight.sum()
    goal = _goal(fitted, x, staged.numbers, share)
    few = choose(total, x.T.astype(np.float32, "C"), goal, max_rules)

    size, tried = np.array([[len(few.inputs)], [len(total.inputs)]], np.int32)
    info: Any = np.array([Status.SOLVED], np.int32), size, tried, {}
    short = replace(
        fitted, ensemble=_as_model(few, fitted), info=Info(*info), intervals=(), stand_ins=None
    )
    if fitted.labels:
        softmaxes = tuple(Softmax.of_log_odds(len(target.classes)) for target in fitted.labels)
        scale = OutputScale.of_log_odds(len(total.intercept))
        short = replace(short, scale=scale, softmaxes=softmaxes, linear=())
    return with_background(short, rows, np.ones(len(rows)), 0), x[:count]


def _with_mixed_rows(staged: Staged, rng: np.random.Generator) -> Staged:
    """Add rows that mix the cells of real ones, so that the rules also suit the rows between."""
    count = len(staged.numbers)
    own = rng.integers(count, size=_MIXED_ROWS)

    def extended(column: Any) -> Any:
        other, swapped = rng.integers(count, size=_MIXED_ROWS), rng.random(_MIXED_ROWS)
        return np.r_[column, column[np.where(swapped < _MIXED_SHARE, other, own)]]

    numbers = np.array(list(map(extended, staged.numbers.T))).reshape(-1, count + _MIXED_ROWS)
    return Staged(numbers.T, list(map(extended, staged.places)))


def _goal(fitted: Fitted, x: Floats, numbers: Floats, share: Floats) -> Goal:
    scale = fitted.scale
    if not fitted.labels:
        low, high = (scale.standardise(bound)[:, None] for bound in (scale.low, scale.high))
        return Quantities(scale.bounded(fitted.standard_outputs(x)).T, share, low, high)
    ends = np.cumsum([target.width for target in fitted.labels])
    outputs = np.hsplit(fitted.with_linear(fitted.outputs(x), numbers), ends[:-1])
    return Chances([f(each).T for f, each in zip(fitted.softmaxes, outputs, strict=True)], share)


def _as_model(few: Few, fitted: Fitted) -> Model:
    """An ensemble of one, with an unused slot so that its arrays are never empty."""
    dtype = fitted.ensemble.units.inputs.centre.dtype

    def member(part: Any, dtype: Any = dtype) -> Any:
        return np.pad(part, [(0, 1), (0, 0)]).astype(dtype)[None]

    newest_first = (part[:, ::-1] for part in few[:3])
    neurons = Rules(*map(member, newest_first, (np.int32, dtype, dtype)))
    network = Network(rule, neurons, member(few.readout[1:]), member(few.readout[:1])[:, 0])
    weights: Any = np.ones(1, dtype)
    return Model(fitted.ensemble.units, network, weights)
