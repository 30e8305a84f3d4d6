import numpy as np
import pandas as pd
import pytest

from jelm.evaluation.splits import LabelledRows, splits

RNG = np.random.default_rng(0)


def folds(target, has_classes=False, seed=0, x=None, **roles):
    roles = {role: pd.Series(values) for role, values in roles.items()}
    inputs = pd.DataFrame({"x": np.arange(len(target), dtype=float) if x is None else x})
    return splits(LabelledRows(inputs, pd.Series(target), **roles), has_classes, seed)


def test_each_row_is_held_out_once_and_every_class_is_always_trained_on():
    classes = np.array([0] * 40 + [1] * 10 + [2] * 2 + [3])
    found = folds(classes, has_classes=True)
    assert sorted(np.concatenate([test for _, test in found])) == list(range(52))
    for train, test in found:
        assert sorted([*train, *test]) == list(range(53))
        assert set(classes[train]) == {0, 1, 2, 3}
        assert np.bincount(classes[test])[:2].tolist() == [8, 2]


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("count", [3, 25, 6000])
def test_a_group_is_held_out_whole_and_once(count, has_classes):
    group = RNG.permutation(np.arange(8 * count) % count)
    found = folds(RNG.integers(2, size=len(group)), has_classes, group=group)
    assert len(found) == min(count, 5)
    assert sorted(np.concatenate([test for _, test in found])) == list(range(len(group)))
    for train, test in found:
        assert len(train) + len(test) == len(group)
        assert not set(group[train]) & set(group[test])


def test_a_row_and_its_copy_stay_together_unless_rows_repeat_by_nature():
    x, y = np.tile(RNG.normal(size=(2, 50)), 2)
    for train, test in folds(y, x=x):
        assert not set(x[train]) & set(x[test])
    x, y = RNG.integers(2, size=(2, 100))
    for train, test in folds(y, has_classes=True, x=x.astype(float)):
        assert set(x[train]) == set(x[test]) == {0, 1}


def test_the_seed_draws_the_groups():
    group = np.arange(200) // 8
    first, second = (folds(group, seed=seed, group=group)[0].held_out for seed in (0, 1))
    assert set(first) != set(second)


def test_a_huge_group_is_not_the_one_that_fit_holds_out():
    group = np.r_[np.zeros(100, int), 1 + np.arange(40) // 4]
    for seed in range(5):
        assert 0 not in group[folds(group, seed=seed, group=group)[0].held_out]


@pytest.mark.parametrize(
    "time",
    [
        RNG.normal(size=100),
        RNG.integers(7, size=100).astype(float),
        np.arange(100) % 2.0,
        np.datetime64("2024-01-01", "us") + RNG.integers(30, size=100).astype("m8[D]"),
        np.where(np.arange(100) % 9, RNG.normal(size=100), np.nan),
    ],
)
def test_held_out_rows_are_strictly_later(time):
    found = folds(np.arange(100), time=time)
    assert time[found[0].held_out].max() == pd.Series(time).max()
    assert sum(map(len, found[0])) == pd.Series(time).count()
    for train, test in found:
        assert time[train].max() < time[test].min()
    held_out = np.concatenate([test for _, test in found])
    assert len(set(held_out)) == len(held_out)


def test_the_latest_fifth_is_held_out():
    assert folds(np.arange(100), time=-np.arange(100.0))[0].held_out.tolist() == list(range(20))


def test_with_groups_and_times_neither_leaks():
    group, time = np.divmod(np.arange(200), 10)
    found = folds(np.arange(200), group=group, time=time.astype(float))
    assert [len(part) for part in found[0]] == [80, 20]
    for train, test in found:
        assert time[train].max() < time[test].min()
        assert not set(group[train]) & set(group[test])


@pytest.mark.parametrize(
    ("target", "time", "message"),
    [
        ([0] * 18 + [1] * 2, np.arange(20.0), "only one class"),
        ([0, 1] * 10, [0.0] + [1.0] * 19, "too few rows"),
        ([0, 1] * 10, [0.0, 1.0] + [np.nan] * 18, "too few rows"),
    ],
)
def test_a_split_that_leaves_nothing_to_learn_is_refused(target, time, message):
    with pytest.raises(ValueError, match=f"the latest rows leaves {message}"):
        folds(target, has_classes=True, time=time)
