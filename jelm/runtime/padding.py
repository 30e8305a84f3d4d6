"""Pad tables to a few shapes, since every new shape compiles again.

Padded rows have weight 0 and padded columns are zero, so neither changes which neurons a key gives.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jelm.core.indexing import round_up


def padded_length(rows: int) -> int:
    """Round up by under 128 rows, or else by at most a quarter, falling to 3% on large tables."""
    if rows <= 8192:
        return round_up(rows, 128 if rows <= 1024 else 256 if rows <= 2048 else 512)
    return round_up(rows, 2 ** (rows.bit_length() - (4 if rows < 2**16 else 6)))


def padded_width(inputs: int) -> int:
    """Round up by under 8 inputs, or else by at most a quarter."""
    return round_up(inputs, max(8, 2 ** (inputs.bit_length() - 3)))


def padded(array: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """`array` in the leading corner of zeros."""
    result = aligned_zeros(shape, dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """On a CPU, JAX takes such an array without copying it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)
