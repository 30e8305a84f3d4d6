"""An ELM that follows a stream."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jelm
from tests.samples import signal, table

KEY = jax.random.key(0)


@jax.jit
def after_stream(online, first, batches):
    def update(state, batch):
        return online.update(state, batch), None

    return online.model(jax.lax.scan(update, online.init(KEY, first), batches)[0])


def ridge_fit(model, x, y, weight, ridge):
    hidden = np.asarray(jelm.hidden(model, x), float)
    return Ridge(ridge).fit(hidden, y, weight).predict(hidden)


@pytest.mark.parametrize("forgetting", [1, 0.97])
def test_a_stream_equals_one_fit_with_faded_weights(x64, forgetting):
    (x, y), online = table(), jelm.online_elm(forgetting=forgetting, ridge=0.01)
    batches = jelm.Data(x[30:].reshape(12, 10, 3), y[30:].reshape(12, 10))
    model = after_stream(online, jelm.Data(x[:30], y[:30]), batches)
    expected = ridge_fit(model, x, y, float(forgetting) ** np.arange(150)[::-1], 0.01)
    assert_allclose(jelm.predict(model, x), expected, atol=1e-7)


@pytest.mark.parametrize("forgetting", [1, 0.9999])
def test_float32_stays_sound_over_100_000_updates(forgetting):
    x, y = table(rows=100_150)
    online = jelm.online_elm(forgetting=forgetting, num_neurons=12, ridge=1.0)
    model = after_stream(online, jelm.Data(x[:150], y[:150]), jelm.Data(x[150:], y[150:]))
    expected = ridge_fit(model, x, y, float(forgetting) ** np.arange(len(y))[::-1], 1.0)
    assert_allclose(jelm.predict(model, x[:150]), expected[:150], atol=2e-3)


def test_a_bad_batch_raises_and_the_old_state_goes_on():
    (x, y), online = table(), jelm.online_elm()
    state = online.init(KEY, jelm.Data(x, y))
    with pytest.raises(ValueError, match="y contains NaN"):
        online.update(state, jelm.Data(x, np.nan * y))
    with pytest.raises(ValueError, match="2 columns"):
        online.update(state, jelm.Data(x[:, :2], y))
    model = online.model(online.update(state, jelm.Data(*table(seed=1))))
    assert np.mean((jelm.predict(model, x) - signal(x)) ** 2) < 0.05


def test_a_tiny_first_batch_gives_a_warning():
    x, y = table()
    with pytest.warns(UserWarning, match="only 2 rows"):
        jax.eval_shape(jelm.online_elm().init, KEY, jelm.Data(x[:2], y[:2]))
