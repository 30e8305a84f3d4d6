"""The readout for any loss, against SciPy's minimiser, and the methods that take one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import huber, log_softmax
from sklearn.metrics import mean_tweedie_deviance

import jelm
from jelm import losses
from jelm.core.readouts.newton import Newton
from jelm.core.scaling import checked, prepare
from tests.core.rules.test_growing_readouts import ONE_HOT, WEIGHT, H, X, Y, grown
from tests.samples import METHODS, ROWS

KEY, RULE_ELM = jax.random.key(0), METHODS["rule_elm"]
COUNTS = np.random.default_rng(0).poisson(3 * np.exp(Y / 2)).astype(float)


def expectile(f, y, level):
    return jnp.where(y > f, level, 1 - level) * (y - f) ** 2


def deviance(power):
    return lambda f, y, w, _: mean_tweedie_deviance(y, np.exp(f), sample_weight=w, power=power) / 2


def pinball(f, y, w, width):
    return w @ (0.8 * (y - f) + width / 4 * np.logaddexp(0, 4 * (f - y) / width))


# A loss, a target, and the weighted mean loss by another route, given the typical error.
CASES = {
    "poisson": (losses.poisson(), COUNTS, deviance(1)),
    "tweedie": (losses.tweedie(1.4), COUNTS, deviance(1.4)),
    "gamma": (losses.gamma(), COUNTS + 0.5, deviance(2)),
    "quantile": (losses.quantile(0.8), Y, pinball),
    "huber": (losses.huber(), Y, lambda f, y, w, s: w @ huber(2, (y - f) / s) * s),
    "softmax": (losses.softmax(), ONE_HOT, lambda f, y, w, _: -w @ (y * log_softmax(f, 1)).sum(1)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_readout_finds_the_least_penalised_loss(x64, name):
    loss, y, plain = CASES[name]
    problem = prepare(checked(jelm.Data(X, y, WEIGHT)), RULE_ELM(loss=loss)).problem
    fit, real = grown(Newton(loss, np.array(1.0)), problem, H[:, :8])[0].fit, WEIGHT > 0
    columns, ridges = np.c_[np.ones(ROWS), H[:, :8]][real], np.asarray(fit.ridges[:9])
    rows = np.asarray(problem.y)[real], WEIGHT[real] / WEIGHT.sum(), float(fit.width[0, 0])

    def objective(weights):
        weights = weights.reshape(9, -1)
        return np.sum(plain(columns @ weights, *rows)) + np.sum(ridges @ weights**2) / 2

    found = np.asarray(fit.weights[:9]).ravel()
    best = minimize(objective, 0 * found).fun
    assert objective(found) - best < 1e-3 * (objective(0 * found) - best)


def test_counts_are_predicted_on_their_own_scale_and_add_up():
    correlations = []
    for key in jax.random.split(KEY, 15):  # one network's is anywhere from 0.6 to 0.9
        model, info = jelm.fit(key, jelm.Data(X, COUNTS), RULE_ELM(loss=losses.poisson()))
        predicted = np.asarray(jelm.predict(model, X))
        assert predicted.sum() == pytest.approx(COUNTS.sum(), rel=1e-3)
        correlations.append(np.corrcoef(np.log(predicted), Y)[0, 1])
    assert np.mean(correlations) > 0.7
    assert np.all(np.diff(np.r_[0, info.criteria["bic"][: info.num_neurons]]) < 0)
    rules = jelm.list_rules(model, X)
    assert_allclose(rules["factor"], np.exp(rules["effect"]))


def test_overdispersed_noise_gets_few_rules():
    noise = np.random.default_rng(1).negative_binomial(1, 0.02, ROWS)
    assert jelm.fit(KEY, jelm.Data(X, noise), RULE_ELM(loss=losses.poisson()))[1].num_neurons < 10


@pytest.mark.parametrize(
    ("loss", "y"),
    [(losses.poisson(), COUNTS - 1), (losses.gamma(), COUNTS), (losses.poisson(), 0 * COUNTS)],
)
def test_a_target_that_the_loss_cannot_take_is_refused(loss, y):
    with pytest.raises(ValueError, match="under a log link"):
        jelm.fit(KEY, jelm.Data(X, y), RULE_ELM(loss=loss))


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match=r"such as jelm\.losses\.poisson"):
        jelm.rule_elm(loss="poisson")
    with pytest.raises(ValueError, match="not both"):
        jelm.rule_elm(loss=losses.softmax(), logistic=True)
    with pytest.raises(ValueError, match="link is one of"):
        jelm.rule_elm(loss=losses.Loss(expectile, link="probit"))
    with pytest.raises(ValueError, match="quantile must be"):
        losses.quantile(90)
    with pytest.raises(ValueError, match="for each entry"):
        jelm.fit(KEY, jelm.Data(X, Y), RULE_ELM(loss=losses.Loss(lambda f, y, _: jnp.sum(f - y))))


@pytest.mark.slow
def test_softmax_probabilities_sum_to_one():
    method = jelm.growing_elm(jelm.sigmoids(2.0), [jelm.bic()], patience=200, loss=losses.softmax())
    chances = jelm.predict(jelm.fit(KEY, jelm.Data(X, ONE_HOT), method)[0], X)
    assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert np.mean(chances.argmax(axis=1) == ONE_HOT.argmax(axis=1)) > 0.55
    with pytest.raises(ValueError, match="one-hot"):
        jelm.fit(KEY, jelm.Data(X, 1 - ONE_HOT), method)


@pytest.mark.slow
def test_a_sweep_of_quantiles_is_one_vmap():
    def below(level):
        method = jelm.growing_elm(jelm.sigmoids(), [jelm.bic()], loss=losses.quantile(level))
        return jnp.mean(jelm.predict(jelm.fit(KEY, jelm.Data(X, COUNTS), method)[0], X) > COUNTS)

    levels = jnp.array([0.1, 0.5, 0.8])
    assert_allclose(jax.jit(jax.vmap(below))(levels), levels, atol=0.05)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_loss_of_ones_own_sees_the_targets_units(unit):
    loss = losses.Loss(lambda f, y, offset: (f - y - offset) ** 2, settings=3 * unit)
    readout, y = Newton(loss, np.array(1.0)), unit * (Y + 7)
    problem, units, _ = prepare(checked(jelm.Data(X, y)), RULE_ELM(loss=loss))
    start = units.targets.restore(
        jax.jit(readout.start, static_argnums=1)(problem, 8).fit.outputs.T
    )
    assert_allclose(start, y.mean() + 3 * unit, rtol=1e-4)
