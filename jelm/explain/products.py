"""Every product of some of a rule's factors. Rules extend each other, so many are shared."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jelm.core.rules.neurons import Rules
from jelm.estimators.arrays import Floats, Ints

_BLOCK_CELLS = 2**19
_LEAST_ROWS = 64


class Products:
    """`places[r, s]` numbers the product of those factors of rule r whose bits are set in s."""

    def __init__(self, rules: Rules) -> None:
        inputs, thresholds, slopes = map(np.asarray, rules)
        used = slopes != 0
        shapes = pd.factorize(thresholds[used] + 1j * slopes[used])[0]
        keys = shapes * (int(inputs.max(initial=0)) + 1) + inputs[used]
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        self._factors: Any = [part[used][first] for part in (inputs, thresholds, slopes)]
        factors = np.zeros(used.shape, np.intp)
        factors[used] = 1 + numbers  # product 0 is the empty one

        self.count, self.places = 1 + len(first), np.zeros((len(used), 1), np.intp)
        self._pairs: list[tuple[Ints, Ints]] = []
        for factor in factors.T[:, :, None]:
            longer, new = self.places + factor, (self.places > 0) & (factor > 0)
            pairs, numbers = np.unique(
                (self.places * self.count + factor)[new], return_inverse=True
            )
            longer[new] = self.count + numbers
            self._pairs.append(np.divmod(pairs, self.count))
            self.count, self.places = self.count + len(pairs), np.hstack([self.places, longer])

    def in_blocks(self, x: Floats) -> Iterator[tuple[slice, Floats]]:
        """The products, shaped (products, rows), for a few encoded rows at a time."""
        step = max(_BLOCK_CELLS // self.count, _LEAST_ROWS)
        for start in range(0, len(x), step):
            yield slice(start, start + step), self._at(x[start : start + step])

    def _at(self, x: Floats) -> Floats:
        inputs, thresholds, slopes = self._factors
        values, end = np.empty((self.count, len(x)), slopes.dtype), 1 + len(inputs)
        values[0], factors = 1, values[1:end]
        np.subtract(x.T.astype(slopes.dtype, "C")[inputs], thresholds[:, None], out=factors)
        factors *= slopes[:, None] / 2
        np.tanh(factors, out=factors)
        factors += 1
        factors /= 2
        for shorter, factor in self._pairs:
            np.multiply(values[shorter], values[factor], out=values[end : end + len(factor)])
            end += len(factor)
        return values
