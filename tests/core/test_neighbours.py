import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jelm.core import neighbours
from tests import reference

start = jax.jit(neighbours.start, static_argnames="capacity")
certain, search, settle = map(jax.jit, (neighbours.certain, neighbours.search, neighbours.settle))


def follow(x, exists, axes, verdicts):
    """Check every step against brute force, and return how many lists failed at each."""
    space, kept, failures = start(x.astype(np.float32), exists, 16), [], []
    rows = np.flatnonzero(exists)
    for axis, accepted in zip(axes.astype(np.float32), verdicts, strict=True):
        listed = np.asarray(certain(space.lists, axis[:, None]))[rows, 0]
        nearest, space = search(space, axis, exists)
        points = np.column_stack([*kept, axis])[rows].astype(float)
        expected, failed = rows[reference.nearest(points)], listed == neighbours.UNKNOWN
        assert_array_equal(np.asarray(nearest)[rows], expected)
        assert_array_equal(listed[~failed], expected[~failed])
        space = settle(space, axis, np.bool_(accepted))
        kept += [axis] * accepted
        failures.append(int(failed.sum()))
    return failures


@pytest.mark.parametrize(("rows", "examples"), [(128, 60), (1024, 8)])
def test_search_is_exact_whatever_is_accepted(rows, examples):
    @settings(derandomize=True, deadline=None, max_examples=examples, database=None)
    @given(
        seed=st.integers(0, 2**31),
        distinct=st.sampled_from([2, 9, 60, 10_000]),
        levels=st.sampled_from([2, 5, 500]),  # whole numbers, so that ties are exact
        share=st.sampled_from([0.0, 0.1, 0.7, 1.0]),
        verdicts=st.lists(st.booleans(), min_size=8, max_size=16),
    )
    def check(seed, distinct, levels, share, verdicts):
        rng = np.random.default_rng(seed)
        identity, exists = rng.integers(0, distinct, rows), rng.random(rows) < share
        exists[rng.choice(rows, 2, replace=False)] = True
        axes = rng.integers(0, levels, (len(verdicts), distinct))[:, identity]
        follow(identity[:, None], exists, axes, verdicts)

    check()


def test_few_distinct_rows_are_not_scanned_again_and_again():
    rng = np.random.default_rng(0)
    identity = rng.integers(0, 20, 1024)
    identity[:10] = 20 + np.arange(10)  # lone rows, whose nearest has many copies
    axes = rng.integers(0, 500, (12, 30))[:, identity]
    axes[3:] //= 20
    failures = follow(identity[:, None], np.ones(1024, bool), axes, [True] * 2 + [False] * 10)
    assert failures[0] == 1024
    assert max(failures[4:]) <= 2
