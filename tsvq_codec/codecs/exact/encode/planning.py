"""The encoder's choice of a scheme: which levels to use, and where to cut."""

import math

import numpy as np

from tsvq_codec.codecs.canvas import Canvas, Shape
from tsvq_codec.codecs.exact.encode.levels import Indices, Integers, cover, levels_pay
from tsvq_codec.codecs.exact.level_kernel import count_values
from tsvq_codec.codecs.exact.scheme import MAX_TILE_COLUMNS, Scheme
from tsvq_codec.codecs.exact.tile_kernel import MAX_TILE_ROWS
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels

_SAMPLE = 1 << 16
_THREAD_WORTHY = 3 << 17  # samples


def plan(group_input: GroupInput, max_error: int, threads: int) -> tuple[Scheme, Indices | None]:
    """A scheme and, if it has levels, the index of each value less the lowest."""
    canvas, cut = group_input.canvas, _cut(group_input.canvas.shape)
    top = canvas.high - canvas.low
    max_error = min(max_error, top)
    counts = _histogram(group_input, max(1, group_input.pixels.size // _SAMPLE), 1)
    # A sample can only look sparser than the whole. Padding must never be a decoded value.
    must = bool(max_error and canvas.padding)
    if must or levels_pay(counts, max_error, group_input.pixels.size):
        counts = _histogram(group_input, 1, threads)
        if must or levels_pay(counts, max_error, int(counts.sum())):
            levels, indices = cover(np.flatnonzero(counts), max_error, canvas)
            counts = np.bincount(indices, counts).astype(np.int64)
            fill = int(indices[_fill(canvas)])
            return Scheme(levels, len(levels) - 1, 0, fill, _clipped(counts), cut), indices
    return Scheme(None, top, max_error, _fill(canvas), _clipped(counts), cut), None


def less_lowest(pixels: Pixels, canvas: Canvas) -> Indices:
    """A new array. Hidden pixels outside the range wrap around to beyond its top."""
    indices = pixels.astype(np.uint16, order="C")
    indices -= np.uint16(canvas.low % 65536)
    return indices


def _histogram(group_input: GroupInput, stride: int, threads: int) -> Integers:
    """Of the values less the lowest, over the shown pixels of every so many rows."""
    canvas = group_input.canvas
    size, columns = canvas.high - canvas.low + 1, canvas.shape[3]
    rows = group_input.pixels.reshape(-1, columns)[stride // 2 % canvas.shape[2] :: stride]
    hidden = canvas.hidden
    if hidden is not None:
        hidden = hidden.reshape(-1, columns)[stride // 2 % canvas.shape[2] :: stride]
    chunk = max(1, (1 << 20) // columns)

    def count(start: int) -> Integers:
        indices = less_lowest(rows[start : start + chunk], canvas)
        shown = indices.reshape(-1) if hidden is None else indices[~hidden[start : start + chunk]]
        counts: Integers = count_values(shown, size)
        return counts

    return sum(thread_map(count, range(0, len(rows), chunk), threads), np.zeros(size, np.int64))


def _fill(canvas: Canvas) -> int:
    value = int(canvas.hidden_values[0]) if len(canvas.hidden_values) else canvas.low
    return min(max(value, canvas.low), canvas.high) - canvas.low


def _clipped(counts: Integers) -> bool:
    return len(counts) > 1 and bool(counts[0] > 1.5 * counts[1])


def _cut(shape: Shape) -> tuple[int, int]:
    """Tiles of up to 512 x 1,024, or wider if thin, and an even number if threads would help."""
    rows, columns = shape[2:]
    down = -(-rows // MAX_TILE_ROWS)
    across = -(-columns // min(max(1024, (1 << 18) // rows), MAX_TILE_COLUMNS))
    if math.prod(shape) >= _THREAD_WORTHY and down * across % 2:
        return (down + 1, across) if 4 * rows >= columns else (down, across + 1)
    return down, across
