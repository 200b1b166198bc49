"""A quick look at a group, which spares ordinary scans the trials of the other methods."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.synthetic.encode.pattern_kernel import measure_rows
from tsvq_codec.vectors.background import Pixels

_ROWS_A_SAMPLE = 64  # two rows in so many are looked at
_FEWEST_PIXELS = 2048  # that are looked at, if the group has them
_GOLDEN = 0.6180339887  # its multiples, less their whole parts, spread evenly and have no period

LEAST_DOUBLED_SHARE = 1 / 12  # of the rows or the columns of an enlarged picture
_LEAST_JUMP_SHARE = 0.04  # of the bits
# Ordinary scans have a few percent of their bits in repeats, and labelled ultrasound about 20%.
# Between these two shares, the estimate of the bits that are left decides.
_LEAST_REPEAT_SHARE, _SURE_REPEAT_SHARE = 0.13, 0.25
_REPEAT_MARGIN = 0.9  # that estimate over the bits to beat
_JUMP_MARGIN = 1.5  # likewise; a lossy size is usually far out of reach
_SCRAMBLED_BITS = 5  # a sample of 8 bits costs this many only if it is an index into a palette


class Patterns(NamedTuple):
    """Signs of what may code a group in fewer bytes than the lossless codec alone."""

    repeats: bool  # text, graphics, few colours or palette indices
    drawn: bool  # so many repeats that they cannot be chance
    enlarged: bool  # rows or columns that are doubled
    jumps: bool  # from one end of the range to the other: negative values that wrap, or text

    @classmethod
    def of(cls, pixels: Pixels, bytes_to_beat: int) -> "Patterns":
        slices, channels, rows, columns = pixels.shape
        if rows < 3:
            return cls(False, False, False, False)
        tops = _sampled_rows(slices, rows, columns)
        bits, repeated, wrapped, busy, doubled_rows, doubled_columns = measure_rows(pixels, tops)
        bits_to_beat = 8 * bytes_to_beat * 2 * len(tops) / rows
        within_reach = bits - repeated < _REPEAT_MARGIN * bits_to_beat
        scrambled = pixels.itemsize == 1 and bits > _SCRAMBLED_BITS * channels * busy
        drawn = repeated > _SURE_REPEAT_SHARE * bits
        return cls(
            drawn or scrambled or (within_reach and repeated > _LEAST_REPEAT_SHARE * bits),
            drawn,
            doubled_rows > LEAST_DOUBLED_SHARE * 2 * len(tops) * slices
            or doubled_columns > LEAST_DOUBLED_SHARE * columns,
            wrapped > _LEAST_JUMP_SHARE * bits and bits - wrapped < _JUMP_MARGIN * bits_to_beat,
        )

    def __bool__(self) -> bool:
        return self.repeats or self.enlarged or self.jumps


@lru_cache
def _sampled_rows(slices: int, rows: int, columns: int) -> NDArray[np.intp]:
    """Even rows, each with two more below it, so that no row is looked at twice."""
    pairs = min(max(rows // _ROWS_A_SAMPLE, _FEWEST_PIXELS // (2 * slices * columns), 1), rows)
    places = (np.arange(pairs) * _GOLDEN + 0.5) % 1 * ((rows - 1) // 2)
    return 2 * np.array(sorted(set(places.astype(int).tolist())), np.intp)
