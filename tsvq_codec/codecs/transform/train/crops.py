"""Cuts a bounded sample out of the training images, and gives each crop a rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.sampling import random_window, sample_groups
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.codecs.transform.encode.analysis import filled_planes
from tsvq_codec.errors import InputError
from tsvq_codec.vectors.background import Pixels

_MOST_CROPS = 360
_CROP_SAMPLES = 1 << 16  # about what a crop holds, to keep small sets quick
_HIGHEST_RATE = 12  # bits a pixel
_REPEATED_RATES = (5, 7, 9, 11, 13, 15)  # bits a sample
_REPEATED_SIDE = 128
_SERIES_SHARE = 0.6  # of the crops from a series, which take all its slices
_SIDE, _SERIES_SIDE = 384, 160


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: Pixels  # slices x channels x rows x columns, with holes filled
    rate: float  # bits a sample

    @cached_property
    def group_input(self) -> GroupInput:
        return GroupInput.of(self.pixels, None)


def cut_crops(
    groups: Sequence[TrainingGroup], rate: float, rng: np.random.Generator, threads: int
) -> list[Crop]:
    """Random parts of the images, at rates around `rate`, and a few at very high rates."""
    samples = sum(math.prod(group.shape) for group in groups)
    count = min(max(samples // _CROP_SAMPLES, 8), _MOST_CROPS)

    def cut(group: TrainingGroup, wanted: int, own_rng: np.random.Generator) -> list[Crop]:
        group_input = GroupInput.of(np.ascontiguousarray(group.load()), group.padding)
        pixels = filled_planes(group_input, 1).reshape(group_input.pixels.shape)
        parts = (_random_part(pixels, own_rng) for _ in range(wanted))
        return [
            Crop(part, _random_rate(rate, own_rng) / part.shape[1])
            for part in parts
            if part.min() < part.max()
        ]

    crops = sample_groups(groups, count, cut, rng, threads)
    if not crops:
        raise InputError("the training images are constant: there is nothing to learn")
    return crops + _at_high_rates(crops)


def _at_high_rates(crops: list[Crop]) -> list[Crop]:
    """Corners of a few crops once more, so that the networks also learn very fine steps."""
    singles = [crop for crop in crops if len(crop.pixels) == 1]
    series = [crop for crop in crops if len(crop.pixels) > 1]
    repeated = []
    for kind in filter(None, (singles, series)):
        for number, rate in enumerate(_REPEATED_RATES):
            pixels = kind[number * len(kind) // len(_REPEATED_RATES)].pixels
            repeated.append(Crop(pixels[..., :_REPEATED_SIDE, :_REPEATED_SIDE].copy(), rate))
    return repeated


def _random_rate(rate: float, rng: np.random.Generator) -> float:
    """From an eighth of the training rate to six times it, and most often near it."""
    return min(rate * 2 ** rng.triangular(-3, 0, 2.6), _HIGHEST_RATE)


def _random_part(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    slices, channels, *_ = pixels.shape
    if slices > 1 and rng.random() < _SERIES_SHARE:
        wanted = (slices, channels, _SERIES_SIDE, _SERIES_SIDE)
    else:
        wanted = (1, channels, _SIDE, _SIDE)
    return pixels[random_window(pixels.shape, wanted, rng)].copy()
