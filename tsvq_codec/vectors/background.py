"""Finds the pixels that are no part of the picture, and constant areas that a mask codes best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.vectors import areas_kernel

Pixels = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Padding = tuple[int, int] | None  # the lowest and the highest padding value

# An undeclared background lies over _GAP below all other values, in over _SHARE of the pixels.
_GAP = 100
_SHARE = 0.05
_GAP_IN_LEVELS = 8  # times the next gap up, so that widely spaced grey levels are no background

_SHORTEST_RUN = 24
_AREA_PER_END = 16  # pixels for each end of a run; with fewer, the mask costs more than it saves


def find_background(pixels: Pixels, padding: Padding) -> Mask | None:
    """Declared padding, and in each 16-bit grey slice a common constant far below all else.

    Peak and error leave these pixels out. `pixels` is slices x channels x rows x columns. None
    stands for an empty mask.
    """
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    mask = None
    if padding:
        mask = (
            pixels == padding[0]
            if padding[0] == padding[1]
            else (pixels >= padding[0]) & (pixels <= padding[1])
        )
        mask = mask if mask.any() else None
    if pixels.shape[1] != 1 or pixels.itemsize != 2:
        return mask
    for index, plane in enumerate(pixels):
        marks = _with_far_constant(plane, None if mask is None else mask[index])
        if marks is not None:
            mask = np.zeros(pixels.shape, bool) if mask is None else mask
            mask[index] = marks
    return mask


def extent(pixels: Pixels, mask: Mask | None, marked: bool = False) -> tuple[int, int] | None:
    """The range of the pixels outside the mask (or inside it); None if there are none."""
    if mask is None:
        return int(pixels.min()), int(pixels.max())
    found: tuple[int, int] | None = areas_kernel.extent(
        pixels.reshape(-1), mask.reshape(-1).view(np.uint8), marked
    )
    return found


def _with_far_constant(plane: Pixels, marks: Mask | None) -> Mask | None:
    """The marks and the far constant's pixels; None if there is no such constant."""
    flat_marks = None if marks is None else marks.reshape(-1).view(np.uint8)
    lowest_values = areas_kernel.lowest_values(plane.reshape(-1), flat_marks, _GAP)
    if lowest_values is None:
        return None
    low, count, second, third = lowest_values
    if count <= _SHARE * plane.size or second - low <= _GAP_IN_LEVELS * (third - second):
        return None
    lowest: Mask = plane == low
    return lowest if marks is None else lowest | marks


def find_flat_area(image: Pixels, least_step: float) -> Mask | None:
    """A large, compact area of one value at the border of channels x rows x columns, if any.

    Across its outline the value must change by `least_step` or more, on average.
    """
    _, rows, columns = image.shape
    grid = image[:, :: max(1, rows // 32), :: max(1, columns // 32)]
    border = np.concatenate([grid[:, 0], grid[:, -1], grid[:, :, 0], grid[:, :, -1]], axis=1)
    colour, count = areas_kernel.commonest(border)
    if count < border.shape[1] / 8 or np.count_nonzero(grid[0] == colour[0]) < grid[0].size / 32:
        return None
    mask: Mask = image[0] == colour[0]
    for plane, value in zip(image[1:], colour[1:], strict=True):
        mask &= plane == value
    area, ends, steps = areas_kernel.keep_long_runs(image[0], mask.view(np.uint8), _SHORTEST_RUN)
    return mask if area > _AREA_PER_END * ends and steps >= least_step * ends else None
