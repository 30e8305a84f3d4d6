"""`partial_fit`."""

import jax
import numpy as np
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
        encoder, network = model._fitted.encoder, model._fitted.ensemble.network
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
    model = jelm.ELMClassifier(num_neurons=40).partial_fit(x, y > 0)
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
