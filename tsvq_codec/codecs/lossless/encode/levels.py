"""Images that use only some grey levels are coded by the rank of the level."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.lossless.encode.histogram_kernel import weigh_gaps

Integers = NDArray[np.int64]
Indices = NDArray[np.uint16]

_LEAST_SAVING = 0.03  # bits a pixel: ranks bend the grey scale, which costs prediction a little
_LEAST_BOUNDED_SAVING = 0.12
_LIST_OVERHEAD_BITS = 200


def levels_pay(counts: Integers, max_error: int, pixels: int) -> bool:
    """Whether gaps between the used values waste more than a list of those values costs."""
    saving, list_bits = weigh_gaps(counts, max_error)
    least = _LEAST_BOUNDED_SAVING if max_error else _LEAST_SAVING
    return bool(saving > least + (list_bits + _LIST_OVERHEAD_BITS) / max(pixels, 1))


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
