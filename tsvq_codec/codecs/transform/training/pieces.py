"""Cuts a bounded sample out of the training images, and gives each piece a rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.sampling import random_window, sample_groups
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.codecs.transform.planes import filled_planes
from tsvq_codec.errors import InputError
from tsvq_codec.vectors.background import Pixels

_MOST_PIECES = 360
_PIECE_SAMPLES = 1 << 16  # about what a piece holds, to keep small sets quick
_SERIES_SHARE = 0.6
_SIDE, _SERIES_SIDE = 384, 160


@dataclass(frozen=True, eq=False)
class Piece:
    pixels: Pixels  # slices x channels x rows x columns, with holes filled
    rate: float  # bits a sample

    @cached_property
    def group_input(self) -> GroupInput:
        return GroupInput.of(self.pixels, None)


def cut_pieces(
    groups: Sequence[TrainingGroup], rate: float, rng: np.random.Generator, threads: int
) -> list[Piece]:
    """Large groups give more pieces, but less than in proportion, so that none rules the model."""
    samples = sum(math.prod(group.shape) for group in groups)
    count = min(max(samples // _PIECE_SAMPLES, 8), _MOST_PIECES)

    def cut(group: TrainingGroup, wanted: int, own_rng: np.random.Generator) -> list[Piece]:
        group_input = GroupInput.of(np.ascontiguousarray(group.load()), group.padding)
        pixels = filled_planes(group_input, 1).reshape(group_input.pixels.shape)
        crops = (_crop(pixels, own_rng) for _ in range(wanted))
        # From an eighth of the rate to six times it.
        return [
            Piece(crop, min(rate * 2 ** own_rng.triangular(-3, 0, 2.6), 12) / crop.shape[1])
            for crop in crops
            if crop.min() < crop.max()
        ]

    pieces = sample_groups(groups, count, cut, rng, threads)
    if not pieces:
        raise InputError("the training images are constant: there is nothing to learn")
    # Some again at very high rates, or the networks would not know what to make of them.
    singles, series = ([p for p in pieces if (len(p.pixels) > 1) == several] for several in (0, 1))
    again = [each[k * len(each) // 6] for each in (singles, series) if each for k in range(6)]
    return pieces + [
        Piece(p.pixels[..., :128, :128].copy(), 5 + 2 * (k % 6)) for k, p in enumerate(again)
    ]


def _crop(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    slices, channels, *_ = pixels.shape
    if slices > 1 and rng.random() < _SERIES_SHARE:
        wanted = (slices, channels, _SERIES_SIDE, _SERIES_SIDE)
    else:
        wanted = (1, channels, _SIDE, _SIDE)
    return pixels[random_window(pixels.shape, wanted, rng)].copy()
