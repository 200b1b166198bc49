"""The peak of a PSNR: the range of values, which for a target leaves out isolated extremes.

A few pixels of metal or a dead detector element can be ten times as far out as everything else.
If they set the peak, the whole series would be coded with ten times the error.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Range
from tsvq_codec.vectors.background import Mask, Pixels

# Extremes are counted by tiles, so that a small spot counts for little whatever its values are.
_TILE_SIDE, _SMALL_TILE_SIDE = 16, 8
_LARGEST_SMALL_IMAGE = 256 * 256  # pixels
# An extreme counts if so many other tiles come within a share of the range of it.
_FEWEST_SUPPORTERS = 4
_TILES_A_SUPPORTER = 2000
_NEARNESS = 0.09
_MOST_SKIPPED = 4  # tiles at either end, as a multiple of the supporters
_KEPT_TILES = 1024  # at either end of a group, which bounds the memory for a long series

Values = NDArray[np.int32]


class Extremes(NamedTuple):
    """The most extreme values of a group's tiles, outside the background."""

    lowest: Values
    highest: Values
    tiles: int

    @classmethod
    def of(cls, pixels: Pixels, background: Mask | None) -> "Extremes":
        limits, lows, highs = np.iinfo(pixels.dtype), [], []
        for index, image in enumerate(pixels):
            for_low = for_high = image
            if background is not None:
                for_low = np.where(background[index], limits.max, image)
                for_high = np.where(background[index], limits.min, image)
            low, high = _by_tile(np.minimum, for_low), _by_tile(np.maximum, for_high)
            shown = low <= high
            lows.append(low[shown])
            highs.append(high[shown])
        lowest, highest = np.sort(np.concatenate(lows)), np.sort(np.concatenate(highs))
        return cls(lowest[:_KEPT_TILES].copy(), highest[-_KEPT_TILES:].copy(), len(lowest))


def span_of(ranges: Iterable[Range | None]) -> int:
    """The true peak of a series, from the ranges of its parts."""
    ends = [end for each in ranges for end in each or ()]
    return max(ends, default=0) - min(ends, default=0)


def robust_peak(groups: Sequence[Extremes]) -> int:
    """The range of a series, without the extremes that only a few tiles come near.

    It is never more than the true range, so a PSNR that is met against it is met against that too.
    """
    lowest = np.sort(np.concatenate([group.lowest for group in groups]))
    highest = np.sort(np.concatenate([group.highest for group in groups]))[::-1]
    if len(lowest) == 0:
        return 0
    tiles = sum(group.tiles for group in groups)
    supporters = max(_FEWEST_SUPPORTERS, tiles // _TILES_A_SUPPORTER)
    supporters = min(supporters, (len(lowest) - 1) // (_MOST_SKIPPED + 1))
    skipped = _MOST_SKIPPED * supporters
    near = _NEARNESS * (highest[skipped] - lowest[skipped])

    def first_supported(ends: Values) -> int:
        distances = np.abs(ends[: skipped + 1] - ends[supporters : supporters + skipped + 1])
        return int(ends[np.flatnonzero(distances <= near).min(initial=skipped)])

    peak = first_supported(highest) - first_supported(lowest)
    # A picture that has nothing but a few spots keeps its true range.
    return peak if peak > 0 else int(highest[0] - lowest[0])


def _by_tile(extreme: np.ufunc, image: Pixels) -> Values:
    """The extreme of each tile of channels x rows x columns."""
    _, rows, columns = image.shape
    side = _TILE_SIDE if rows * columns > _LARGEST_SMALL_IMAGE else _SMALL_TILE_SIDE
    strips = image[:, ::side].copy()
    for row in range(1, min(side, rows)):
        part = image[:, row::side]
        reached = strips[:, : part.shape[1]]
        extreme(reached, part, out=reached)
    tiles = extreme.reduceat(extreme.reduce(strips), range(0, columns, side), axis=1)
    return np.asarray(tiles.ravel(), np.int32)
