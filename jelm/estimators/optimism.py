"""Leave-one-out errors are too small once the same rows have chosen the neurons.

A probe is one more member, fitted without a fold of the rows. Its errors on that fold are honest,
and show by what factor to inflate the leave-one-out errors of the model itself.
"""

import numpy as np

from jelm.estimators.arrays import Floats, Ints

MOST_PROBES = 4

_FEWEST_ROWS = 10
_MANY_ROWS = 50_000  # a few hundred neurons cannot flatter themselves on this many


def probe_folds(rows: int, sampled: int) -> list[Ints]:
    """For each probe, the places in a shuffled sample of the rows that it leaves out."""
    if not _FEWEST_ROWS <= rows < _MANY_ROWS:
        return []
    probes, size = (
        (MOST_PROBES, rows // 5) if rows < 1000 else (2, min(rows // 8, 512, sampled // 2))
    )
    return list(np.arange(probes * size).reshape(probes, size))


def inflation(probe: Floats, held_out: Floats, weight: Floats, members: int) -> float:
    """Compare the (rows, outputs) residuals of the probes with the model's own on the same rows.

    A probe errs like a single member, so for one member the answer is the ratio of the norms. An
    ensemble averages a member's own noise away. That noise is uncorrelated with the ensemble's
    residuals, so there the answer is the slope of one residual on the other.
    """
    size = np.sum(probe**2 + held_out**2, axis=1)
    cap = np.quantile(size, 0.9)
    if cap == 0:
        return 1.0
    weight = (weight * cap / np.maximum(size, cap))[:, None]  # so that no few rows decide
    own = np.sum(weight * held_out**2)
    if own == 0:
        return 1.0
    slope = np.sum(weight * probe * held_out) / own
    ratio = np.sqrt(np.sum(weight * probe**2) / own)
    return float(max(slope + (ratio - slope) / members, 1))
