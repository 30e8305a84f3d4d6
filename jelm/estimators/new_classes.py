"""Make room in a streaming classifier for classes that its earlier rows did not have.

Each new output is constant in those rows, or is an old output, or is 1 less an old output. So the
sums over the rows follow from the old sums, exactly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jelm.core.lstsq.moments import Moments
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.calibration.sample import Sample
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.fitted import Fitted

_CHANCE_ROWS = 5  # of a class, that an even sample may lack


class _Sources(NamedTuple):
    """In earlier rows, each new output is `offset + sign * old[output]`."""

    output: Ints
    sign: Floats
    offset: Floats

    def linear(self, old: Floats) -> Floats:
        """Without the offset. Since the centre moves with it, this maps standardised outputs."""
        return self.sign * old[..., self.output]


def with_classes(
    fitted: Fitted, sample: Sample | None, labels: tuple[Labels, ...]
) -> tuple[Fitted, Sample | None]:
    """The model and its calibration rows, for more classes. The readout must be solved again."""
    pairs = list(zip(fitted.labels, labels, strict=True))
    if fitted.tally is None or all(len(old.classes) == len(new.classes) for old, new in pairs):
        return replace(fitted, labels=labels), sample
    sources = _find_sources(pairs)
    softmaxes = tuple(
        softmax if len(old.classes) == len(new.classes) else _widened(softmax, len(new.classes))
        for softmax, (old, new) in zip(fitted.softmaxes, pairs, strict=True)
    )
    tally = replace(fitted.tally, sums=_new_sums(fitted.tally.sums, sources))
    scale = _new_scale(fitted.scale, sources)
    fitted = replace(fitted, labels=labels, softmaxes=softmaxes, tally=tally, scale=scale)
    return fitted, None if sample is None else sample._replace(y=sources.linear(sample.y))


def has_every_class(sample: Sample, sums: Moments, scale: OutputScale) -> bool:
    """Whether each class has at least half the share in `sample` that it has in all the rows.

    A loaded model's sample holds only the rows since then, which may all be of one class.
    """
    means = np.average(sample.y, axis=0, weights=sample.weight), np.asarray(sums.y / sums.weight)
    shares = np.array(means) * scale.spread + scale.centre
    in_sample, in_all = np.hstack([shares, 1 - shares])
    return bool(np.all(in_sample >= in_all / 2 - _CHANCE_ROWS / len(sample.y)))


def _find_sources(pairs: list[tuple[Labels, Labels]]) -> _Sources:
    found, start = [], 0
    for old, new in pairs:
        known = old.classes.tolist()
        places = {label: start + place for place, label in enumerate(known[-old.width :])}
        for label in new.classes.tolist()[-new.width :]:
            if label in places:
                found.append((places[label], 1, 0))
            else:  # the first of two classes had no output of its own
                found.append((start, -1, 1) if label == known[0] else (start, 0, 0))
        start += old.width
    return _Sources(*np.array(found).T)


def _new_sums(sums: Moments, sources: _Sources) -> Moments:
    y, hy, yy = (sources.linear(np.asarray(part)) for part in (sums.y, sums.hy, sums.yy))
    return sums._replace(y=y, hy=hy, yy=np.abs(yy))  # type: ignore[arg-type]


def _new_scale(scale: OutputScale, sources: _Sources) -> OutputScale:
    centre, *bounds = sources.offset + sources.linear(
        np.array([scale.centre, scale.low, scale.high])
    )
    low, high = np.maximum(np.sort(bounds, axis=0), 0)
    spread = np.where(sources.sign, scale.spread[sources.output], 1)
    return OutputScale(centre, spread, low, high, floor=0 * low)


def _widened(softmax: Softmax, classes: int) -> Softmax:
    """Until there are rows to calibrate on: as sharp as before, and favouring no class."""
    sharpness, mixing = softmax.sharpness, softmax.mixing
    if mixing.size:  # a part of it acts as sharpness does
        sharpness += float(np.trace(mixing) - mixing.sum() / len(mixing)) / (len(mixing) - 1)
    return Softmax(max(sharpness, 1.0), np.zeros(classes), np.zeros((0, 0)), softmax.logarithmic)
