import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jelm
from jelm import Data, Status
from tests.samples import METHODS, ROWS, mostly_slow, table

KEY = jax.random.key(0)
X, Y = table()
ONES = np.ones(ROWS)

every_method = pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)


def spoil(values, value):
    values = values.copy()
    values[7] = value
    return values


BAD_VALUES = [
    (Data(spoil(X, np.nan), Y, ONES), Status.INPUT_NOT_FINITE, "x contains NaN"),
    (Data(spoil(X, -np.inf), Y, ONES), Status.INPUT_NOT_FINITE, "x contains .*infinity"),
    (Data(X, spoil(Y, np.nan), ONES), Status.TARGET_NOT_FINITE, "y contains NaN"),
    (Data(X, Y, spoil(ONES, -1)), Status.BAD_WEIGHT, "weight is negative"),
    (Data(X, Y, spoil(ONES, np.nan)), Status.BAD_WEIGHT, "weight is .*NaN"),
    (Data(X, Y, 0 * ONES), Status.TOO_FEW_ROWS, "at least 2 rows"),
    (Data(X, Y, spoil(0 * ONES, 1)), Status.TOO_FEW_ROWS, "at least 2 rows"),
]


@every_method
def test_bad_values_raise(make):
    for data, _, message in BAD_VALUES:
        with pytest.raises(ValueError, match=message):
            jelm.fit(KEY, data, make())


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="elm"))
def test_bad_values_set_a_status_under_jit(make):
    for data, status, _ in BAD_VALUES:
        model, info = jax.jit(jelm.fit)(KEY, data, make())
        assert info.status == status
        assert np.isnan(jelm.predict(model, X)).all()


def test_one_bad_setting_spoils_only_its_own_fit():
    def run(scale):
        model, info = jelm.fit_ensemble(KEY, Data(X, Y), jelm.elm(scale=scale), 2)
        return info.status, jelm.predict(model, X)

    statuses, predictions = jax.vmap(run)(np.array([1, -1, np.inf]))
    assert statuses.tolist() == [[Status.SOLVED] * 2] + [[Status.BAD_SETTING] * 2] * 2
    assert np.isfinite(predictions[0]).all()
    assert np.isnan(predictions[1:]).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Data(X, Y[1:]), "150 rows but y has 149"),
        (Data(X, Y, ONES[1:]), "weight must have shape"),
        (Data(X[:0], Y[:0]), "at least 2 rows, but x has 0"),
        (Data(X[:1], Y[:1]), "at least 2 rows, but x has 1"),
        (Data(X[:, 0], Y), r"x must have shape \(rows, columns\)"),
        (Data(X[:, :0], Y), "x has no columns"),
        (Data(X, Y.astype(str)), "y must hold real numbers"),
        (Data(X * 1j, Y), "x must hold real numbers"),
        ((X, Y), "data must be jelm.Data"),
    ],
)
def test_bad_shapes_and_types_name_their_cause(data, message):
    for fit in (jelm.fit, jelm.fit_ensemble):
        with pytest.raises((ValueError, TypeError), match=message):
            fit(KEY, data, jelm.dt_elm())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jelm.dt_elm(scale=0), "scale must be finite and above 0"),
        (lambda: jelm.dt_elm(scale=[1, 2]), "use jax.vmap"),
        (lambda: jelm.dt_elm(patience="long"), "patience must be a number"),
        (lambda: jelm.dt_elm(max_neurons=10**9), "max_neurons must be between"),
        (lambda: jelm.elm(num_neurons=2.5), "num_neurons must be a whole number"),
        (lambda: jelm.elm(ridge=-1), "ridge must be finite and at least 0"),
        (lambda: jax.jit(lambda size: jelm.elm(num_neurons=size))(3), "must be static"),
        (lambda: jelm.growing_elm(jelm.sigmoids(), []), "one or more criteria"),
        (lambda: jelm.growing_elm(jelm.sigmoids(), [jelm.bic]), "list of criteria"),
        (lambda: jelm.elm(neurons=jelm.waves), "must be a jelm.NeuronFamily"),
        (lambda: jelm.elm(neurons=jelm.waves(), scale=2), "give the scale to the family"),
        (lambda: jelm.online_elm(forgetting=1.1), "forgetting must be .* at most 1"),
        (lambda: jelm.grower(jelm.elm()), "a method that grows"),
        (lambda: jelm.solve_readout(Y, Y), "h must have shape"),
        (lambda: jelm.fit(KEY, Data(X, Y), jelm.elm(), n_jobs=0), "n_jobs"),
        (lambda: jelm.fit(0, Data(X, Y), jelm.elm()), "must be a key"),
        (lambda: jelm.fit(KEY, Data(X, Y), jelm.elm), "method must be a value"),
        (lambda: jelm.fit_ensemble(KEY, Data(X, Y), jelm.elm(), 0), "num_members"),
    ],
)
def test_bad_settings_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_bad_rows_at_prediction():
    model, _ = jelm.fit(KEY, Data(X, Y), jelm.elm())
    with pytest.raises(ValueError, match="2 columns, but the model was fitted on 3"):
        jelm.predict(model, X[:, :2])
    assert np.flatnonzero(np.isnan(jelm.predict(model, spoil(X, np.inf)))).tolist() == [7]
    assert jelm.predict(model, X[:0]).shape == (0,)


