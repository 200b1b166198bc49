"""A group as a table of its different values, and each pixel's rank in that table."""

import numpy as np

from tsvq_codec.codecs.synthetic import palette_kernel
from tsvq_codec.errors import FormatError
from tsvq_codec.vectors.background import Pixels

MOST_VALUES = 1 << 16


def look_up(table: Pixels, ranks: Pixels) -> Pixels:
    """`table` is n x channels x 1 x values. Slice s of `ranks` uses its part s mod n."""
    if ranks.max() >= table.shape[3]:
        raise FormatError("damaged: a rank lies beyond its palette")
    words = table[:, :, 0].view(f"u{table.itemsize}")
    pixels = np.empty((len(ranks), words.shape[1], *ranks.shape[2:]), words.dtype)
    for index, own_ranks in enumerate(ranks.astype(np.uint16, copy=False)):
        for plane, values in zip(pixels[index], words[index % len(words)], strict=True):
            palette_kernel.look_up(own_ranks.ravel(), values, plane.ravel())
    return pixels.view(table.dtype)
