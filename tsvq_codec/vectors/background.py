"""Finds the pixels that are no part of the picture. Peak and error leave them out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Padding = tuple[int, int] | None  # the lowest and the highest padding value

# An undeclared background lies more than this below all else, over more than this share.
_GAP = 100
_SHARE = 0.05


def find_background(pixels: Pixels, padding: Padding) -> Mask | None:
    """Declared padding, and in each grey slice a common constant far below all other values.

    `pixels` is slices x channels x rows x columns. None stands for an empty mask.
    """
    mask = np.zeros(pixels.shape, bool)
    if padding:
        mask |= (pixels >= padding[0]) & (pixels <= padding[1])
    if pixels.shape[1] == 1:
        for plane, hidden in zip(pixels, mask, strict=True):
            levels, counts = np.unique(plane[~hidden], return_counts=True)
            if (
                len(levels) > 1
                and int(levels[1]) - int(levels[0]) > _GAP
                and counts[0] > _SHARE * plane.size
            ):
                hidden |= plane == levels[0]
    return mask if mask.any() else None
