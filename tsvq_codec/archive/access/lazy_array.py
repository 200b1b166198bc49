"""An array in a .tsvq file, which decodes only the groups that an index touches."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tsvq_codec.archive.access.group_cache import GroupCache
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.arrays.axes import Axes
from tsvq_codec.archive.arrays.groups import group_places
from tsvq_codec.codecs.group_decoder import decode_group, describe_group
from tsvq_codec.errors import FormatError
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

# Takes rising positions along the axis of slices, and gives the array with just those.
ReadSlices = Callable[[Sequence[int]], NDArray[Any]]


class LazyArray:
    """Has `shape`, `dtype` and `ndim`. Indexing it, or `numpy.asarray`, gives a NumPy array."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], axis: int | None, read: ReadSlices
    ) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self._axis, self._read = axis, read

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        keys, axis = list(key) if isinstance(key, tuple) else [key], self._axis
        if axis is None:
            return self._read([0])[key]
        everything = np.arange(self.shape[axis])
        if len(keys) <= axis or not all(map(_takes_one_axis, keys[: axis + 1])):
            return self._read(everything.tolist())[key]
        chosen = everything[keys[axis]]
        positions, places = np.unique(chosen, return_inverse=True)
        if isinstance(keys[axis], slice):
            keys[axis] = slice(None, None, -1 if (keys[axis].step or 1) < 0 else 1)
        else:
            keys[axis] = places.reshape(np.shape(chosen))[()]
        return self._read(positions.tolist())[tuple(keys)]

    def salvaged(self) -> tuple[NDArray[Any], list[int]]:
        """The whole array with zeros for the slices that are lost, and the numbers of those."""
        whole = np.zeros(self.shape, self.dtype)
        lost: list[int] = []
        if self._axis is None:
            return self[...], lost
        slices = np.moveaxis(whole, self._axis, 0)
        for number in range(len(slices)):
            try:
                slices[number] = self._read([number]).squeeze(self._axis)
            except FormatError:
                lost.append(number)
        return whole, lost

    def __repr__(self) -> str:
        return f"<tsvq array of {' x '.join(map(str, self.shape))}, {self.dtype}>"


def _takes_one_axis(key: Any) -> bool:
    if key is None or key is Ellipsis:
        return False
    return isinstance(key, slice) or np.asarray(key).dtype != bool or np.ndim(key) == 1


def array_of_groups(archive: Archive, cache: GroupCache, threads: int) -> LazyArray:
    """That of a .tsvq file whose kind is an array."""
    reader = archive.reader
    axes, places = Axes.of_kind(reader.header.kind), group_places(reader)
    firsts = [place.slices.start for place in places]

    def body(number: int) -> Bytes:
        place = places[number]
        part = reader.buffered(place.start, place.end)
        return part.body(part.record_at(place.start, place.end - place.start))

    try:
        header = describe_group(body(0))
    except FormatError:  # Damage to one group must not close the others.
        header = describe_group(body(len(places) - 1))
    axes.check(places[-1].slices.stop, header.shape[1])

    def decoded(number: int) -> Pixels:
        pixels = decode_group(body(number), archive.find_model, threads)
        expected = (len(places[number].slices), *header.shape[1:])
        if (pixels.shape, pixels.dtype) != (expected, header.dtype):
            raise FormatError("damaged: the groups of an array differ in shape or type")
        return pixels

    def read(positions: Sequence[int]) -> NDArray[Any]:
        stack = np.empty((len(positions), *header.shape[1:]), header.dtype)
        numbers = [bisect_right(firsts, position) - 1 for position in positions]
        for number, run in groupby(range(len(positions)), numbers.__getitem__):
            pixels = cache.get(number, partial(decoded, number), attrgetter("nbytes"))
            for index in run:
                stack[index] = pixels[positions[index] - firsts[number]]
        return axes.from_stack(stack)

    one = axes.from_stack(np.zeros((0 if axes.stacked else 1, *header.shape[1:]), header.dtype))
    if not axes.stacked:
        return LazyArray(one.shape, one.dtype, None, read)
    axis, shape = 1 if axes.channel_axis == 0 else 0, list(one.shape)
    shape[axis] = places[-1].slices.stop
    return LazyArray(tuple(shape), one.dtype, axis, read)
