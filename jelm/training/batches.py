"""`partial_fit`: a plain ELM batch by batch, and classes that earlier batches did not have."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from jelm.spelling import warn
from jelm.tabular.cells import Cells, Floats, Outcomes, Text
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.targets import Labels, OutputScale, within_limit
from jelm.tabular.uncertainty import Softmax
from jelm.training.encoding import EncodedTable, Spec, build_problem, require_room
from jelm.training.examples import Examples, joined, seed_of
from jelm.training.odd_rows import tame_targets
from jelm.training.sums import BITS, Stream, layer_of, memory_rows, neuron_scale, next_batch
from jelm.training.table import fit_table

_SMALL_START = 100  # rows. A stream that begins with fewer keeps them, and encodes them again,
_ENOUGH_TO_ENCODE = 500  # until it has this many
_TOO_FEW_TO_ENCODE = 30


def fit_batch(
    spec: Spec, stream: Stream | None, examples: Examples, given: tuple[Labels, ...] | None = None
) -> Stream:
    """Begin a stream, or continue it. `given` holds the classes, if the caller has listed them."""
    if stream is None:
        found = map(Labels.found_in, examples.targets if spec.classify else ())
        return _begin(spec, examples, given or within_limit(found), _SMALL_START)
    fitted, sample, first_rows = stream
    if (before := fitted.sums) is None:
        raise ValueError("this model holds no sums to add a batch to")
    if fitted.linear:
        raise ValueError("time and direct_links need all the rows at once: call fit instead")
    if (len(before.sums.h), before.scale) != (spec.method.num_neurons, neuron_scale(spec)):  # type: ignore[attr-defined]
        raise ValueError("num_neurons and scale cannot change between batches: call fit again")
    if len(examples.targets) != (expected := len(fitted.labels or fitted.intervals)):
        raise ValueError(f"y has {len(examples.targets)} targets, but it had {expected} before")
    labels = given or within_limit(map(Labels.extended, fitted.labels, examples.targets))
    if first_rows is not None:
        fitted.encoder.stage(examples.rows)  # refuses a word among numbers, as it will later
        return _begin(spec, joined(first_rows, examples), labels, _ENOUGH_TO_ENCODE)

    examples = examples.with_class_weight(spec.class_weight, labels)
    weight, exponent, encoder = examples.weight, examples.weight_exponent, fitted.encoder
    rounding = np.log2(before.sums.weight) + before.weight_exponent - BITS
    if len(weight) == 0 or np.log2(weight.sum()) + exponent < rounding:
        return stream
    fitted, sample, _ = _with_classes(stream, labels)
    require_room(spec, len(weight), fitted.num_inputs, len(fitted.scale.centre))
    outputs, staged = examples.outputs(labels), encoder.stage(examples.rows)
    if not labels:
        tame_targets(outputs, Cells(staged.numbers, [Text(p, []) for p in staged.places]))
    scale = fitted.scale.widened(outputs)
    _warn_if_drifted(encoder, staged)
    outcomes = Outcomes(scale.standardise(outputs), weight)
    problem = build_problem(encoder, staged, fitted.num_inputs, outcomes)
    if before.calibration_rows < min(_TOO_FEW_TO_ENCODE, memory_rows(spec, problem)):
        warn(
            f"this model's encoding was fixed by fewer than {_TOO_FEW_TO_ENCODE} rows, so "
            "later rows may be clipped or badly scaled. Begin with more rows, or begin with "
            "partial_fit and do not save and load the model so early."
        )
    table = EncodedTable(problem, weight.mean(), exponent)
    stream = Stream(replace(fitted, scale=scale), sample)
    return next_batch(spec, stream, table, seed_of(spec.random_state), layer_of(fitted))


def _begin(spec: Spec, examples: Examples, labels: tuple[Labels, ...], keep_below: int) -> Stream:
    """Fit a stream's first rows, and keep them if they are too few to fix the encoding."""
    stream = fit_table(spec, examples, labels)
    if len(examples.y) >= keep_below:
        return stream
    copy = examples._replace(rows=examples.rows.copy(), y=examples.y.copy())
    return stream._replace(first_rows=copy)  # since the caller may fill its arrays again


