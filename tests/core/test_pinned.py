"""A key keeps giving the same neurons. The pinned values are those of the first release."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core import draws
from tests.core.problems import padded, problem_of, solved
from tests.samples import PUBLISHED, table

KEY = jax.random.key(2013)
DATA = jelm.Data(*table())
DRAWS = json.loads(Path(__file__).with_name("pinned_draws.json").read_text())
FITS = json.loads(Path(__file__).with_name("pinned_fits.json").read_text())


def test_a_key_draws_the_pinned_neurons(both_widths):
    problem, family, weight = problem_of(*DATA), jelm.sigmoids(), np.arange(150.0) % 3

    @jax.jit
    def parts():
        mixed = jelm.fit(KEY, DATA, jelm.op_elm(num_neurons=4))[0].network.neurons
        return {
            "unit": draws.unit(KEY, (4,), problem.x.dtype),
            "rows": draws.rows(KEY, (6,), weight),
            "subsample": draws.subsample(KEY, 6, weight)[0],
            "sigmoids": family.draw(KEY, 2, problem, family.settings),
            **vars(mixed),
        }

    grown, _ = jelm.fit(KEY, DATA, PUBLISHED["dt_elm"]())
    drawn = parts() | {"accepted": np.asarray(grown.network.neurons)[:4]}
    assert drawn.keys() == DRAWS.keys()
    for name in ("unit", "rows", "subsample"):
        assert_array_equal(drawn[name], DRAWS[name])
    for name, values in drawn.items():
        assert_allclose(values, DRAWS[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_key_gives_the_pinned_ensemble(x64, name):
    model, info = jelm.fit_ensemble(KEY, DATA, PUBLISHED[name](), 3)
    assert info.num_neurons.tolist() == FITS[name]["num_neurons"]
    assert info.num_tried.tolist() == FITS[name]["num_tried"]
    predictions = np.asarray(jelm.predict(model, DATA.x))
    assert_allclose(predictions[:3], FITS[name]["predictions"], atol=1e-6)


@pytest.mark.parametrize("name", ["dt_elm", "elm", "op_elm"])
def test_padding_changes_nothing(x64, name):
    problem, method = problem_of(*DATA), PUBLISHED[name]()
    _, info, held_out = solved(KEY, padded(problem, 256, 8), method, members=3)
    assert info.num_neurons.tolist() == FITS[name]["num_neurons"]
    assert info.num_tried.tolist() == FITS[name]["num_tried"]
    expected = solved(KEY, problem, method, members=3)[2]
    assert_allclose(np.asarray(held_out)[:, :150], expected, atol=1e-5)


def test_the_other_mode_of_threefry_changes_nothing(x64):
    with jax.threefry_partitionable(False):
        _, info = jelm.fit_ensemble(KEY, DATA, PUBLISHED["dt_elm"](), 3)
    assert info.num_tried.tolist() == FITS["dt_elm"]["num_tried"]
