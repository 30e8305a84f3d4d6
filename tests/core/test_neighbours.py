import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jelm.core.neighbours import lists
from jelm.core.neighbours.twins import first_twin
from tests import reference

start = jax.jit(lists.start, static_argnums=(2, 3))


def named_neighbours(queries, rows):
    """In place of the Delta Test's terms, so that a term says whose it is."""
    return (rows + 1).astype(np.float32)


@jax.jit
def trial(space, axis, exists, accepted):
    listed = lists.least_terms(space.lists, axis[:, None])[:, 0] - 1
    nearest, space = lists.search(space, axis, lambda _: exists, named_neighbours)
    return listed, nearest, lists.commit(space, axis, accepted)


def follow(exists, groups, axes, verdicts, on_accelerator=False):
    """Check every step against brute force, and return how many lists failed at each."""
    barrier = np.where(exists, 0, np.inf).astype(np.float32)
    space, kept, failures = start(barrier, groups, 16, on_accelerator), [], []
    rows = np.flatnonzero(exists)
    for axis, accepted in zip(axes.astype(np.float32), verdicts, strict=True):
        listed, nearest, space = trial(space, axis, exists, accepted)
        listed, nearest = np.asarray(listed)[rows], np.asarray(nearest)[rows]
        expected = rows[reference.nearest(np.column_stack([*kept, axis])[rows], groups[rows])]
        assert_array_equal(nearest, expected)
        assert_array_equal(listed[listed >= 0], expected[listed >= 0])
        kept += [axis] * accepted
        failures.append(int(np.sum(listed < 0)))
    return failures


@pytest.mark.parametrize(
    ("rows", "examples", "on_accelerator"), [(128, 40, False), (128, 10, True), (1280, 10, False)]
)
def test_search_is_exact_whatever_is_accepted(rows, examples, on_accelerator):
    @settings(derandomize=True, deadline=None, max_examples=examples, database=None)
    @given(
        seed=st.integers(0, 2**31),
        distinct=st.sampled_from([10_000, 60, 9, 2]),
        levels=st.sampled_from([500, 5, 2]),  # whole numbers, so that ties are exact
        share=st.sampled_from([1.0, 0.7, 0.1, 0.0]),
        group_size=st.sampled_from([1, 8]),
        verdicts=st.lists(st.booleans(), min_size=8, max_size=16),
    )
    def check(seed, distinct, levels, share, group_size, verdicts):
        rng = np.random.default_rng(seed)
        identity, exists = rng.integers(0, distinct, rows), rng.random(rows) < share
        exists[[3, -3]] = True
        axes = rng.integers(0, levels, (len(verdicts), distinct))[:, identity]
        groups = np.arange(rows, dtype=np.int32) // group_size
        follow(exists, groups, axes, verdicts, on_accelerator)

    check()


def test_lists_spare_most_rows_a_search():
    axes = np.random.default_rng(0).integers(0, 500, (12, 1024))
    axes[6:] //= 10
    everyone = np.ones(1024, bool), np.arange(1024, dtype=np.int32)
    failures = follow(*everyone, axes, [True] * 6 + [False] * 6)
    assert failures[0] == 1024
    assert max(failures[7:]) < 20


@pytest.mark.parametrize("levels", [2, 9, 1000])
def test_each_row_finds_its_first_twin(levels):
    rng = np.random.default_rng(levels)
    x = rng.integers(0, levels, (500, 3)) * rng.choice([-1.0, 1.0], (500, 1))  # with −0
    exists = rng.random(500) < 0.8
    expected = np.where(exists, (reference.are_twins(x) & exists).argmax(axis=1), np.arange(500))
    assert_array_equal(jax.jit(first_twin)(x, exists), expected)
