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

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.array_records import Axes, group_places
from tsvq_codec.archive.read.cache import GroupCache
from tsvq_codec.archive.read.files import Assembler
from tsvq_codec.codecs.group_decoder import decode_group, describe_group
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.npy import Npy
from tsvq_codec.limits import MAX_GROUP_SAMPLES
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
        self.axis, self._read = axis, read

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        keys, axis = list(key) if isinstance(key, tuple) else [key], self.axis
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

    def __repr__(self) -> str:
        return f"<tsvq array of {' x '.join(map(str, self.shape))}, {self.dtype}>"


def _takes_one_axis(key: Any) -> bool:
    if key is None or key is Ellipsis:
        return False
    return isinstance(key, slice) or np.asarray(key).dtype != bool or np.ndim(key) == 1


def array_of_groups(assembler: Assembler) -> LazyArray:
    """That of a .tsvq file whose kind is an array."""
    archive, reader = assembler.archive, assembler.archive.reader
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
        pixels = decode_group(body(number), archive.find_model, assembler.threads)
        expected = (len(places[number].slices), *header.shape[1:])
        if (pixels.shape, pixels.dtype) != (expected, header.dtype):
            raise FormatError("damaged: the groups of an array differ in shape or type")
        return pixels

    def read(positions: Sequence[int]) -> NDArray[Any]:
        stack = np.empty((len(positions), *header.shape[1:]), header.dtype)
        numbers = [bisect_right(firsts, position) - 1 for position in positions]
        for number, run in groupby(range(len(positions)), numbers.__getitem__):
            pixels = assembler.remember(number, partial(decoded, number), attrgetter("nbytes"))
            for index in run:
                stack[index] = pixels[positions[index] - firsts[number]]
        return axes.from_stack(stack)

    one = axes.from_stack(np.zeros((0 if axes.stacked else 1, *header.shape[1:]), header.dtype))
    if not axes.stacked:
        return LazyArray(one.shape, one.dtype, None, read)
    axis, shape = 1 if axes.channel_axis == 0 else 0, list(one.shape)
    shape[axis] = places[-1].slices.stop
    return LazyArray(tuple(shape), one.dtype, axis, read)


def array_of_npy(assembler: Assembler) -> LazyArray | None:
    """That of a long .npy file in which each position along the first axis is some whole frames."""
    file, head = assembler.file(""), assembler.head("")
    if not (file.first_piece.by_frames and Npy().recognises(head)):
        return None
    header = Npy().parse(head)
    frames_a_position, rest = divmod(file.frame_count, header.shape[0])
    if header.fortran_order or rest:
        return None

    def read(positions: Sequence[int]) -> NDArray[Any]:
        frames = (frames_a_position * at + n for at in positions for n in range(frames_a_position))
        data = bytearray().join(assembler.frame("", frame) for frame in frames)
        return np.frombuffer(data, header.dtype).reshape(len(positions), *header.shape[1:])

    return LazyArray(header.shape, header.dtype, 0, read)


def salvage_array(archive: Archive, threads: int) -> tuple[NDArray[Any], list[int]]:
    """The whole array with zeros for the slices that are lost, and the numbers of those."""
    array = array_of_groups(Assembler(archive, threads, GroupCache(2 * MAX_GROUP_SAMPLES)))
    if array.axis is None:
        return array[...], []
    whole, lost = np.zeros(array.shape, array.dtype), []
    for number in range(array.shape[array.axis]):
        key: Any = (slice(None), number) if array.axis else number
        try:
            whole[key] = array[key]
        except FormatError:
            lost.append(number)
    return whole, lost
