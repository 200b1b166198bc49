"""The encoder's choice of a scheme: which levels to use, and where to cut."""

import math

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact.fit_kernel import count_values
from tsvq_codec.codecs.exact.scheme import MAX_TILE_SIDE, Scheme
from tsvq_codec.codecs.scene import Canvas, Scene, Shape
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels

Integers = NDArray[np.int64]
Indices = NDArray[np.uint16]

_SAMPLE = 1 << 16
_LEAST_SAVING = 0.03  # bits a pixel: ranks bend the grey scale, which costs prediction a little
_THREAD_WORTHY = 3 << 17  # samples


def plan(scene: Scene, max_error: int, threads: int) -> tuple[Scheme, Indices | None]:
    """A scheme and, if it has levels, the index of each value less the lowest."""
    canvas, cut = scene.canvas, _cut(scene.canvas.shape)
    top = canvas.high - canvas.low
    max_error = min(max_error, top)
    counts = _histogram(scene, max(1, scene.pixels.size // _SAMPLE), 1)
    # A sample can only look sparser than the whole. Padding must never be a decoded value.
    must = bool(max_error and canvas.padding)
    if must or _levels_pay(counts, max_error, scene.pixels.size):
        counts = _histogram(scene, 1, threads)
        if must or _levels_pay(counts, max_error, int(counts.sum())):
            levels, indices = _cover(np.flatnonzero(counts), max_error, canvas)
            counts = np.bincount(indices, counts).astype(np.int64)
            fill = int(indices[_fill(canvas)])
            return Scheme(levels, len(levels) - 1, 0, fill, _clipped(counts), cut), indices
    return Scheme(None, top, max_error, _fill(canvas), _clipped(counts), cut), None


def less_lowest(pixels: Pixels, canvas: Canvas) -> Indices:
    """A new array. Hidden pixels outside the range wrap around to beyond its top."""
    indices = pixels.astype(np.uint16, order="C")
    indices -= np.uint16(canvas.low % 65536)
    return indices


def _histogram(scene: Scene, stride: int, threads: int) -> Integers:
    """Of the values less the lowest, over the shown pixels of every so many rows."""
    canvas = scene.canvas
    size, columns = canvas.high - canvas.low + 1, canvas.shape[3]
    rows = scene.pixels.reshape(-1, columns)[stride // 2 % canvas.shape[2] :: stride]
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


def _levels_pay(counts: Integers, max_error: int, pixels: int) -> bool:
    """Whether gaps between the used values waste more than a list of those values costs."""
    used = np.flatnonzero(counts)
    if len(used) < 2:
        return False
    gaps = np.diff(used)
    # A rare value's gap says nothing of its neighbours, so a level counts the nearer gap twice.
    pitches = (
        np.minimum(
            np.append(gaps, gaps[-1]) + np.append(gaps[0], gaps),
            3 * np.minimum(np.append(gaps, gaps[-1]), np.append(gaps[0], gaps)),
        )
        / 2
    )
    widths = pitches * (2 * max_error // pitches + 1) / (2 * max_error + 1)
    saving = float((counts[used] * np.log2(widths)).sum() / counts.sum())
    list_bits = float((np.log2(gaps) * 1.5 + (gaps > 1)).sum()) + 200
    return saving > _LEAST_SAVING * (4 if max_error else 1) + list_bits / pixels


def _cover(used: Integers, max_error: int, canvas: Canvas) -> tuple[Integers, Indices]:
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
            middle = min((start + int(used[position - 1])) // 2, highest)
            if first <= middle <= last:
                middle = highest
            spans.append((start, middle))
        starts, levels = np.array(spans).T
    begins = np.zeros(canvas.high - canvas.low + 1, np.uint16)
    begins[starts[1:]] = 1
    return levels, np.cumsum(begins, dtype=np.uint16)


def _fill(canvas: Canvas) -> int:
    value = int(canvas.hidden_values[0]) if len(canvas.hidden_values) else canvas.low
    return min(max(value, canvas.low), canvas.high) - canvas.low


def _clipped(counts: Integers) -> bool:
    return len(counts) > 1 and bool(counts[0] > 1.5 * counts[1])


def _cut(shape: Shape) -> tuple[int, int]:
    """Tiles of up to 512 x 1,024, or longer if thin, and an even number if threads would help."""
    rows, columns = shape[2:]
    down = -(-rows // min(max(512, (1 << 18) // columns), MAX_TILE_SIDE))
    across = -(-columns // min(max(1024, (1 << 18) // rows), MAX_TILE_SIDE))
    if math.prod(shape) >= _THREAD_WORTHY and down * across % 2:
        return (down + 1, across) if 4 * rows >= columns else (down, across + 1)
    return down, across
