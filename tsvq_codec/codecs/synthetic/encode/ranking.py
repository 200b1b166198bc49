"""Finds a group's different values, and sorts them so that their ranks are smooth where it is."""

from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.lossless.level_kernel import look_up
from tsvq_codec.codecs.synthetic.palette import MOST_VALUES
from tsvq_codec.codecs.synthetic.palette_kernel import number_values
from tsvq_codec.vectors.background import Pixels

_FEWEST_PIXELS_A_VALUE = 2  # with fewer, the table is most of the picture
_MOST_SHARED = 0.1  # of their values, by two slices that are scaled differently
_BRIGHTNESS = np.array([2, 4, 1])  # of red, green and blue


class Ranking(NamedTuple):
    table: Pixels  # (1 or slices) x channels x 1 x values
    ranks: Pixels  # slices x 1 x rows x columns

    @classmethod
    def of(cls, pixels: Pixels) -> "Ranking | None":
        """None where there are too many values. Floats differ if any of their bits do."""
        slices, channels, rows, columns = pixels.shape
        if channels > 1 and pixels.itemsize > 2:
            return None
        words = pixels.view(f"u{pixels.itemsize}").reshape(slices, channels, -1)
        most = min(MOST_VALUES, words[:, 0].size // _FEWEST_PIXELS_A_VALUE)
        if not (found := number_values(words, most)):
            return None
        values, numbers = found
        shifts = np.arange(channels, dtype=np.uint64)[::-1, None] * 16
        table = (values >> shifts).astype(words.dtype).view(pixels.dtype)
        order = _order(table)
        ranks = np.empty(len(order), np.uint16)
        ranks[order] = np.arange(len(order))
        look_up(numbers.reshape(-1), ranks)
        numbers = numbers.astype(np.min_scalar_type(len(order) - 1), copy=False)
        return cls(table.take(order, 1)[None, :, None], numbers.reshape(slices, 1, rows, columns))

    @classmethod
    def by_slice(cls, pixels: Pixels) -> "Ranking | None":
        """A table for each slice, if two of them share few values: PET has a scale for each."""
        middle = len(pixels) // 2
        if not (
            middle
            and (one := cls.of(pixels[middle, None]))
            and (other := cls.of(pixels[middle - 1, None]))
        ):
            return None
        shared = np.intersect1d(one.table, other.table, assume_unique=True)
        if shared.size > _MOST_SHARED * min(one.table.size, other.table.size):
            return None
        rankings = [found for picture in pixels if (found := cls.of(picture[None]))]
        if len(rankings) < len(pixels):
            return None
        longest = np.arange(max(each.table.size for each in rankings))
        tables = [each.table.take(longest, 3, mode="clip") for each in rankings]
        return cls(np.concatenate(tables), np.concatenate([each.ranks for each in rankings]))


def _order(table: Pixels) -> Pixels:
    """Ascending; for colours, the greys, the reds and the blues of Doppler, each by brightness."""
    if len(table) != 3:
        return np.lexsort(table[::-1])
    red, green, blue = table
    family = np.where((red == green) & (green == blue), 0, np.where(red >= blue, 1, 2))
    return np.lexsort((_BRIGHTNESS @ table, family))
