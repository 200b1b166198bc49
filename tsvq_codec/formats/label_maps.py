"""Tells masks and label maps from pictures by their values, where no header says which it is."""

from collections.abc import Iterable

import numpy as np

from tsvq_codec.vectors.background import Pixels

_FEWEST_SHADES = 17  # an image with fewer different values is taken for labels
_MOST_LABELS = 2048  # the largest atlases have about a thousand
# In a picture, a change from one pixel to the next is mostly followed at once by a change to a
# third value. In a label map that takes a region one pixel wide.
_LEAST_SHARE_OF_SLOPES = 0.25
_ENOUGH_CHANGES = 1024  # to judge that share before all frames are seen
_SAMPLES_PER_FRAME = 1 << 16


def is_label_map(frames: Iterable[Pixels]) -> bool:
    """Judges by frames of channels x rows x columns, and takes no more of them than it needs.

    In doubt the answer is yes, since that only keeps an image exact.
    """
    seen = np.zeros(1 << 16, bool)
    changes = slopes = shades = 0
    for frame in frames:
        rows = frame[:, :: -(-frame.size // _SAMPLES_PER_FRAME)]
        seen[rows.astype(np.uint16)] = True
        left, middle, right = rows[..., :-2], rows[..., 1:-1], rows[..., 2:]
        changed = left != middle
        changes += int(np.count_nonzero(changed))
        slopes += int(np.count_nonzero(changed & (middle != right) & (left != right)))
        shades = int(np.count_nonzero(seen))
        if changes >= _ENOUGH_CHANGES and _is_picture(shades, changes, slopes):
            return False
    return not _is_picture(shades, changes, slopes)


def _is_picture(shades: int, changes: int, slopes: int) -> bool:
    graded = slopes > _LEAST_SHARE_OF_SLOPES * changes
    return shades > _MOST_LABELS or (shades >= _FEWEST_SHADES and graded)
