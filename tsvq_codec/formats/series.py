"""Sorts images into series by their headers, and cuts a series into groups of slices."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.goals import group_slices
from tsvq_codec.errors import InputError
from tsvq_codec.formats.frame_order import OrderTrial, Stacks, across
from tsvq_codec.formats.identify import FORMATS, read_frames
from tsvq_codec.formats.image import Image, Place, Unmodelled
from tsvq_codec.formats.samples import split_samples
from tsvq_codec.vectors.background import Pixels

# A file with more than this besides its pixels stands alone, which bounds a group's headers.
_MOST_SHARED_HEADER_BYTES = 1 << 22
# A decoder writes a file in order, and holds the frames that it decodes early. So frames are
# reordered only within stretches of the file of this size.
_MOST_HELD_BYTES = 1 << 27
_SAME_PLACE_MM = 0.1  # motion correction moves a slice a little from one time to the next
_LEAST_VISITS = 1.5  # frames for each place, on average, in what counts as a time series
_FEWEST_SLICES = 4  # with fewer places, time is taken as the axis unless a trial says otherwise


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
    frame_groups: Stacks | None = None  # each group's frames, where a trial has chosen them

    @property
    def shape(self) -> Shape:
        frames, channels, rows, columns = self.images[0].shape
        return frames * len(self.images), channels, rows, columns

    @cached_property
    def groups(self) -> list[list[Run]]:
        numbers = self.frame_groups or _cut([range(self.shape[0])], self)
        if len(self.images) == 1:
            return [_runs(self.images[0], group) for group in numbers]
        return [[Run(self.images[number], 0, 1) for number in group] for group in numbers]


def _cut(stacks: Iterable[Sequence[int]], series: Series) -> Stacks:
    """The groups that these stacks of the series' frames are cut into."""
    groups = []
    for stack in stacks:
        parts = group_slices((len(stack), *series.shape[1:]), series.group_slices)
        groups += [list(stack[part]) for part in parts]
    return groups


def _runs(image: Image, numbers: list[int]) -> list[Run]:
    runs: list[Run] = []
    for number in numbers:
        if runs and runs[-1].first + runs[-1].frames == number:
            runs[-1] = Run(image, runs[-1].first, runs[-1].frames + 1)
        else:
            runs.append(Run(image, number, 1))
    return runs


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
    """Sort images into series by their headers.

    Parameters
    ----------
    group_slices : int, optional
        The most slices in a group.
    reorder : bool
        Where a series shows each place several times, read a few frames and choose the order
        that codes best. Otherwise no pixels are read.
    """
    reorder = reorder and group_slices != 1
    alike: dict[object, list[tuple[Place, Image]]] = defaultdict(list)
    alone = []
    for image in images:
        bulky = image.source.size - image.frame_bytes > _MOST_SHARED_HEADER_BYTES
        if image.place is None or image.shape[0] > 1 or bulky:
            series = Series((image,), group_slices)
            alone.append(_reordered(series) if reorder and image.shape[0] > 2 else series)
        else:
            key = (image.place.series, image.shape, image.dtype, image.layout.bits, image.padding)
            alike[key].append((image.place, image))
    stacked = []
    for placed in alike.values():
        placed.sort(key=lambda pair: (pair[0].position_mm or 0.0, pair[0].order, pair[1].uid))
        places, ordered = zip(*placed, strict=True)
        stacks, whole = _stacks_by_headers(places), Series(ordered, group_slices)
        if reorder and (groups := _groups_of_files(whole, places, stacks)):
            stacked.append(replace(whole, frame_groups=groups))
        else:
            stacked += [Series(tuple(ordered[n] for n in stack), group_slices) for stack in stacks]
    return stacked + alone


def _stacks_by_headers(places: Sequence[Place]) -> Stacks:
    """A stack for each echo or time point, or for each position where there are few of those."""
    tracks = _alike(place.position_mm for place in places)
    along_time = len(tracks) < min(_FEWEST_SLICES, max(map(len, tracks)))
    return tracks if along_time else [sorted(stack) for stack in across(tracks)]


def _groups_of_files(series: Series, places: Sequence[Place], usual: Stacks) -> Stacks | None:
    """Better groups than the `usual` stacks give, for files that are sorted by position."""
    positions = [place.position_mm for place in places]
    if None in positions:
        return None
    moves = np.diff(np.array(positions)) >= _SAME_PLACE_MM
    if tracks := _tracks([0, *np.cumsum(moves).tolist()]):
        for track in tracks:
            track.sort(key=lambda number: places[number].order)
        with suppress(InputError, OSError):  # the encoder reports a file that cannot be read
            trial = _trial(series)
            groupings = [_cut(stacks, series) for stacks in (usual, *trial.candidates(tracks))]
            if best := trial.best(groupings):
                return groupings[best]
    return None


def _reordered(series: Series) -> Series:
    """A multi-frame file with its best groups."""
    [image], frames = series.images, series.shape[0]
    with suppress(InputError, OSError):  # the encoder reports a file that cannot be read
        trial, readings = _trial(series), FORMATS[image.format].frame_places(image)
        if readings is None:
            period = trial.period(frames)
            readings = [[number % period for number in range(frames)]] if period > 1 else []
        groupings = [
            _groups_in_one_file(stacks, series)
            for tracks in filter(None, map(_tracks, readings))
            for stacks in trial.candidates(tracks)
        ]
        groupings = [groups for groups in groupings if len(groups) > 1]  # a lone one is in order
        if groupings and (best := trial.best([_cut([range(frames)], series), *groupings])):
            return replace(series, frame_groups=groupings[best - 1])
    return series


def _tracks(places: Sequence[Hashable]) -> Stacks:
    """The numbers of the frames at each place; none if few places are shown more than once."""
    tracks = _alike(places)
    return tracks if len(places) >= _LEAST_VISITS * len(tracks) else []


def _alike(keys: Iterable[Hashable]) -> Stacks:
    """For each different key, the numbers at which it occurs."""
    numbers: dict[Hashable, list[int]] = defaultdict(list)
    for number, key in enumerate(keys):
        numbers[key].append(number)
    return list(numbers.values())


def _groups_in_one_file(stacks: Stacks, series: Series) -> Stacks:
    """Groups that never reach from one stretch of the file into the next, in the file's order."""
    frames, most = series.shape[0], max(1, _MOST_HELD_BYTES // series.images[0].frame_bytes)
    stretch = math.ceil(frames / math.ceil(frames / most))
    parts: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, stack in enumerate(stacks):
        for number in stack:
            parts[index, number // stretch].append(number)
    return sorted(_cut(parts.values(), series), key=min)


def _trial(series: Series) -> OrderTrial:
    def read(number: int) -> Pixels:
        image, frame = divmod(number, series.images[0].shape[0])
        pixels: Pixels = load_group([Run(series.images[image], frame, 1)])[0]
        return pixels

    return OrderTrial(read, math.prod(series.shape[1:]))
