"""Tables as a method sees them, for the tests that go beneath `Data`."""

import jax
import numpy as np

import jelm
from jelm.core.scaling import checked, prepare
from jelm.fitting import fit_members


def problem_of(x, y, weight=None, **changes):
    return jax.jit(prepare)(checked(jelm.Data(x, y, weight))).problem._replace(**changes)


def padded(problem, rows, inputs):
    """As the estimators pad: with rows of weight 0, and columns of zeros."""
    below, beside = (0, rows - len(problem.x)), (0, inputs - problem.x.shape[1])
    return problem._replace(
        x=np.pad(problem.x, [below, beside]),
        y=np.pad(problem.y, [below, (0, 0)]),
        weight=np.pad(problem.weight, below),
        num_inputs=np.int32(problem.x.shape[1]),
    )


def solved(key, problem, method, members=1):
    """The networks, the info and the leave-one-out predictions, all by member."""
    return fit_members(key, [problem] * members, method)


def first_member(tree):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], tree)
