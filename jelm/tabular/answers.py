"""What a fitted model says of new rows: predictions or probabilities, and intervals."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from jelm.runtime import devices, host
from jelm.tabular.cells import Floats, Ints, Rows, take
from jelm.tabular.encoder import Staged, chunks
from jelm.tabular.fitted import Fitted
from jelm.tabular.intervals import Estimate
from jelm.tabular.unknowns import find_unknown, warn_of_outside, warn_of_unknown


def answers(fitted: Fitted, rows: Rows, n_jobs: int | None) -> list[Floats]:
    """The predictions as one table, or a table of probabilities for each target."""
    widths = [len(target.classes) for target in fitted.labels] or [len(fitted.scale.centre)]
    table = _in_chunks(fitted, rows, lambda staged: staged_answers(fitted, staged), n_jobs)
    return np.hsplit(table, np.cumsum(widths)[:-1])


def staged_answers(fitted: Fitted, staged: Staged) -> Floats:
    """The same side by side. Unknown values count as the average row's."""
    table = _plain_answers(fitted, staged)
    if fitted.stand_ins is not None and fitted.stand_ins.averaged:
        rows, tried, weights = fitted.stand_ins.tried(staged)
        pairs = zip(tried, weights, strict=False)
        table[rows] = sum(w[:, None] * _plain_answers(fitted, each) for each, w in pairs)
    return table


def interval(fitted: Fitted, rows: Rows, coverage: float, n_jobs: int | None) -> list[Floats]:
    """The lower and the upper bounds, each shaped (rows, targets)."""
    scale, intervals, deviations = fitted.scale, fitted.intervals, ndtri((1 + coverage) / 2)
    if not intervals:
        raise ValueError(
            "this simplified model has no intervals, since its errors were never measured: "
            "give simplify the targets too, as y"
        )
    factors = scale.spread * np.array([each.quantile(coverage) for each in intervals])

    def bounds(staged: Staged) -> Floats:
        raw, x = staged.numbers, fitted.encoder.encode(staged)
        mean, disagreement = fitted.estimate(fitted.inputs(staged))
        whole = scale.bounded(mean) + fitted.linear_outputs(raw) / scale.spread
        estimates = zip(intervals, whole.T, disagreement.T, strict=True)
        half = factors * np.column_stack([i.expected_size(x, Estimate(*e)) for i, *e in estimates])
        centre = fitted.completed(scale.restore(mean), raw)
        if fitted.stand_ins is not None:
            unsure, tried, weights = fitted.stand_ins.tried(staged)
            if len(unsure):
                others, weights = np.array(list(map(fitted.outputs, tried))), weights[:, :, None]
                if fitted.stand_ins.averaged:
                    centre[unsure] = np.sum(weights * others, axis=0)
                doubt = np.sum(weights * ((others - centre[unsure]) / scale.spread) ** 2, axis=0)
                half[unsure] = np.hypot(half[unsure], deviations * scale.spread * np.sqrt(doubt))
        for output, part in enumerate(fitted.linear):
            half[:, output] = np.hypot(half[:, output], deviations * part.doubt(raw))
        # Nothing is known of errors far from the training rows, so the interval opens there.
        span = np.where(np.isfinite(scale.high), scale.high - scale.low, 6 * scale.spread)
        half += fitted.encoder.numbers.excess(raw)[:, None] * span * coverage
        return np.hstack([np.maximum(centre - half, scale.floor), centre + half])

    return np.hsplit(_in_chunks(fitted, rows, bounds, n_jobs), 2)


def _plain_answers(fitted: Fitted, staged: Staged) -> Floats:
    outputs = fitted.outputs(staged)
    if not fitted.labels:
        return outputs
    pairs = zip(fitted.chances(outputs), fitted.labels, strict=True)
    # A stream may begin with a single class.
    return np.hstack([p if len(each.classes) > 1 else np.ones((len(p), 1)) for p, each in pairs])


def _in_chunks(
    fitted: Fitted, rows: Rows, work: Callable[[Staged], Floats], n_jobs: int | None
) -> Floats:
    """Join `work` on a few rows at a time, which bounds the memory, and warn of unusual rows."""
    encoder = fitted.encoder

    def run(some: slice) -> tuple[Floats, Ints, Ints]:
        staged = encoder.stage(take(rows, some))
        unknown = np.asarray(find_unknown(encoder, staged).sum(axis=0))
        return work(staged), unknown, encoder.numbers.count_outside(staged.numbers)

    def fill(some: slice) -> list[Ints]:
        table[some], *counts = run(some)
        return counts

    width = fitted.num_inputs + len(fitted.scale.centre) * (1 + len(fitted.info.status) // 4)
    first, *rest = chunks(len(rows), width)
    start, *counts = run(first)  # alone, since it may have to compile
    table = np.pad(start, [(0, len(rows) - len(start)), (0, 0)]) if rest else start
    others = host.in_threads(fill, rest, devices.workers_for(n_jobs))
    unknown, outside = (np.sum(each, axis=0) for each in zip(counts, *others, strict=True))
    warn_of_unknown(encoder, unknown, len(rows))
    linked = fitted.linear[0].slots.tolist() if fitted.linear else []
    warn_of_outside(encoder, outside, len(rows), linked, not fitted.labels)
    return table
