"""Draws a bounded sample of windows from any number of training images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.sampling import random_window, sample_groups
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.closed_loop import STEPS, UNIT_STEP
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode.by_step import mixing_helps
from tsvq_codec.codecs.tree.encode.forecast import Forecast, step_for_bits
from tsvq_codec.codecs.tree.encode.quantize import Original
from tsvq_codec.errors import InputError

_WINDOW = 128, 256  # rows and columns
_SLICES = 4  # of a window, where slices are predicted from each other
_SINGLE_SHARE = 0.25  # of the slices of a series, which are taken as single images
_STILL_SHARE = 0.05  # of the series, which are made into series in time
_MIRRORED_AXES = 1, 0, 1, 1  # a window may be reversed along all but the channels
_MOST_REUSE = 6  # times that a small set is sampled, each time at other rates and mirrored
# The training rates, in octaves from the model's rate, at these quantiles. The lowest cover nearly
# empty channels, such as the colours of a grey picture.
_RATE_QUANTILES = 0, 0.08, 0.96, 1
_RATE_OCTAVES = -7, -1.5, 1.6, 2.3


@dataclass(frozen=True)
class Window:
    original: Original
    step_code: int
    peak: int  # of its group


def sample_for_classes(
    groups: Sequence[TrainingGroup], book: Codebook, pixels: int, rate: float, training: Training
) -> list[Window]:
    """About so many pixels. Each window has a step at which its group would take near `rate`."""
    shapes = np.array([group.shape for group in groups])
    sizes = np.minimum(shapes, (_SLICES, 3, *_WINDOW)).prod(axis=1)
    usual = np.average(sizes, weights=np.sqrt(shapes.prod(axis=1)))
    count = math.ceil(min(pixels, _MOST_REUSE * shapes.prod(axis=1).sum()) / usual)

    def cut(group: TrainingGroup, draws: int, rng: np.random.Generator) -> Iterator[Window]:
        group_input = GroupInput.of(group.load(), group.padding)
        whole = Original.cut(group_input, np.s_[:, :], book, mixing_helps(group_input.pixels))
        total_bits, area = Forecast.of(whole).total_bits(), group_input.pixels[:, 0].size
        for place in (np.arange(draws) + rng.random()) / draws:
            wanted = rate * 2 ** np.interp(place, _RATE_QUANTILES, _RATE_OCTAVES)
            step_code = max(step_for_bits(total_bits, wanted * area), UNIT_STEP)
            slices = min(group.shape[0], _SLICES)
            for depth in [1] * slices if rng.random() < _SINGLE_SHARE else [slices]:
                region = random_window(group.shape, (depth, 3, *_WINDOW), rng)
                flips = np.flatnonzero(rng.integers(2, size=4) * _MIRRORED_AXES)
                original = _copied(whole, region, tuple(flips), book)
                if depth > 1 and rng.random() < _STILL_SHARE:
                    original = _held_still(original, float(STEPS[step_code]), book, rng)
                yield Window(original, step_code, _peak(group_input))

    rng = np.random.default_rng(training.seed)
    return _usable(sample_groups(groups, count, cut, rng, training.threads, size_power=0.5))


def sample_for_one_tree(
    groups: Sequence[TrainingGroup], book: Codebook, pixels: int, training: Training
) -> list[Window]:
    """About so many pixels, each as likely as any other. A smaller set gives its planes whole."""
    total = sum(math.prod(group.shape) for group in groups)

    def cut(group: TrainingGroup, draws: int, rng: np.random.Generator) -> Iterator[Window]:
        group_input = GroupInput.of(group.load(), group.padding)
        whole = Original.cut(group_input, np.s_[:, :], book, False)
        parts: list[tuple[slice, ...]] = [
            np.s_[index : index + 1, :] for index in range(group.shape[0])
        ]
        if total > pixels:
            area = math.prod(np.minimum(group.shape[2:], _WINDOW))
            windows = math.ceil(draws * math.prod(_WINDOW) / area)
            parts = [random_window(group.shape, (1, 1, *_WINDOW), rng) for _ in range(windows)]
        return (Window(_copied(whole, part, (), book), 0, _peak(group_input)) for part in parts)

    rng = np.random.default_rng(training.seed)
    if total <= pixels:
        return _usable([window for group in groups for window in cut(group, 0, rng)])
    count = pixels // math.prod(_WINDOW)
    return _usable(sample_groups(groups, count, cut, rng, training.threads, size_power=1))


def _copied(
    whole: Original, region: tuple[slice, ...], flips: tuple[int, ...], book: Codebook
) -> Original:
    hidden = None if whole.hidden is None else np.flip(whole.hidden[region], flips).copy()
    pixels = np.flip(whole.pixels[region], flips).copy()
    return Original.of(pixels, whole.tile.value_range, hidden, book, whole.tile.mixed)


def _held_still(
    original: Original, step: float, book: Codebook, rng: np.random.Generator
) -> Original:
    """Its first slice again and again, with up to a step of noise, as in a series in time."""
    tile, first = original.tile, np.zeros(len(original.pixels), int)
    noise = rng.normal(0, step * rng.random() ** 2, original.pixels.shape)
    pixels = np.clip(np.rint(original.pixels[first] + noise), *tile.value_range)
    hidden = None if original.hidden is None else original.hidden[first]
    return Original.of(
        pixels.astype(original.pixels.dtype), tile.value_range, hidden, book, tile.mixed
    )


def _peak(group_input: GroupInput) -> int:
    low, high = group_input.value_range or (0, 0)
    return high - low


def _usable(windows: list[Window]) -> list[Window]:
    windows = [each for each in windows if each.original.tile.count and each.original.tile.span]
    if not windows:
        raise InputError("nothing to train on: the images hold only padding, or one constant value")
    return windows
