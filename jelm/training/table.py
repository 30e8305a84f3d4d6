"""`fit_table`: encode, fit the members, calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jelm.core.scaling import Units
from jelm.core.types import Info, Status
from jelm.fitting import combine
from jelm.runtime.host import Progress
from jelm.spelling import warn
from jelm.tabular.rule_set import has_rules
from jelm.tabular.targets import Labels, within_limit
from jelm.training import sums
from jelm.training.calibration import at_quantile, balanced, calibrated, usage_rows
from jelm.training.encoding import Spec, encode
from jelm.training.examples import Examples, seed_of
from jelm.training.holding_out import fit_plan, honest_errors, plan_members
from jelm.training.rules import as_rule_set


def fit_table(
    spec: Spec, examples: Examples, labels: Sequence[Labels] = (), progress: Progress | None = None
) -> sums.Stream:
    """The model and, if it can take more batches, the rows to calibrate it on again.

    The `labels` are those of the examples, unless a stream has named them.
    """
    examples.require_two()
    labels = within_limit(labels or map(Labels.fit, examples.targets if spec.classify else ()))
    seed = seed_of(spec.random_state)
    bits: Any = np.array([0, seed], np.uint32)  # `jax.random.key(seed)` would compile
    key, rng = jax.random.wrap_key_data(bits, impl="threefry2x32"), np.random.default_rng([seed, 1])

    table, fitted, method = encode(spec, examples, labels, np.random.default_rng(seed))
    if spec.forgets:  # the rows fade within the first batch too, so the sums are the whole fit
        return sums.first_batch(spec, key, fitted, table, seed)

    # These are the steps of `fit_ensemble`, on the rows that the plan gives each member.
    problem, count = table.problem, spec.num_members
    plan = plan_members(method, key, problem, count, rng)
    solved = fit_plan(spec, key, plan, problem, progress)
    members = jax.tree.map(lambda leaf: leaf[:count], solved)
    units = Units.identity(problem.x.shape[1], problem.y.shape[1], problem.x.dtype)
    model = jax.device_get(combine(units, members, problem, method, spec.weighting))
    fitted = replace(fitted, model=model, info=members.info)
    _warn_if_full(members.info)

    held_out = honest_errors(fitted, table, solved, plan)
    del plan, solved, members  # they hold two numbers a row for each member
    fitted, held_out = at_quantile(fitted, held_out, method)
    fitted, sample = calibrated(fitted, held_out, method), held_out.sample
    if has_rules(model):
        fitted = as_rule_set(fitted, examples, method, held_out.doubt, seed)
    else:
        fitted = replace(fitted, usage=usage_rows(sample.x, sample.weight, fitted.encoder))
    if fitted.log_link:
        fitted = balanced(fitted, examples.rows, examples.weight, table.mean_target)
    if spec.forgetting is None:
        return sums.Stream(fitted)
    return sums.with_sums(spec, fitted, table, sample)


def _warn_if_full(info: Info) -> None:
    if full := np.count_nonzero(info.status == Status.FULL):
        fault = f"{full} of {len(info.status)} member(s) filled their capacity"
        advice = "In Python, a larger max_neurons may fit better."
        warn(f"{fault} of {np.max(info.num_neurons)} neurons. {advice}", ConvergenceWarning)
