"""jelm's own Threefry gives the numbers of JAX's."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jelm.core import draws
from jelm.core.settings import reproducible
from tests.core.problems import padded, problem_of
from tests.samples import table


@pytest.mark.parametrize(
    "make_key", [jax.random.key, jax.random.PRNGKey, lambda seed: jax.random.key(seed, impl="rbg")]
)
def test_folded_keys_and_weights_are_those_of_jax(make_key):
    problem = problem_of(*table())

    @jax.jit
    def draw(key, number):
        ours, theirs = draws.fold_in(key, number), jax.random.fold_in(key, number)
        assert jax.typeof(ours) == jax.typeof(theirs)
        return (
            2 * draws.unit(theirs, (5, 4), problem.x.dtype) - 1,
            draws.for_inputs(ours, 5, problem),
            draws.for_inputs(ours, 5, padded(problem, 256, 8))[:, :4],
        )

    with reproducible():
        for seed, number in (0, 0), (2013, 7), (2**31 - 1, 2**32 - 1):
            expected, plain, with_padding = draw(make_key(seed), np.uint32(number))
            assert_array_equal(plain, expected)
            assert_array_equal(with_padding, expected)
