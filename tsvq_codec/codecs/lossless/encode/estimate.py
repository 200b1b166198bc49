"""A cheap guess at the lossless size, by which lossy coding decides whether to try lossless."""

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.lossless.encode.fit_kernel import SPREAD
from tsvq_codec.codecs.lossless.encode.scheme_choice import Integers

_RUN = 16


def estimate_bytes(group_input: GroupInput) -> float:
    """Roughly the lossless size of the shown pixels, from some short runs of them."""
    pixels, hidden = group_input.pixels, group_input.canvas.hidden
    slices, channels, rows, columns = pixels.shape
    height, width = min(rows, 2), min(columns, _RUN + 1)
    runs = min(max(pixels.size >> 11, 64), 1024)
    plane, y, x = _spread(runs, slices * channels, rows + 1 - height, columns + 1 - width)
    window = np.arange(height)[:, None] * columns + np.arange(width)
    places = ((plane * rows + y) * columns + x)[:, None, None] + window
    if hidden is not None:
        places = places[~hidden.take(places[:, 0, width // 2])]
    if places.size == 0:
        return 0.0
    values = pixels.take(places).astype(np.int64)
    residuals = _residuals(values)
    sizes = np.abs(residuals).mean(axis=1)
    # Frames and channels may repeat: each run may lean on the plane, or the slice, before.
    if slices * channels > 1:
        for back in {1, channels}:
            earlier = places - back * rows * columns
            others = _residuals(pixels.take(earlier, mode="wrap").astype(np.int64))
            others[earlier[:, 0, 0] < 0] = 0
            sizes = np.minimum(sizes, np.abs(residuals - others).mean(axis=1))
    bits = np.log2(1 + 3 * sizes / _pitch(*np.unique(values[:, 0], return_counts=True)))
    return float(bits.sum() / runs * pixels.size / 8)


def _spread(count: int, *sides: int) -> Integers:
    """3 x count coordinates, evenly spread through a box."""
    fractions = np.outer(SPREAD, np.arange(1, count + 1)) & 0xFFFFFFFF
    return np.asarray((fractions * np.array(sides)[:, None]) >> 32)


def _residuals(values: Integers) -> Integers:
    """Of the planar prediction from north, west and north-west, as runs x pixels."""
    for axis in (1, 2):
        values = np.diff(values, axis=axis) if values.shape[axis] > 1 else values
    return values[:, 0]


def _pitch(used: Integers, counts: Integers) -> float:
    """The typical spacing of the levels. Only values that recur are evidence of gaps."""
    if len(used) < 2:
        return 1.0
    gaps = np.diff(used)
    gaps = np.concatenate([gaps[:1], gaps, gaps[-1:]])
    logs = np.log2(np.minimum(gaps[:-1] + gaps[1:], 3 * np.minimum(gaps[:-1], gaps[1:])) / 2)
    return float(2 ** ((logs * (counts > 1) * counts).sum() / counts.sum()))
