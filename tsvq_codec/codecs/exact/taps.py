"""Which neighbours predict a pixel. All of this is part of the file format.

A tap is (source, rows down, columns right). Source 0 is the pixel's own plane, and 1 and 2 are its
reference planes. Pixels are coded along diagonals of equal 2 * row + column.
"""

from itertools import product

import numpy as np

WEIGHT_UNIT = 1024  # a stored weight of 1.0


def _nearest(source: int, count: int) -> list[tuple[int, int, int]]:
    offsets = sorted(product(range(-4, 5), repeat=2), key=lambda at: at[0] ** 2 + at[1] ** 2)
    return [(source, dy, dx) for dy, dx in offsets if source or 2 * dy + dx < 0][:count]


# The Wiener predictor weighs pixels, and may use as many taps as WIENER_COUNTS[references].
WIENER_TAPS = np.array(_nearest(0, 31) + _nearest(1, 13) + _nearest(2, 5), np.int32)
WIENER_COUNTS = (31, 44, 49)

# The adaptive predictor weighs residuals. Its taps form rings, the last two in the first reference;
# a ring has one learning rate, and its total magnitude helps to choose the frequency table.
ADAPTIVE_TAPS = np.array(_nearest(0, 19) + _nearest(1, 5), np.int32)
RING_ENDS = np.array([2, 4, 9, 19, 20, 24], np.int32)
RING_RATES = np.array([14, 10, 6, 4, 6, 4], np.float32) / 256


def references(plane: int, channels: int) -> list[int]:
    """The plane before; then the same channel one slice back, or else the plane two back."""
    second = plane - channels if plane >= channels > 1 else plane - 2
    return [earlier for earlier in (plane - 1, second) if earlier >= 0]


def weight_set(plane: int, channels: int) -> int:
    """Planes share weights once their references lie alike."""
    return min(plane, 2) if channels == 1 else min(plane, channels + plane % channels)
