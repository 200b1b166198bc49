"""An array in a .tsvq file: its axes, a record for each group, and the index of those."""

import sys
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.codecs.group_header import GroupHeader, check_shape
from tsvq_codec.container.framing import (
    ARRAY,
    CHUNKED,
    HEADER_BYTES,
    LAST,
    FileHeader,
    RecordType,
    framing_bytes,
)
from tsvq_codec.container.reader import WRONG_INDEX, Damage, RecordReader
from tsvq_codec.container.writer import LOCATOR_BYTES, RecordWriter
from tsvq_codec.errors import FormatError, InputError, LimitError, UsageError
from tsvq_codec.limits import MAX_FRAMES, MAX_GROUP_SLICES
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader, Writer

NOT_AN_ARRAY = "this .tsvq file holds files, not an array: use decode_file"
_MOST_INDEX_BYTES_A_GROUP = 6


def is_stack(pixels: NDArray[Any], channel_axis: int | None) -> bool:
    """Whether `Axes` is the one to describe an array, or to say what is wrong with it."""
    spatial = pixels.ndim - (channel_axis is not None)
    return spatial < 2 or not pixels.size or (spatial <= 3 and _is_narrow(pixels))


def _is_narrow(pixels: NDArray[Any]) -> bool:
    return pixels.dtype.kind in "iu" and pixels.itemsize <= 2


class Axes(NamedTuple):
    stacked: bool  # whether there is an axis of slices
    channel_axis: int | None
    big_endian: bool

    @classmethod
    def of_array(cls, pixels: NDArray[Any], channel_axis: int | None) -> "Axes":
        spatial = pixels.ndim - (channel_axis is not None)
        if spatial not in (2, 3) or not pixels.size:
            raise InputError(
                "pixels must be rows x columns or slices x rows x columns, with channel_axis for"
                f" colour, and not empty; the shape is {pixels.shape}"
            )
        if not _is_narrow(pixels):
            raise InputError(f"pixels must be integers of 8 or 16 bits, not {pixels.dtype}")
        if channel_axis is not None:
            if not -pixels.ndim <= channel_axis < pixels.ndim:
                raise UsageError(f"channel_axis {channel_axis} is out of range")
            channel_axis %= pixels.ndim
        order = pixels.dtype.byteorder
        return cls(
            spatial == 3, channel_axis, order == ">" or (order, sys.byteorder) == ("=", "big")
        )

    @classmethod
    def of_kind(cls, kind: int) -> "Axes":
        if kind < ARRAY:
            raise InputError(NOT_AN_ARRAY)
        stacked, channel = bool(kind & 8), kind & 7
        if channel > 3 + stacked:
            raise FormatError("damaged: an unknown kind of file")
        return cls(stacked, channel - 1 if channel else None, bool(kind & 16))

    @property
    def kind(self) -> int:
        channel = 0 if self.channel_axis is None else self.channel_axis + 1
        return ARRAY | (self.big_endian << 4) | (self.stacked << 3) | channel

    def to_stack(self, pixels: Pixels) -> Pixels:
        """A view with the four axes of a group."""
        if self.channel_axis is None:
            pixels = pixels[..., None, :, :]
        else:
            pixels = np.moveaxis(pixels, self.channel_axis, -3)
        stack = pixels if self.stacked else pixels[None]
        check_shape(stack[:1].shape)
        if len(stack) > MAX_FRAMES:
            raise LimitError(f"an array may have at most {MAX_FRAMES} slices")
        return stack

    def check(self, slices: int, channels: int) -> None:
        if (slices > 1 and not self.stacked) or (channels > 1 and self.channel_axis is None):
            raise FormatError("damaged: the pixels do not fit the array's axes")
        if slices > MAX_FRAMES:
            raise LimitError(f"an array may have at most {MAX_FRAMES} slices")

    def from_stack(self, stack: Pixels) -> Pixels:
        self.check(*stack.shape[:2])
        pixels = stack if self.stacked else stack[0]
        if self.channel_axis is None:
            pixels = pixels[..., 0, :, :]
        else:
            pixels = np.moveaxis(pixels, -3, self.channel_axis)
        order = ">" if self.big_endian else "<"
        native = order == ("<" if sys.byteorder == "little" else ">")
        return np.ascontiguousarray(pixels, None if native else stack.dtype.newbyteorder("S"))


