"""The records of an array: one for each group, and an index if there are several."""

from collections.abc import Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from tsvq_codec.archive.arrays.axes import Axes
from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.codecs.group_encoder import CodedGroup
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.container.framing import (
    CHUNKED,
    HEADER_BYTES,
    LAST,
    FileHeader,
    RecordType,
    framing_bytes,
)
from tsvq_codec.container.reader import Damage, RecordReader
from tsvq_codec.container.writer import LOCATOR_BYTES, RecordWriter
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_FRAMES, MAX_GROUP_SLICES
from tsvq_codec.wire import Bytes, Reader, Writer

_MOST_INDEX_BYTES_A_GROUP = 6


class GroupPlace(NamedTuple):
    slices: range
    start: int
    end: int


class ArrayWriter:
    def __init__(self, file: BinaryIO, axes: Axes) -> None:
        self._writer = RecordWriter(file, axes.kind)
        self._index = Writer()
        self._groups = 0

    def write(self, group: CodedGroup, chunked: bool = False) -> None:
        span = self._writer.write(RecordType.DATA, group.data, flags=CHUNKED if chunked else 0)
        self._index.unsigned(group.header.shape[0], len(span))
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
                raise FormatError("damaged: the index does not match the records")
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
