"""Finds the rows and columns that an enlargement repeated, and the value where a range wraps."""

import numpy as np

from tsvq_codec.codecs.synthetic.encode.patterns import LEAST_DOUBLED_SHARE, Patterns
from tsvq_codec.codecs.synthetic.reduction import Reduction
from tsvq_codec.vectors.background import Mask, Pixels

_LEAST_GAP_SHARE = 1 / 16  # of the range, unused between the positive and the wrapped values


def find_reduction(pixels: Pixels, patterns: Patterns) -> Reduction | None:
    rows, columns = (
        _repeats(pixels, axis) if patterns.enlarged else np.zeros(pixels.shape[axis], bool)
        for axis in (2, 3)
    )
    unwrapping = _unwrapping(pixels) if patterns.jumps else None
    if not (unwrapping or rows.any() or columns.any()):
        return None
    limits = np.iinfo(pixels.dtype)
    low, bits, rotation = unwrapping or (limits.min, limits.bits, 0)
    return Reduction(low, bits, rotation, rows, columns)


def _repeats(pixels: Pixels, axis: int) -> Mask:
    """The rows or columns that equal the one before; none, if they are only blank margins."""
    lines = np.moveaxis(pixels, axis, 0)
    repeated = np.append(False, (lines[1:] == lines[:-1]).all(axis=(1, 2, 3)))
    runs = np.count_nonzero(repeated[1:] & ~repeated[:-1])
    return repeated if runs >= LEAST_DOUBLED_SHARE * len(repeated) else np.zeros_like(repeated)


def _unwrapping(pixels: Pixels) -> tuple[int, int, int] | None:
    """The `low`, `bits` and `rotation` that move the values above the widest gap to the bottom."""
    present = np.zeros(1 << 8 * pixels.itemsize, bool)
    present[pixels] = True
    values = np.sort(np.flatnonzero(present).astype(pixels.dtype)).astype(int)
    low, gaps = int(values[0]), np.diff(values)
    bits = int(values[-1] - low).bit_length()
    if gaps.max(initial=0) <= max(_LEAST_GAP_SHARE * (1 << bits), 1):
        return None
    return low, bits, int(values[gaps.argmax() + 1]) - low