class GroupPlace(NamedTuple):
    slices: range
    start: int
    end: int


class ArrayWriter:
    def __init__(self, file: BinaryIO, axes: Axes) -> None:
        self._writer = RecordWriter(file, axes.kind)
        self._index = Writer()
        self._groups = 0

    def write(self, group: bytes, slices: int, chunked: bool = False) -> None:
        span = self._writer.write(RecordType.DATA, group, flags=CHUNKED if chunked else 0)
        self._index.unsigned(slices, len(span))
        self._groups += 1

    def close(self) -> None:
        self._writer.close(self._index.data if self._groups > 1 else None)


def overhead_bytes(groups: int, most_body_bytes: int, chunked: bool, indexed: bool) -> int:
    """The most that the file adds to these groups."""
    header, number = FileHeader(Axes(False, None, False).kind), MAX_FRAMES if indexed else 0
    total = HEADER_BYTES + groups * framing_bytes(header, number, 0, most_body_bytes, chunked)
    if indexed:
        index_bytes = groups * _MOST_INDEX_BYTES_A_GROUP + LOCATOR_BYTES
        total += index_bytes + framing_bytes(header, number, 0, index_bytes)
    return total


def array_groups(
    reader: RecordReader, damage: Damage | None = None
) -> Iterator[tuple[GroupHeader, Bytes]]:
    """Each group with its header. Faults are raised, but `damage` takes those that cost none."""
    for header, body, _ in _walk(reader, damage):
        yield header, body


def group_places(reader: RecordReader) -> list[GroupPlace]:
    """From the index; without one, every record is read."""
    found = reader.index()
    if found is None:
        return [place for _, _, place in _walk(reader, Damage())]
    fields, lengths, sizes = Reader(found[2]), [], []
    while fields.remaining:
        lengths.append(fields.unsigned(MAX_GROUP_SLICES, least=1))
        sizes.append(fields.unsigned(reader.size))
    firsts = list(accumulate(lengths, initial=0))
    starts = list(accumulate(sizes, initial=HEADER_BYTES))
    if not 0 < firsts[-1] <= MAX_FRAMES or starts[-1] > found[1].start:
        raise FormatError("damaged: the index does not add up")
    return [
        GroupPlace(range(firsts[n], firsts[n + 1]), starts[n], starts[n + 1])
        for n in range(len(lengths))
    ]


def _walk(
    reader: RecordReader, damage: Damage | None
) -> Iterator[tuple[GroupHeader, Bytes, GroupPlace]]:
    axes, first, slices, index = Axes.of_kind(reader.header.kind), None, 0, Writer()
    is_whole = False
    for record in reader.records(damage):
        is_whole = bool(record.flags & LAST)
        if record.type == RecordType.INDEX and damage and not reader.intact_chunks(record):
            damage.faults.append("damaged: the index is lost")
            continue
        body = reader.body(record)
        if not record.is_known:
            continue
        if record.type == RecordType.INDEX:
            if body[:-LOCATOR_BYTES] != index.data:
                raise FormatError(WRONG_INDEX)
            continue
        if record.type != RecordType.DATA or record.table:
            raise FormatError("damaged: an array holds nothing but groups")
        header = describe_group(body)
        first = first or header
        if (header.shape[1:], header.dtype) != (first.shape[1:], first.dtype):
            raise FormatError("damaged: the groups of an array differ in shape or type")
        own = range(slices, slices + header.shape[0])
        slices = own.stop
        axes.check(slices, header.shape[1])
        index.unsigned(len(own), record.end - record.start)
        yield header, body, GroupPlace(own, record.start, record.end)
    if damage and not is_whole:
        raise FormatError(damage.faults[0])
    if first is None:
        raise FormatError("damaged: an array holds no group")
