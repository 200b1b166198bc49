"""Images that use only some grey levels are coded by the rank of the level."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas

Integers = NDArray[np.int64]
Indices = NDArray[np.uint16]

_LEAST_SAVING = 0.03  # bits a pixel: ranks bend the grey scale, which costs prediction a little


def level_pitches(gaps: Integers) -> NDArray[np.float64]:
    """The spacing around each used value, from the gaps between them."""
    gaps = np.concatenate([gaps[:1], gaps, gaps[-1:]])
    # A rare value's gap says nothing of its neighbours, so the wider gap counts only so far.
    below, above = gaps[:-1], gaps[1:]
    return np.asarray(np.minimum(below + above, 3 * np.minimum(below, above)) / 2)


def levels_pay(counts: Integers, max_error: int, pixels: int) -> bool:
    """Whether gaps between the used values waste more than a list of those values costs."""
    used = np.flatnonzero(counts)
    if len(used) in (0, 1, len(counts)):
        return False
    gaps = used[1:] - used[:-1]
    pitches = level_pitches(gaps)
    widths = pitches * (np.floor(2 * max_error / pitches) + 1) / (2 * max_error + 1)
    saving = float((counts[used] * np.log2(widths)).sum() / counts.sum())
    list_bits = float((np.log2(gaps) * 1.5 + (gaps > 1)).sum()) + 200
    return saving > _LEAST_SAVING * (4 if max_error else 1) + list_bits / pixels


def cover(used: Integers, max_error: int, canvas: Canvas) -> tuple[Integers, Indices]:
    """The fewest levels, none of them padding, with one within the bound of every used value."""
    starts, levels = used, used
    if max_error:
        first, last = (value - canvas.low for value in canvas.padding or (1, 0))
        # The last used value that is no higher than each value.
        at_most = np.searchsorted(used, np.arange(used[-1] + 2 * max_error + 1), "right") - 1
        spans, position = [], 0
        while position < len(used):
            start = int(used[position])
            highest = start + max_error
            highest = first - 1 if first <= highest <= last else highest
            position = at_most[highest + max_error] + 1
            end = int(used[position - 1])
            middle = min((start + end) // 2, highest)
            if first <= middle <= last:
                middle = min(highest, end)
            spans.append((start, middle))
        starts, levels = np.array(spans).T
    begins = np.zeros(canvas.high - canvas.low + 1, np.uint16)
    begins[starts[1:]] = 1
    return levels, np.cumsum(begins, dtype=np.uint16)
