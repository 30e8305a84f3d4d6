"""A fitted model holds no training row. OP-ELM's Gaussians are rows by their definition."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jelm
from tests.samples import METHODS, ROWS, table

KEY = jax.random.key(0)


def vectors_in(tree, length):
    """Every slice of the arrays that is as long as a row."""
    for leaf in map(np.asarray, jax.tree.leaves(tree)):
        for axis in np.flatnonzero(np.array(leaf.shape) == length):
            yield from np.moveaxis(leaf, axis, -1).reshape(-1, length)


@pytest.mark.parametrize("name", ["elm", "dt_elm", "loo_ielm", "rule_elm", "pool_elm"])
@pytest.mark.parametrize("rows", [6, ROWS])
def test_no_array_holds_a_row(name, rows):
    x, y = table()
    model, _ = jelm.fit(KEY, jelm.Data(x, y, np.arange(ROWS) < rows), METHODS[name]())
    forms, stored = [x[:rows], model.units.inputs.standardise(x[:rows])], model
    if name == "pool_elm":  # the warp's knots are each column's percentiles
        forms.append(model.network.warp(forms[1]))
        stored = model.units, model.network.layers
    assert cdist(list(vectors_in(stored, x.shape[1])), np.concatenate(forms)).min() > 1e-4


@pytest.mark.slow
def test_a_pool_on_a_wide_table_does_not_hold_the_span_of_the_rows():
    x, y = table(rows=12, inputs=40)
    model, _ = jelm.fit(KEY, jelm.Data(x, y), jelm.pool_elm())
    stored = np.array(list(vectors_in(model.network.layers[0], 40)))
    assert len(stored) == 8  # the slopes of each fold
    rows = np.asarray(model.units.inputs.standardise(x))
    assert cdist(stored, rows, "cosine").min() > 0.01
