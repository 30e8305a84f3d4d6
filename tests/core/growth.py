"""Compare the growth loop with the obvious version."""

import functools

import jax
import numpy as np
from numpy.testing import assert_allclose

from tests import reference
from tests.core.problems import first_member, problem_of, solved

KEY = jax.random.key(1)


@functools.partial(jax.jit, static_argnames="count")
def _cluster(family, index, problem, count):
    key = jax.random.fold_in(jax.random.split(KEY, 1)[0], index)
    return family.draw(key, count, problem, family.settings)


def assert_matches_reference(method, rule, x, y, weight=None, groups=None, least=3, **options):
    problem = problem_of(x, y, weight, groups=groups)
    network, info, held_out = first_member(solved(KEY, problem, method))

    def draw_cluster(index):
        return np.asarray(_cluster(method.family, index, problem, method.cluster_size))

    weight = np.ones(len(x)) if weight is None else weight
    y = y.reshape(len(y), -1)
    neurons, history, tried = reference.grow(
        draw_cluster, x, y, weight, list(rule.values()), method.patience, **options
    )
    size = len(neurons)
    assert size >= least
    assert (info.num_neurons, info.num_tried) == (size, tried)
    assert_allclose(network.neurons[:size], neurons, rtol=1e-12)
    for name, expected in zip(rule, history.T, strict=True):
        assert_allclose(info.criteria[name][:size], expected, rtol=1e-7)
        assert np.isnan(info.criteria[name][size:]).all()

    activate, y = options.get("activate", reference.sigmoid), reference.standardise(y, weight)
    hidden = activate(neurons, reference.standardise(x, weight))
    readout, _ = reference.least_squares(hidden, y, weight)
    assert_allclose(network.readout[:size], readout[1:], rtol=1e-6, atol=1e-6)
    assert not network.readout[size:].any()
    assert_allclose(held_out, reference.leave_one_out(hidden, y, weight), atol=1e-6)


def assert_dt_elm_matches(method, x, y, weight=None, groups=None, **options):
    delta = functools.partial(reference.delta_test, groups=groups, x=x)
    rule = {"bic": reference.bic, "delta": delta}
    assert_matches_reference(method, rule, x, y, weight, groups, **options)
