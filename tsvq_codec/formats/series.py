"""Sorts images into series by their headers, and cuts a series into groups of slices."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.series import group_lengths
from tsvq_codec.formats.identify import read_frames
from tsvq_codec.formats.image import Image, Place, Unmodelled
from tsvq_codec.formats.samples import split_samples
from tsvq_codec.vectors.background import Pixels

# A file with more than this besides its pixels stands alone, which bounds a group's headers.
_MOST_SHARED_HEADER_BYTES = 1 << 22


class Run(NamedTuple):
    """Consecutive frames of one file."""

    image: Image
    first: int
    frames: int


def read_run(run: Run) -> bytes:
    try:
        return b"".join(read_frames(*run))
    except Unmodelled as error:
        raise Unmodelled(f"{run.image.source.path}: {error}") from None


@dataclass(frozen=True)
class Series:
    """One multi-frame file, or single frames in the order of their positions."""

    images: tuple[Image, ...]
    group_slices: int | None = None  # the most in a group, if fewer than would fit

    @property
    def shape(self) -> Shape:
        frames, channels, rows, columns = self.images[0].shape
        return frames * len(self.images), channels, rows, columns

    @cached_property
    def groups(self) -> list[list[Run]]:
        groups, first = [], 0
        for length in group_lengths(self.shape, self.group_slices):
            if len(self.images) == 1:
                groups.append([Run(self.images[0], first, length)])
            else:
                groups.append([Run(image, 0, 1) for image in self.images[first : first + length]])
            first += length
        return groups


def load_group(runs: list[Run], read: Callable[[Run], bytes] = read_run) -> Pixels:
    """Pixel values as slices x channels x rows x columns."""
    first = runs[0].image
    frame = first.shape[1:]
    pixels, at = np.empty((sum(run.frames for run in runs), *frame), first.dtype), 0
    for run in runs:
        values, _, _ = split_samples(read(run), frame, first.dtype, run.image.layout, first.padding)
        pixels[at : at + run.frames] = values
        at += run.frames
    return pixels


def form_series(
    images: Iterable[Image], *, group_slices: int | None = None, reorder: bool = False
) -> list[Series]:
    alike: dict[object, list[tuple[Place, Image]]] = defaultdict(list)
    alone = []
    for image in images:
        bulky = image.source.size - image.frame_bytes > _MOST_SHARED_HEADER_BYTES
        if image.place is None or image.shape[0] > 1 or bulky:
            alone.append(Series((image,)))
        else:
            key = (image.place.series, image.shape, image.dtype, image.layout.bits, image.padding)
            alike[key].append((image.place, image))
    found = [series for placed in alike.values() for series in _stacks(placed)] + alone
    return [Series(series.images, group_slices) for series in found]


def _stacks(placed: list[tuple[Place, Image]]) -> list[Series]:
    """Echoes or time points at one position go to a stack each, unless time is the longer axis."""
    placed.sort(key=lambda pair: (pair[0].position_mm or 0.0, pair[0].order, pair[1].uid))
    repeats = Counter(place.position_mm for place, _ in placed)
    along_time = len(repeats) < min(4, max(repeats.values()))
    stacks: dict[object, list[Image]] = defaultdict(list)
    seen: Counter[float | None] = Counter()
    for place, image in placed:
        stacks[place.position_mm if along_time else seen[place.position_mm]].append(image)
        seen[place.position_mm] += 1
    return [Series(tuple(stack)) for stack in stacks.values()]
