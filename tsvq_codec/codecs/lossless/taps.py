"""Which neighbours predict a pixel. All of this is part of the file format.

A tap is (source, rows down, columns right). Source 0 is the pixel's own plane, and 1 and 2 are its
reference planes. Pixels are coded along diagonals of equal 2 * row + column.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

Taps = NDArray[np.int32]

WEIGHT_UNIT = 1024  # a stored weight of 1.0

_OFFSETS = sorted(product(range(-6, 7), repeat=2), key=lambda at: at[0] ** 2 + at[1] ** 2)
_EARLIER_OFFSETS = [(dy, dx) for dy, dx in _OFFSETS if 2 * dy + dx < 0]


def nearest(*counts: int) -> Taps:
    """So many taps from each source, the nearest first."""
    taps = []
    for source, count in enumerate(counts):
        offsets = _OFFSETS if source else _EARLIER_OFFSETS
        taps += [(source, dy, dx) for dy, dx in offsets[:count]]
    return np.array(taps, np.int32)


# The adaptive filter weighs residuals. Its taps form rings of four, the last in the first
# reference; a ring has one learning rate, and its total size helps to choose the frequency table.
ADAPTIVE_TAPS = nearest(20, 4)
RING_COUNTS = 5, 6  # without and with references
RING_RATES = np.array([14, 9, 6, 4, 3, 3], np.float32) / 256

# The local fit weighs the Wiener predictor's errors.
LOCAL_TAPS = nearest(19), nearest(14, 5)  # without and with references

# The deep network is shown these residuals and pixels one by one.
DETAIL_RESIDUAL_TAPS = nearest(6, 13)
DETAIL_PIXEL_TAPS = nearest(10, 5)


def references(plane: int, channels: int) -> list[int]:
    """The plane before; then the same channel one slice back, or else the plane two back."""
    second = plane - channels if plane >= channels > 1 else plane - 2
    return [earlier for earlier in (plane - 1, second) if earlier >= 0]


def weight_set(plane: int, channels: int) -> int:
    """Planes share weights once their references lie alike."""
    return min(plane, 2) if channels == 1 else min(plane, channels + plane % channels)
