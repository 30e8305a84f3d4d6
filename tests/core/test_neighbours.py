import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from jelm.core import neighbours
from jelm.core.delta import first_twin
from tests import reference

start = jax.jit(neighbours.start, static_argnums=(2, 3))


def named_neighbours(queries, rows):
    """In place of the Delta Test's terms, so that a term says whose it is."""
    return (rows + 1).astype(np.float32)


@jax.jit
def trial(space, axis, exists, accepted):
    listed = neighbours.least_terms(space.lists, axis[:, None])[:, 0] - 1
    nearest, space = neighbours.search(space, axis, lambda _: exists, named_neighbours)
    return listed, nearest, neighbours.commit(space, axis, accepted)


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


@pytest.mark.parametrize("offset", [0, 2**20])
def test_cells_skip_most_points_and_bound_them_truly(offset):
    rng, rows = np.random.default_rng(0), 4096
    points = rng.integers(0, 40, (3, rows)) + rng.integers(0, 1000, rows) + offset
    queries = np.arange(2000, 2016, dtype=np.int32)

    @jax.jit
    def search(points):
        barrier, group = jnp.zeros(rows, "float32"), jnp.arange(rows, dtype="int32")
        cloud = neighbours.start(barrier, group, 3, False).cloud
        for slot in range(2):
            cloud = neighbours.with_axis(cloud, slot, points[slot])
        cloud = neighbours.with_axis(neighbours.sort_if(jnp.array(True), cloud), 2, points[2])
        found, skipped = neighbours.search_cells(cloud, jnp.int32(3), queries, jnp.int32(12))
        return cloud.rows, found, skipped

    order, found, skipped = jax.device_get(search(points.astype(np.float32)))
    distances = ((points[:, order[queries], None] - points[:, None]) ** 2).sum(axis=0)
    distances[np.arange(16), order[queries]] = 2**40
    assert np.all(skipped < np.quantile(distances, 0.25, axis=1))
    for distance, lanes, runner_up, bound in zip(
        distances, found.row, found.runner_up, skipped, strict=True
    ):
        assert np.sum(distance[lanes] < bound) >= 12
        in_order = np.where(np.isin(order, lanes), 2**40, distance[order]).reshape(-1, 128)
        assert np.all(in_order >= np.minimum(runner_up, bound))


def test_search_is_exact_in_lockstep():
    rng, rows, members = np.random.default_rng(0), 1280, 2
    exists, groups = np.ones(rows, bool), np.arange(rows, dtype=np.int32)
    space = start(np.zeros(rows, np.float32), groups, 32, False)
    spaces, kept = jax.tree.map(lambda a: np.stack([a] * members), space), [[], []]
    trials = jax.jit(jax.vmap(trial, (0, 0, None, 0)))
    for turn in range(26):  # one member sorts while the other has no axes, or too many to move
        axes = (rng.integers(0, 30, (members, rows)) + groups % 300 * (turn % 3)).astype(np.float32)
        verdicts = np.array([turn % 7 < 6, turn > 1 and turn % 5 == 2])
        _, nearest, spaces = trials(spaces, axes, exists, verdicts)
        for own, axis, found, accepted in zip(kept, axes, nearest, verdicts, strict=True):
            points = np.column_stack([*own, axis])
            assert_array_equal(found, (cdist(points, points) + 1e9 * np.eye(rows)).argmin(axis=1))
            own += [axis] * int(accepted)
