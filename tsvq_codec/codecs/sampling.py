"""Draws a bounded, seeded sample from any number of training images."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.threads import thread_map

Example = TypeVar("Example")

_MOST_READERS = 4  # groups that are in memory at once


def sample_groups(
    groups: Sequence[TrainingGroup],
    count: int,
    cut: Callable[[TrainingGroup, int, np.random.Generator], Iterable[Example]],
    rng: np.random.Generator,
    threads: int = 1,
    size_power: float = 0.5,
) -> list[Example]:
    """Share `count` draws among the groups, and gather what `cut` makes of them.

    `cut` is called once for each group that is drawn, with the number of its draws and a generator
    of its own, so the sample does not depend on `threads`. It loads the group, and should copy
    what it keeps. A group's share goes as its samples to the `size_power`: 1 makes every pixel as
    likely as any other, 0 every group, and the default keeps large images from ruling a model.
    """
    ends = np.cumsum([math.prod(group.shape) ** size_power for group in groups], dtype=float)
    # Evenly spaced draws from a random start give each group its share, to within one draw.
    draws = np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])
    drawn, counts = np.unique(draws, return_counts=True)
    generators = rng.spawn(len(drawn))

    def cut_one(number: int) -> list[Example]:
        return list(cut(groups[drawn[number]], int(counts[number]), generators[number]))

    parts = thread_map(cut_one, range(len(drawn)), min(threads, _MOST_READERS))
    return [example for part in parts for example in part]


def random_window(
    shape: Sequence[int], wanted: Sequence[int], rng: np.random.Generator
) -> tuple[slice, ...]:
    """The index of a random part of an array. Axes that are shorter than wanted are taken whole."""
    starts = [
        int(rng.integers(max(length - size, 0) + 1))
        for length, size in zip(shape, wanted, strict=True)
    ]
    return tuple(slice(start, start + size) for start, size in zip(starts, wanted, strict=True))
