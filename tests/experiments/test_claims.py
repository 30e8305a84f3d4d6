import jax
import numpy as np
import pytest

import jelm
from experiments import datasets
from experiments.claims import (
    against_op_elm,
    criteria,
    ensemble_size,
    fits,
    sensitivity,
    sparsity,
    stability,
    surplus,
    weighting,
)
from experiments.claims.claim import Results


def results(**by_set):
    return Results({name: [record] for name, record in by_set.items()})


def outcomes(finding):
    return [list(holds) for holds in finding.checks.values()]


def test_the_variants_start_from_dt_elm_itself():
    ours, theirs = fits.dt_elm_with(criteria.RULES["both"]), jelm.dt_elm()
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    assert jax.tree.leaves(ours) == jax.tree.leaves(theirs)


def test_ensembles_of_each_size_are_disjoint_groups_of_the_pool(monkeypatch):
    split = datasets.split("cancer", 0)
    y = (split.y_test == "malignant").astype(float)
    pool = y + np.random.default_rng(0).normal(size=(200, len(y)))
    monkeypatch.setattr(ensemble_size, "fit_members", lambda *_: (pool, None))
    record = ensemble_size.measure(split, 0)
    fifties = [np.mean((pool[i : i + 50].mean(axis=0) - y) ** 2) for i in range(0, 200, 50)]
    fifty = ensemble_size.SIZES.index(50)
    assert record["loss"][fifty] == pytest.approx(np.mean(fifties), rel=1e-4)
    assert record["variance"][fifty] == pytest.approx(np.var(fifties, ddof=1), rel=1e-3)


@pytest.mark.slow
def test_equal_weights_on_the_nnls_model_are_the_plain_average_of_its_members(monkeypatch):
    method = jelm.elm(num_neurons=4, ridge=1.0)  # quick to compile
    monkeypatch.setattr(jelm, "dt_elm", lambda: method)
    split = datasets.split("cancer", 0)
    equal, nnls = weighting.measure(split, 0)["loss"]
    plain = fits.ensemble_scores(0, weighting.MEMBERS, split, method)
    assert equal == pytest.approx(plain["loss"], rel=1e-4)
    assert nnls < 0.9 * equal  # members this weak differ a great deal


# In each case below the claim is true of the first set and false of the second.


def test_verdicts_on_size_and_stability_follow_the_measurements():
    pool = results(
        servo={"loss": [2, 2, 2, 2, 2, 1, 1, 0.99], "variance": [9, 1, 1, 1, 1, 1, 1]},
        boston={"loss": [2, 2, 2, 2, 2, 1, 1, 0.97], "variance": [3, 1, 1, 1, 1, 1, 1]},
    )
    assert outcomes(ensemble_size.judge(pool)) == [[True, False]]
    assert outcomes(stability.judge(pool)) == [[True, False]]


def test_verdict_on_weighting_follows_the_measurements():
    found = results(servo={"loss": [1, 1.2], "kept": 5}, boston={"loss": [1, 0.9], "kept": 5})
    assert outcomes(weighting.judge(found)) == [[True, False]]


def test_verdict_on_criteria_follows_the_measurements():
    found = results(
        servo={"loss": [1, 2, 2], "neurons": [5, 9, 9]},
        boston={"loss": [1, 2, 0.9], "neurons": [5, 4, 9]},
    )
    assert outcomes(criteria.judge(found)) == [[True, False], [True, False]]


def test_verdict_on_sensitivity_tells_scale_from_patience():
    gains_from_scale = [0.5 if scale == 4 else 1 for scale, _ in sensitivity.GRID]
    found = results(servo={"loss": [1] * len(sensitivity.GRID)}, boston={"loss": gains_from_scale})
    assert outcomes(sensitivity.judge(found)) == [[True, False], [True, True]]


def test_verdict_on_sparsity_follows_the_measurements():
    dt_elm = results(servo={"neurons": 10}, boston={"neurons": 40})
    op_elm = results(servo={"neurons": 21}, boston={"neurons": 79})
    assert outcomes(sparsity.judge(dt_elm, op_elm)) == [[True, False], [True, False]]


def test_verdict_against_op_elm_counts_misclassified_rows_and_only_warm_time():
    def runs(servo, cancer):
        compiling = {"first": True, "cpu_seconds": 1000}
        by_set = {"servo": servo, "cancer": cancer}
        return Results({s: [r | compiling, r | {"first": False}] for s, r in by_set.items()})

    dt_elm = runs({"loss": 1, "cpu_seconds": 2}, {"loss": 1, "accuracy": 96, "cpu_seconds": 4})
    op_elm = runs({"loss": 2, "cpu_seconds": 1}, {"loss": 2, "accuracy": 97, "cpu_seconds": 1})
    assert outcomes(against_op_elm.judge(dt_elm, op_elm)) == [[True, False], [True, False]]


@pytest.mark.parametrize(("stocks", "explained"), [(43, True), (10, False)])
def test_a_reading_explains_the_surplus_only_if_the_controls_keep_their_size(stocks, explained):
    def record(usual, last):
        sizes = [usual] * (len(surplus.VARIANTS) - 1) + [last]
        return {"neurons": sizes, "loss": [1] * len(sizes)}

    finding = surplus.judge(results(ailerons=record(20, 3), stocks=record(43, stocks)))
    assert ("unexplained" not in finding.text) == explained
