"""`partial_fit`."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import jelm


def test_batches_give_the_readout_of_one_fit(wave):
    x, y = wave(750)
    weight = np.random.default_rng(1).uniform(0.5, 2, 750) * np.repeat([1, 10, 3], 250)
    with jax.enable_x64(True):
        model = jelm.ELMRegressor(num_neurons=40, ridge=0.01).fit(x[:250], y[:250], weight[:250])
        for batch in (slice(250, 251), slice(251, 500), slice(500, 750)):
            model.partial_fit(x[batch], y[batch], weight[batch])
        encoder, network = model._fitted.encoder, model._fitted.model.network
        inputs = np.pad(encoder.encode(encoder.stage(x)), [(0, 0), (0, 4)])
        hidden = np.asarray(network.activate(network.neurons[0], inputs))
    reference = Ridge(alpha=0.01).fit(hidden, y, weight / weight.mean())
    expected = reference.predict(hidden).clip(model._fitted.scale.low, model._fitted.scale.high)
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-7)


def test_forgetting_follows_a_change_and_stays_calibrated(wave):
    model, (x, y) = jelm.ELMRegressor(num_neurons=40, forgetting=0.995), wave(2000, seed=99)
    for seed in range(16):
        x_batch, y_batch = wave(seed=seed)
        model.partial_fit(x_batch, y_batch if seed < 8 else -y_batch)
    lower, upper = model.predict_interval(x)
    assert model.score(x, -y) > 0.9
    assert np.mean((lower <= -y) & (-y <= upper)) == pytest.approx(0.9, abs=0.05)
    with pytest.raises(ValueError, match="forgetting must be"):
        model.set_params(forgetting=1.5).partial_fit(x, y)


def test_forgetting_is_a_weight_that_falls_with_age(wave):
    (x, y), settings = wave(), {"num_neurons": 40, "ridge": 0.1, "forgetting": 0.99}
    whole, split = (jelm.ELMRegressor(**settings).fit(x, y) for _ in range(2))
    x, y = wave(seed=1, noise=1)
    split.partial_fit(x[:130], y[:130]).partial_fit(x[130:], y[130:])
    np.testing.assert_allclose(split.predict(x), whole.partial_fit(x, y).predict(x), atol=2e-3)


def test_a_fit_with_groups_takes_more_batches(wave):
    (x, y), new = wave(), wave(seed=1)
    model = jelm.ELMRegressor(num_neurons=40).fit(x, y, groups=np.arange(250) // 5)
    plain = jelm.ELMRegressor(num_neurons=40).fit(x, y).partial_fit(*new)
    np.testing.assert_allclose(model.partial_fit(*new).predict(x), plain.predict(x), atol=0.05)


def test_a_first_batch_is_a_fit(wave):
    x, y = wave()
    fitted, begun = jelm.ELMRegressor(num_neurons=40), jelm.ELMRegressor(num_neurons=40)
    expected = fitted.fit(x, y).partial_fit(x, -y).fit(x, y).predict_interval(x)
    np.testing.assert_array_equal(begun.partial_fit(x, y).predict_interval(x), expected)


def test_intervals_hold_over_many_batches(wave):
    model, (x, y) = jelm.ELMRegressor(num_neurons=40), wave(4000, seed=99)
    for seed in range(40):
        model.partial_fit(*wave(seed=seed))
    lower, upper = model.predict_interval(x)
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.02)


def test_a_saved_model_takes_more_batches(wave, tmp_path):
    model, (x, y) = jelm.ELMRegressor(num_neurons=40).fit(*wave()), wave(seed=1)
    jelm.save(tmp_path / "model.jelm", model)
    loaded = jelm.load(tmp_path / "model.jelm").partial_fit(x[:1], y[:1])
    widths = [np.ptp(each.predict_interval(x), axis=0) for each in (loaded, model)]
    np.testing.assert_allclose(*widths, rtol=0.1)  # one row is too few to calibrate on
    np.testing.assert_array_equal(loaded.predict(x), model.partial_fit(x[:1], y[:1]).predict(x))


def test_classes_may_arrive_one_at_a_time(wave):
    x, y = wave(750)
    labels, model = (
        np.array(["a", "b", "c"])[np.digitize(y, [-1, 1])],
        jelm.ELMClassifier(num_neurons=40),
    )
    model.partial_fit(x[labels == "b"], labels[labels == "b"], classes=["c", "b", "a"])
    with pytest.warns(UserWarning, match="column 'x0' lie outside what the first batch held"):
        model.partial_fit(x[labels != "b"] * [9, 1, 1, 1], labels[labels != "b"])
    assert model.score(x * np.where(labels == "b", 1, 9)[:, None] ** [1, 0, 0, 0], labels) > 0.85


def test_what_cannot_change_between_batches(wave):
    x, y = wave()
    model = jelm.ELMClassifier(num_neurons=40).partial_fit(x, y > 0, classes=[False, True])
    with pytest.raises(ValueError, match="label 2, which is not among the classes"):
        model.partial_fit(x, np.full(len(x), 2))
    with pytest.raises(ValueError, match="classes is"):
        model.partial_fit(x, y > 0, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="y has 2 targets, but it had 1"):
        model.partial_fit(x, x[:, :2] > 0)
    with pytest.raises(ValueError, match="cannot change between batches"):
        model.set_params(scale=9).partial_fit(x, y > 0)
    with pytest.raises(ValueError, match="'balanced' needs all the rows"):
        model.set_params(class_weight="balanced").partial_fit(x, y > 0)


def test_a_stream_that_begins_with_two_rows_equals_one_fit(wave):
    (x, y), model = wave(), jelm.ELMRegressor(num_neurons=40)
    weight, buffer = np.repeat([1, 20], [10, 240]), x[:2].copy()
    model.partial_fit(buffer, y[:2]).metadata_["run"] = 7
    buffer[:] = 0
    for batch in (slice(2, 3), slice(3, 10), slice(10, 150), slice(150, 250)):
        model.partial_fit(x[batch], y[batch], weight[batch])
    whole = jelm.ELMRegressor(num_neurons=40).fit(x, y, weight)
    np.testing.assert_array_equal(model.predict_interval(x), whole.predict_interval(x))
    assert model.metadata_ == {"run": 7}

    encoder = model.partial_fit(*wave(seed=1))._fitted.encoder  # 500 rows, so it is fixed
    assert model.partial_fit(*wave(seed=2))._fitted.encoder is encoder
    assert model._first_rows is None


def test_small_first_batches_may_differ_in_their_types(wave):
    x, y = wave()
    frame = pd.DataFrame({"size": x[:, 0], "code": np.arange(250) % 3, "late": x[:, 1]})
    frame.loc[:1, "late"] = np.nan
    first = frame[:2].astype({"code": "category"}).assign(late=None)
    model = jelm.ELMRegressor(num_neurons=40).partial_fit(first, y[:2])
    with pytest.raises(ValueError, match="column 'size'"):
        model.partial_fit(frame[2:].assign(size="large"), y[2:])
    model.partial_fit(frame[2:].astype({"code": "category"}), y[2:])
    frame = frame.astype({"code": "category"})
    whole = jelm.ELMRegressor(num_neurons=40).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame), whole.predict(frame))


def test_an_encoding_that_stays_with_few_rows_gives_a_warning(wave, tmp_path):
    (x, y), model = wave(), jelm.ELMRegressor(num_neurons=40)
    jelm.save(tmp_path / "model.jelm", model.partial_fit(x[:2], y[:2]))
    for fixed in (jelm.load(tmp_path / "model.jelm"), model.fit(x[:2], y[:2])):
        with pytest.warns(UserWarning, match="fixed by fewer than 30 rows"):
            fixed.partial_fit(x[2:4], y[2:4])


def by_class(wave, order):
    """Rows of four classes, in batches of the classes in `order`. Each class spans the range."""
    x, _ = wave(1000)
    labels = np.array(list("abcd"))[2 * (x[:, 0] * x[:, 1] > 0) + (x[:, 2] * x[:, 3] > 0)]
    return x, labels, [np.flatnonzero(np.isin(labels, list(some)))[:200] for some in order]


@pytest.mark.parametrize("order", [("bd", "a", "c"), ("c", "a", "bd"), ("a", "d", "c", "b")])
@pytest.mark.parametrize("forgetting", [1, pytest.param(0.999, marks=pytest.mark.slow)])
def test_a_late_class_is_learnt_as_if_it_had_been_listed(wave, order, forgetting):
    x, labels, batches = by_class(wave, order)
    late, listed = (jelm.ELMClassifier(forgetting=forgetting) for _ in range(2))
    for count, rows in enumerate(batches, 1):
        late.partial_fit(x[rows], labels[rows])
        listed.partial_fit(x[rows], labels[rows], classes=list("abcd"))
        assert late.classes_.tolist() == sorted("".join(order[:count]))
        np.testing.assert_allclose(late.predict_proba(x).sum(axis=1), 1)
    np.testing.assert_allclose(late.predict_proba(x), listed.predict_proba(x), atol=0.01)
    assert late.score(x, labels) > 0.75


def test_late_classes_in_several_targets(wave):
    x, labels, batches = by_class(wave, ("ab", "cd"))
    y = np.column_stack([np.isin(labels, ["a", "b"]), labels, x[:, 0] > 0])
    late, listed = jelm.ELMClassifier(), jelm.ELMClassifier()
    for rows in batches:
        late.partial_fit(x[rows], y[rows])
        listed.partial_fit(x[rows], y[rows], classes=[np.unique(column) for column in y.T])
    np.testing.assert_allclose(*(np.hstack(m.predict_proba(x)) for m in (late, listed)), atol=0.01)


def test_a_model_that_is_saved_after_each_class_remembers_them_all(wave, tmp_path):
    (x, labels, batches), path = by_class(wave, "bdac"), tmp_path / "model.jelm"
    kept, loaded = jelm.ELMClassifier(), jelm.ELMClassifier()
    for rows in batches:
        kept.partial_fit(x[rows], labels[rows])
        jelm.save(path, loaded.partial_fit(x[rows], labels[rows]))
        loaded = jelm.load(path)
        assert loaded.score(x, labels) > kept.score(x, labels) - 0.05

    jelm.save(path, jelm.ELMClassifier().partial_fit(x[rows], labels[rows], classes=["a", "c"]))
    with pytest.raises(ValueError, match="label 'b', which is not among the classes"):
        jelm.load(path).partial_fit(x[:200], np.full(200, "b"))


def test_a_late_class_keeps_its_type_and_a_refused_one_changes_nothing(wave):
    x, y = wave()
    model = jelm.ELMClassifier(num_neurons=40).fit(x, np.where(y > 0, 1, 5))
    for label, message in [("1", "give the labels one type"), (0.5, "y is continuous")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(x, np.full(250, label))
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(x * np.inf, np.full(250, 9))
    classes = model.partial_fit(x, np.full(250, 3)).classes_
    np.testing.assert_array_equal(classes, np.array([1, 3, 5]), strict=True)
