"""The encoder's choice of a scheme: which grey levels to code by rank, and where to cut."""

import math
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas, Shape
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.lossless.encode.histogram_kernel import count_values, weigh_gaps
from tsvq_codec.codecs.lossless.scheme import MAX_TILE_COLUMNS, Scheme
from tsvq_codec.codecs.lossless.tile_kernel import MAX_TILE_ROWS
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels

Integers = NDArray[np.int64]
Indices = NDArray[np.uint16]

_LEAST_SAVING = 0.03  # bits a pixel: ranks bend the grey scale, which costs prediction a little
_LEAST_BOUNDED_SAVING = 0.12
_LIST_OVERHEAD_BITS = 200
_SAMPLE = 1 << 16  # pixels whose histogram shows whether all need to be counted
_COUNTED_AT_ONCE = 1 << 20
_PILE = 1.5  # so many times as many pixels at the lowest value as at the next show clipping
_TILE_COLUMNS = 1024
_THIN_TILE_AREA = 1 << 18
# A group of this many samples is cut in two, for threads. A cut costs a few bytes in a thousand.
_THREAD_WORTHY = {"fast": 3 << 17, "default": 3 << 17, "best": 1 << 21}


def plan(
    group_input: GroupInput, max_error: int, threads: int, effort: str
) -> tuple[Scheme, Indices | None]:
    """A scheme and, if it has levels, the index of each value less the lowest."""
    canvas, cut = group_input.canvas, _cut(group_input.canvas.shape, effort)
    top = canvas.high - canvas.low
    max_error = min(max_error, top)
    counts = _histogram(group_input, max(1, group_input.pixels.size // _SAMPLE), 1)
    # Sampling misses values, so levels are confirmed with the full histogram. They are always
    # needed where padding lies within the range, since it must never be a decoded value.
    must = bool(max_error and canvas.padding)
    if must or levels_pay(counts, max_error, group_input.pixels.size):
        counts = _histogram(group_input, 1, threads)
        if must or levels_pay(counts, max_error, int(counts.sum())):
            levels, indices = cover(np.flatnonzero(counts), max_error, canvas)
            counts = np.bincount(indices, counts).astype(np.int64)
            fill = int(indices[_fill(canvas)])
            return Scheme(levels, len(levels) - 1, 0, fill, _clipped(counts), cut), indices
    return Scheme(None, top, max_error, _fill(canvas), _clipped(counts), cut), None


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


def less_lowest(pixels: Pixels, canvas: Canvas) -> Indices:
    """A new array. Hidden pixels outside the range wrap around to beyond its top."""
    words = pixels.view(np.uint16) if pixels.itemsize == 2 else pixels.astype(np.uint16)
    return np.subtract(words, np.uint16(canvas.low % 65536), order="C")


def _histogram(group_input: GroupInput, stride: int, threads: int) -> Integers:
    """Of the values less the lowest, over the shown pixels of every so many rows."""
    canvas = group_input.canvas
    size, columns = canvas.high - canvas.low + 1, canvas.shape[3]
    chosen = slice(stride // 2 % canvas.shape[2], None, stride)
    rows = group_input.pixels.reshape(-1, columns)[chosen]
    marks = None
    if canvas.hidden is not None:
        marks = canvas.hidden.view(np.uint8).reshape(-1, columns)[chosen]
    chunk = max(1, _COUNTED_AT_ONCE // columns)

    def count(start: int) -> Integers:
        part = slice(start, start + chunk)
        counts: Integers = count_values(
            rows[part], None if marks is None else marks[part], canvas.low, size
        )
        return counts

    return reduce(np.add, thread_map(count, range(0, len(rows), chunk), threads))


def _fill(canvas: Canvas) -> int:
    value = int(canvas.hidden_values[0]) if len(canvas.hidden_values) else canvas.low
    return min(max(value, canvas.low), canvas.high) - canvas.low


def _clipped(counts: Integers) -> bool:
    return len(counts) > 1 and bool(counts[0] > _PILE * counts[1])


def _cut(shape: Shape, effort: str) -> tuple[int, int]:
    """Tiles of up to 512 x 1,024, or wider if thin, and an even number if threads would help."""
    rows, columns = shape[2:]
    widest = min(max(_TILE_COLUMNS, _THIN_TILE_AREA // rows), MAX_TILE_COLUMNS)
    down, across = math.ceil(rows / MAX_TILE_ROWS), math.ceil(columns / widest)
    if math.prod(shape) >= _THREAD_WORTHY[effort] and down * across % 2:
        return (down + 1, across) if 4 * rows >= columns else (down, across + 1)
    return down, across
