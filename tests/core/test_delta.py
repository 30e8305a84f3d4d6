import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jelm
from tests import reference
from tests.samples import ROWS, table


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(seed=st.integers(0, 2**31), levels=st.sampled_from([2, 4, 200]))
def test_equals_brute_force_with_ties_and_weights(seed, levels):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, levels, (90, 6)), rng.normal(size=(90, 2))
    weight = rng.integers(0, 3, 90)
    kept = weight > 0
    expected = reference.delta_test(x[kept], y[kept], weight[kept])
    assert_allclose(jelm.delta_test(x, y, weight), expected, rtol=1e-5)


def test_tied_inputs_give_the_noise_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (4000, 2)) * [1, 0]
    y, order = 3 * x[:, 0] + rng.normal(size=4000), rng.permutation(4000)
    assert jelm.delta_test(x, y) == pytest.approx(1, rel=0.05)
    assert_allclose(jelm.delta_test(x[order], y[order]), jelm.delta_test(x, y), rtol=1e-4)


def test_estimates_the_variance_of_the_noise():
    assert jelm.delta_test(*table(rows=4000, inputs=2, noise=0.5)) == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize(("unit", "offset"), [(2.0**-90, 0), (2.0**90, 0), (1, 10_000)])
def test_float32_picks_the_right_neighbours_in_any_units(unit, offset):
    x, y = table()
    x = np.round(x * 256) / 256
    expected = reference.delta_test(x, y[:, None])
    assert_allclose(jelm.delta_test(x * unit + offset, y), expected, rtol=1e-5)


def test_bad_values_raise_or_give_nan_under_jit():
    x, y = table()
    x[3, 0] = np.nan
    with pytest.raises(ValueError, match="x contains NaN"):
        jelm.delta_test(x, y)
    assert np.isnan(jax.jit(jelm.delta_test)(x, y))


def test_the_selected_inputs_have_the_least_test_of_all_subsets():
    x, y = table()
    x = np.column_stack([x, np.random.default_rng(1).normal(size=ROWS), np.ones(ROWS)])
    mask, noise = jelm.select_inputs(jelm.Data(x * [1, 1e3, 1e-3, 1, 1] + [5, 0, 0, 0, 0], y))
    standard, subsets = reference.standardise(x, None), np.array(list(np.ndindex(2, 2, 2, 2, 1)))
    tests = [reference.delta_test(standard * subset, y[:, None]) for subset in subsets]
    assert mask.tolist() == subsets[np.argmin(tests)].tolist() == [1, 1, 1, 0, 0]
    assert_allclose(noise, min(tests), rtol=1e-5)


@pytest.mark.slow
def test_three_true_inputs_are_found_among_twenty():
    mask, _ = jelm.select_inputs(jelm.Data(*table(rows=1000, inputs=20)))
    assert np.flatnonzero(mask).tolist() == [0, 1, 19]
