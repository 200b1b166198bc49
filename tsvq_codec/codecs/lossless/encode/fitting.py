"""Fits a tile's Wiener weights to a sample of its pixels."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.lossless.encode import fit_kernel
from tsvq_codec.codecs.lossless.scheme import MAX_WEIGHT, Weights
from tsvq_codec.codecs.lossless.stages import Stages
from tsvq_codec.codecs.lossless.taps import WEIGHT_UNIT, Taps, references
from tsvq_codec.vectors.background import Mask

_NEAREST_TWO = np.array([WEIGHT_UNIT // 2] * 2)  # for too few pixels to pay for more
_FEWEST_PIXELS = 1500


class _SampleSize(NamedTuple):
    """In runs of 8 pixels."""

    pixels_a_run: int
    least: int
    most: int


_SAMPLE_SIZES = {
    "fast": _SampleSize(2048, 96, 256),
    "default": _SampleSize(256, 192, 1024),
    "best": _SampleSize(64, 1536, 16384),
}


def fit(
    planes: NDArray[np.uint16],
    hidden: Mask | None,
    numbers: list[int],
    channels: int,
    bound: int,
    stages: Stages,
) -> Weights:
    """Weights for the planes with these numbers, by least squares weighted by local scale."""
    pixels, size = len(numbers) * planes[0].size, _SAMPLE_SIZES[stages.effort]
    if pixels < _FEWEST_PIXELS:
        return _NEAREST_TWO
    runs = min(max(pixels // size.pixels_a_run, size.least), size.most, pixels // 8)
    marks = None if hidden is None else hidden.view(np.uint8)
    places = fit_kernel.sample(planes.shape, marks, np.array(numbers), runs)
    if len(places) == 0:
        return _NEAREST_TWO
    sources = np.array([[number, *references(number, channels), 0, 0][:3] for number in numbers])
    taps, bases = _taps_and_bases(stages, len(references(numbers[0], channels)))
    sums = fit_kernel.covariance(planes, sources, places, taps, bases, bound)
    weights: Weights | None = fit_kernel.solve(sums, bases, WEIGHT_UNIT, MAX_WEIGHT)
    return _NEAREST_TWO if weights is None else weights


@cache
def _taps_and_bases(stages: Stages, reference_count: int) -> tuple[Taps, NDArray[np.int32]]:
    """The taps and then the pixel itself. A base is the west tap, or a reference's first."""
    wiener_taps = stages.wiener_taps[reference_count]
    taps = np.append(wiener_taps, np.zeros((1, 3), np.int32), axis=0)
    return taps, np.maximum(np.searchsorted(wiener_taps[:, 0], taps[:, 0]), 1).astype(np.int32)
