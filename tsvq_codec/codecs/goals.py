"""Cuts a series into groups, and shares a target among them."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs import group_encoder
from tsvq_codec.codecs.canvas import Range, Shape
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.lossless.encode.encoder import estimate_bytes
from tsvq_codec.codecs.method import codec_of
from tsvq_codec.codecs.peak import Extremes, robust_peak, span_of
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.limits import MAX_GROUP_SLICES
from tsvq_codec.vectors.background import Padding, Pixels

_GROUP_SAMPLES = 1 << 23  # bounds the memory that one thread needs
_HIGHEST_PEAK = 65535  # takes the most bytes in a header
_SLOPES = np.linspace(60, -20, 161)  # log2 of squared error a byte, from few bytes to many

Loader = Callable[[], Pixels]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def longest_group(frame: Sequence[int], most: int | None = None) -> int:
    """How many frames of channels x rows x columns fit into a group, if the user allows `most`."""
    fitting = min(MAX_GROUP_SLICES, _GROUP_SAMPLES // math.prod(frame))
    return max(1, min(fitting, most or fitting))


def group_lengths(shape: Shape, most: int | None = None) -> list[int]:
    """How many slices go into each group of a series: as many as fit, and about the same in all."""
    slices = shape[0]
    groups = -(-slices // longest_group(shape[1:], most))
    return [(slices + index) // groups for index in reversed(range(groups))]


def group_slices(shape: Shape, most: int | None = None) -> list[slice]:
    """Where each group lies in its series."""
    ends = accumulate(group_lengths(shape, most), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]


def allowed_bytes(shape: Shape, sample_bytes: int, settings: Settings) -> int | None:
    """What a rate or a ratio allows; None for other targets, which set no size."""
    raw_bytes = math.prod(shape) * sample_bytes
    if settings.rate:
        allowed = settings.rate * (math.prod(shape) // shape[1]) / 8
    elif settings.ratio:
        allowed = raw_bytes / settings.ratio
    else:
        return None
    return int(min(allowed, 2 * raw_bytes + 1024))


class _SizeEstimate(NamedTuple):
    """What a group would take."""

    value_range: Range | None
    lossless_bytes: float
    lossy_bytes: NDArray[np.float64]  # at each of _SLOPES


def plan_series(
    loaders: Sequence[Loader],
    shape: Shape,
    sample_bytes: int,
    padding: Padding,
    settings: Settings,
    overhead_bytes: int,
    mapper: Mapper = map,
) -> list[Goal]:
    """A goal for each group of `group_lengths(shape)`, such that all slices come out alike.

    `overhead_bytes` is what the container adds and a rate must cover. A lossy series of several
    groups is read once for this, a group at a time, through `loaders` and `mapper`.
    """
    allowed = allowed_bytes(shape, sample_bytes, settings)
    budget = None if allowed is None else allowed - overhead_bytes
    if settings.lossless or len(loaders) == 1:
        return [Goal(budget) for _ in loaders]

    def group_input(load: Loader) -> GroupInput:
        return GroupInput.of(_native(load()), padding)

    def ranges(load: Loader) -> tuple[Range | None, Extremes | None]:
        group = group_input(load)
        extremes = Extremes.of(group.pixels, group.background) if settings.psnr else None
        return group.value_range, extremes

    if budget is None:
        value_ranges, extremes = zip(*mapper(ranges, loaders), strict=True)
        target_peak = robust_peak(extremes) if settings.psnr else None
        return [Goal(peak=span_of(value_ranges), robust_peak=target_peak) for _ in loaders]

    estimates = list(mapper(lambda load: _estimate_sizes(group_input(load), settings), loaders))
    peak = span_of(each.value_range for each in estimates)
    sizes = np.array([each.lossy_bytes for each in estimates])
    lossless_bytes = sum(each.lossless_bytes for each in estimates)
    if budget >= group_encoder.LOSSLESS_WORTH_TRYING * lossless_bytes:
        exact = list(mapper(lambda load: _lossless_bytes(_native(load()), settings), loaders))
        if sum(exact) <= budget:
            return [Goal(size, peak=peak) for size in exact]
        sizes = np.minimum(sizes, np.array(exact)[:, None])
    # At one slope, the total error is least and the same tissue gets the same error in every group.
    totals = sizes.sum(axis=0)
    if budget < totals[0]:
        return [Goal(0, peak=peak) for _ in loaders]  # out of reach, so all stays exact
    shares = np.array([np.interp(budget, totals, row) for row in sizes])
    return [Goal(int(share + 1e-6), peak=peak) for share in shares * (budget / shares.sum())]


def _native(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _lossless_bytes(pixels: Pixels, settings: Settings) -> int:
    return len(group_encoder.encode_lossless(pixels, settings.effort, 1).data)


def _estimate_sizes(group_input: GroupInput, settings: Settings) -> _SizeEstimate:
    if group_input.canvas.low == group_input.canvas.high:
        size = _lossless_bytes(group_input.pixels, settings)
        return _SizeEstimate(group_input.value_range, size, np.full(len(_SLOPES), float(size)))
    model = group_encoder.lossy_model(settings)
    curve = codec_of(model.kind).encoder().size_curve(group_input, model, settings.paths)
    canvas = group_encoder.canvas_bytes(group_input)
    fixed = group_encoder.overhead_bytes(group_input, model, _HIGHEST_PEAK, canvas)
    by_slope = _bytes_by_slope(curve, group_input.pixels.size) + fixed
    return _SizeEstimate(group_input.value_range, estimate_bytes(group_input), by_slope)


def _bytes_by_slope(curve: list[tuple[float, float]], samples: int) -> NDArray[np.float64]:
    """The bytes at each of `_SLOPES`, from (mean squared error, bytes) points.

    The slope between two points is taken to hold at the geometric mean of their sizes. The
    smallest and the largest size get slopes an octave beyond those of their neighbours.
    """
    errors, sizes = np.array(sorted(curve, key=lambda point: point[1])).T
    gains = -np.diff(errors) * samples / np.maximum(np.diff(sizes), 1e-9)
    slopes = np.maximum.accumulate(np.log2(np.maximum(gains, 1e-9))[::-1])[::-1]
    middles = np.concatenate([sizes[:1], np.sqrt(sizes[1:] * sizes[:-1]), sizes[-1:]])
    edges = np.concatenate([slopes[:1] + 1, slopes, slopes[-1:] - 1]) if len(slopes) else [0, 0]
    return np.asarray(np.interp(-_SLOPES, -np.asarray(edges), middles))