@every_method
def test_awkward_tables_just_work(make):
    def error(x, y, weight=ONES):
        prediction = jelm.predict(jelm.fit(KEY, Data(x, y, weight), make())[0], x)
        assert np.isfinite(prediction).all()
        return np.average((prediction - y) ** 2, weights=weight)

    line = X[:, 0]
    assert error(np.column_stack([line, line, 0.1 * ONES]), line) < 0.01
    assert error(X, 0.1 * ONES) < 1e-12
    assert_allclose(error(0 * X, Y), Y.var(), rtol=1e-4)
    assert error((1e12 * X).astype(np.int64), (10 * line).astype(int)) < 2
    assert error(X, Y, np.arange(ROWS) < 2) <= 1.001 * Y[:2].var()


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="op_elm"))
def test_more_columns_than_rows(make):
    x, y = table(rows=12, inputs=40)
    prediction = jelm.predict(jelm.fit(KEY, jelm.Data(x, y), make())[0], x)
    assert np.mean((prediction - y) ** 2) <= 1.001 * y.var()


def nan_from_the_third_neuron(trial, settings):
    return jnp.where(trial.num_neurons < 3, trial.mse, jnp.nan)


def test_a_criterion_that_returns_nan_is_named():
    rule = [jelm.bic(), jelm.Criterion("mine", nan_from_the_third_neuron)]
    with pytest.raises(ValueError, match="'mine' returned NaN for a network of 3 neuron"):
        jelm.fit_ensemble(KEY, Data(X, Y), jelm.growing_elm(jelm.sigmoids(), rule), 2)


def with_a_scalar_leaf(key, count, problem, settings):
    return {"weights": jnp.ones((count, 3)), "gain": jnp.ones(())}


def transposed(neurons, x):
    return neurons[:, :-1] @ x.T


def not_a_number(neurons, x):
    return jnp.nan * transposed(neurons, x).T


@pytest.mark.parametrize("method", ["elm", "op_elm", "growing_elm"])
def test_a_family_that_misbehaves_is_named(method):
    sigmoids = jelm.sigmoids()
    draw, activate, settings = sigmoids.draw, sigmoids.activate, sigmoids.settings
    options = {"rule": [jelm.bic()]} if method == "growing_elm" else {}
    for family, message in [
        (jelm.NeuronFamily(with_a_scalar_leaf, activate), r"with_a_scalar_leaf.*\['gain'\]"),
        (jelm.NeuronFamily(draw, transposed, settings), "transposed, must return shape"),
        (jelm.NeuronFamily(draw, not_a_number, settings), "`activate` returned NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            jelm.fit(KEY, Data(X, Y), getattr(jelm, method)(neurons=family, **options))