def _warn_if_drifted(encoder: Encoder, staged: Staged) -> None:
    """Further training rows that the first rows' encoding would flatten must not go unsaid."""
    numbers, schema = encoder.numbers, encoder.schema
    clipped = np.sum((staged.numbers < numbers.low) | (staged.numbers > numbers.high), axis=0)
    pairs = zip(encoder.texts, staged.places, strict=True)
    # Among many levels, new ones are the rule.
    lost = [*clipped, *(0 if text.means.size else np.sum(places < 0) for text, places in pairs)]
    if max(lost) > max(len(staged.numbers) / 5, 5):
        name = schema.names[(schema.numeric + schema.textual)[lost.index(max(lost))]]
        warn(
            f"{max(lost):,} of this batch's {len(staged.numbers):,} values in column {name!r} "
            "lie outside what the first batch held, so they are clipped or ignored. The first "
            "batch fixes the encoding: shuffle the rows."
        )


def _with_classes(stream: Stream, labels: tuple[Labels, ...]) -> Stream:
    """The model and its calibration rows, for more classes. The readout must be solved again."""
    (fitted, sample, _), pairs = stream, list(zip(stream.fitted.labels, labels, strict=True))
    if fitted.sums is None or all(len(old.classes) == len(new.classes) for old, new in pairs):
        return Stream(replace(fitted, labels=labels), sample)
    matrix, offset = _from_old_outputs(pairs)
    softmaxes = tuple(map(_widened, fitted.softmaxes, fitted.labels, labels))
    # The centre moves with the offset, so the matrix alone maps standardised outputs.
    before, scale = fitted.sums.sums, fitted.scale
    y, hy, yy = (np.asarray(part) @ matrix for part in (before.y, before.hy, before.yy))
    sums = replace(fitted.sums, sums=before._replace(y=y, hy=hy, yy=np.abs(yy)))
    centre, *bounds = np.array([scale.centre, scale.low, scale.high]) @ matrix + offset
    low, high = np.maximum(np.sort(bounds, axis=0), 0)
    spread = np.where(matrix.any(axis=0), scale.spread @ np.abs(matrix), 1)
    scale = OutputScale(centre, spread, low, high, floor=0 * low)
    fitted = replace(fitted, labels=labels, softmaxes=softmaxes, sums=sums, scale=scale)
    return Stream(fitted, None if sample is None else sample._replace(y=sample.y @ matrix))


def _from_old_outputs(pairs: list[tuple[Labels, Labels]]) -> tuple[Floats, Floats]:
    """In earlier rows, the outputs for more classes are `old @ matrix + offset`.

    Each is 0 there, or an old output, or 1 less an old output. So the new sums are exact.
    """
    matrices, offsets = [], []
    for old, new in pairs:
        outputs = new.outputs(new.codes(old.classes))  # a row for each old class
        # The first of two classes had no output of its own.
        offsets.append(outputs[0] * (len(old.classes) == 2))
        matrices.append(outputs[-old.width :] - offsets[-1])
    return block_diag(*matrices), np.concatenate(offsets)


def _widened(softmax: Softmax, old: Labels, new: Labels) -> Softmax:
    """Until there are rows to calibrate on: as sharp as before, and favouring no class."""
    if (classes := len(new.classes)) == len(old.classes):
        return softmax
    sharpness, mixing = softmax.sharpness, softmax.mixing
    if mixing.size:  # a part of it acts as sharpness does
        sharpness += float(np.trace(mixing) - mixing.sum() / len(mixing)) / (len(mixing) - 1)
    return Softmax(max(sharpness, 1.0), np.zeros(classes), np.zeros((0, 0)), softmax.logarithmic)
