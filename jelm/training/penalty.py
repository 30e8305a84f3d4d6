"""Choose a Rule ELM's penalty on the rows that its first members leave out.

Among many smooth, independent columns the search finds false rules without end, and a heavier
penalty is both quicker and better. Elsewhere, members that overfit a little average to a better
model. So the light penalty stays unless the evidence against it is strong.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jelm.core.settings import number, with_changes
from jelm.core.types import Key, Problem, Solution
from jelm.fitting import fit_members
from jelm.runtime.host import Progress
from jelm.training.calibration import through_link
from jelm.training.holding_out import Plan

_FIRST = 2  # members, which make the choice
_MANY_RULES = 80  # with fewer, the heavy penalty is not worth a trial
_HEAVY = 1.5
_EVIDENCE = 2  # standard errors


def can_choose_penalty(plan: Plan) -> bool:
    """The choice goes by squared errors, which say little of a quantile or of skewed amounts."""
    loss = plan.method.loss
    return plan.apart and len(plan.problems) > _FIRST and (loss is None or loss.of_classes)


def fit_with_chosen_penalty(
    key: Key, plan: Plan, problem: Problem, n_jobs: int | None, progress: Progress | None
) -> Solution:
    """`fit_members`, under the plan's penalty or else under the heavy one."""
    method: Any = plan.method
    fit, share = (
        partial(fit_members, key, plan.problems, n_jobs=n_jobs),
        _FIRST / len(plan.problems),
    )

    def between(start: float, end: float) -> Progress | None:
        return progress and (lambda done: progress(end - (end - start) * (1 - done)))

    first = fit(method, which=slice(_FIRST), progress=between(0, share))
    if np.mean(first.info.num_neurons) >= _MANY_RULES:
        bic = with_changes(method.rule[0], {"penalty": number("penalty", _HEAVY)})
        heavy = replace(method, rule=(bic,))
        smaller = fit(heavy, which=slice(_FIRST), progress=between(share, share))
        if _clearly_better(smaller, first, plan, problem):
            method, first = heavy, smaller
    others = fit(method, which=slice(_FIRST, None), progress=between(share, 1))
    return jax.tree.map(lambda *parts: np.concatenate(parts), first, others)  # type: ignore[no-any-return]


def _clearly_better(one: Solution, other: Solution, plan: Plan, problem: Problem) -> bool:
    """A paired test of the squared errors, on the rows that the members never saw."""
    members, places = np.nonzero(np.asarray(plan.unseen)[:_FIRST])
    rows = plan.rows[places]
    y, weight = np.asarray(problem.y)[rows], np.asarray(problem.weight)[rows]
    answers = (np.asarray(each.held_out)[members, rows] for each in (one, other))
    ours, theirs = (y - through_link(each, plan.method) for each in answers)
    gains = weight * np.sum(theirs**2 - ours**2, axis=1, dtype=float)
    return bool(gains.sum() > _EVIDENCE * np.sqrt(gains @ gains * float(problem.design_effect)))
