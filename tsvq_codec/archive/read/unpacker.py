"""Turns records back into files, a record at a time, and checks each file against its hashes."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tsvq_codec.archive.deflating import gzipped
from tsvq_codec.archive.read.catalogue import ArchivedFile, Catalogue, DataRecord, PiecePlace
from tsvq_codec.archive.read.records import (
    OpenedRecord,
    checked_as_a_whole,
    decode_record,
    open_record,
)
from tsvq_codec.archive.report import Tally
from tsvq_codec.codecs.group_decoder import describe_group
from tsvq_codec.codecs.memory import threads_that_fit, working_bytes
from tsvq_codec.container.names import Name
from tsvq_codec.container.pieces import Piece
from tsvq_codec.errors import FormatError, LimitError, ModelError, NewerFormatError, TsvqError
from tsvq_codec.formats.png import png_data
from tsvq_codec.limits import MAX_WAITING_BYTES
from tsvq_codec.threads import Progress, local_workers, no_progress, threads_within
from tsvq_codec.wire import Bytes, Reader

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive

# What is raised for a file that cannot be restored, while the others still can.
LOST = (FormatError, LimitError, ModelError)
RestoredFile = tuple[list[Name], Iterator[Bytes]]

_FEW_THREADS = 3  # with fewer, it is not worth a read of each record to see what fits in memory
_GROUP_HEADER_BYTES = 512


@dataclass
class _Unpacked:
    """The wanted pieces of one record, by their places in it."""

    data: DataRecord
    opened: OpenedRecord | None = None
    parts: dict[int, Sequence[Bytes]] = field(default_factory=dict)
    error: TsvqError | None = None


class Unpacker:
    """Restores files in the order of their records, which threads decode a little ahead.

    Parameters
    ----------
    deflate : bool
        If False, PNG and gzipped files are checked, and their content is given as it is.

    Attributes
    ----------
    tally : Tally
    lost : dict
        The error for each file that could not be restored, by name.
    faults : list of str
        The damage that was met, whether or not it cost a file.
    """

    def __init__(
        self, archive: "Archive", catalogue: Catalogue, threads: int, deflate: bool = True
    ) -> None:
        self._archive, self._catalogue = archive, catalogue
        self._threads, self._deflate = threads, deflate
        self.tally = Tally()
        self.lost: dict[str, TsvqError] = {}
        self.faults = list(catalogue.damage.faults)
        self._wanted: dict[ArchivedFile, list[Name]] = {}
        self._results: Iterator[_Unpacked] = iter(())
        self._errors: dict[DataRecord, TsvqError | None] = {}  # of the records taken so far
        self._waiting: dict[ArchivedFile, dict[int, Sequence[Bytes]]] = {}
        self._waiting_bytes = 0

    def files(
        self, names: Iterable[str], progress: Progress = no_progress
    ) -> Generator[RestoredFile, None, None]:
        """For each content, its wanted names and its bytes.

        Take the bytes before the next file. If that raises one of `LOST`, the file is not intact.
        """
        chains = self._plan(names)
        places = (place for chain in chains.values() for copies in chain for place in copies)
        records = list(dict.fromkeys(place.record for place in places))
        side_by_side = self._threads_that_fit(records)

        def unpack(index: int) -> _Unpacked:
            within = threads_within(index, len(records), side_by_side)
            return self._unpack(records[index], self._threads // side_by_side * within)

        with local_workers(side_by_side, len(records)) as workers:
            self._results = workers.map(unpack, range(len(records)))
            for file, chain in chains.items():
                yield self._wanted[file], self._restored(file, chain, len(records), progress)
                self._forget(file)
            for result in self._results:  # spare copies, and what remains of lost files
                self._take(result)

    def _plan(self, names: Iterable[str]) -> dict[ArchivedFile, list[list[PiecePlace]]]:
        wanted = set(names)
        chains = {}
        for file in dict.fromkeys(self._catalogue.files.values()):
            own = [name for name in file.names if name.path in wanted]
            if own and (chain := file.in_order()):
                self._wanted[file], chains[file] = own, chain
                wanted.difference_update(name.path for name in own)
        self.lost = dict.fromkeys(wanted, FormatError("damaged: a record is missing"))
        return chains

    def _threads_that_fit(self, records: Sequence[DataRecord]) -> int:
        if self._threads < _FEW_THREADS:
            return self._threads
        return threads_that_fit(self._threads, max(map(decoding_bytes, records), default=0))

    def _unpack(self, data: DataRecord, threads: int) -> _Unpacked:
        result = _Unpacked(data)
        try:
            opened = open_record(data)
            decoded = decode_record(self._archive, opened, threads)
            for index, piece in enumerate(data.pieces):
                if self._file_of(piece) in self._wanted:
                    head, frames, tail = decoded.content(index, threads)
                    if self._deflate and piece.layout.png and opened.header:
                        frames = png_data(frames, rows=opened.header.shape[2])
                    result.parts[index] = (head, frames, tail)
            result.opened = opened
        except LOST as error:
            result.parts, result.error = {}, error.with_traceback(None)
        return result

    def _file_of(self, piece: Piece) -> ArchivedFile:
        return self._catalogue.files[piece.names[0].path]

    def _take(self, result: _Unpacked) -> None:
        """Count a record, and keep its pieces until their turns come."""
        self._errors[result.data] = result.error
        if result.opened is None:
            if not isinstance(result.error, ModelError | NewerFormatError):
                self.faults.append(str(result.error))
            return
        self.tally.add_record(result.opened)
        for index, parts in result.parts.items():
            piece = result.data.pieces[index]
            file = self._file_of(piece)
            names = self._wanted.get(file, ())
            for name in names:
                self.tally.add_piece(name.path, result.opened.mode_of(piece))
            if names and piece.number not in self._waiting.setdefault(file, {}):
                self._waiting[file][piece.number] = parts
                self._waiting_bytes += sum(map(len, parts))

    def _forget(self, file: ArchivedFile) -> None:
        del self._wanted[file]
        for parts in self._waiting.pop(file, {}).values():
            self._waiting_bytes -= sum(map(len, parts))

    def _restored(
        self, file: ArchivedFile, chain: list[list[PiecePlace]], records: int, progress: Progress
    ) -> Iterator[Bytes]:
        first, size = file.first_piece, 0
        parts = checked_as_a_whole(self._content(file, chain, records, progress), first)
        try:
            for part in gzipped(parts) if first.layout.gzip and self._deflate else parts:
                size += len(part)
                yield part
        except LOST as error:
            self.lost.update((name.path, error) for name in self._wanted[file])
            raise
        if first.deflated and not self._deflate:
            size = first.file_bytes
        self.tally.restored_bytes += size * len(self._wanted[file])

    def _content(
        self, file: ArchivedFile, chain: list[list[PiecePlace]], records: int, progress: Progress
    ) -> Iterator[Bytes]:
        for copies in chain:
            while any(place.record not in self._errors for place in copies):
                if self._waiting_bytes > MAX_WAITING_BYTES:
                    raise LimitError("the pieces of a file are further out of order than the limit")
                self._take(next(self._results))
                progress(len(self._errors) / records)
            parts = self._waiting.get(file, {}).pop(copies[0].piece.number, None)
            if parts is None:
                raise self._errors[copies[0].record] or FormatError("damaged: a record is missing")
            self._waiting_bytes -= sum(map(len, parts))
            yield from parts


def decoding_bytes(data: DataRecord) -> int:
    """What decoding a record takes, judged by the start of its body, which is not yet checked."""
    try:
        start = Reader(data.reader.peek(data.record, _GROUP_HEADER_BYTES))
        if start.unsigned():
            header = describe_group(start.rest())
            return working_bytes(header.shape) + 3 * math.prod(header.shape) * header.dtype.itemsize
    except LOST:
        return 0
    return 3 * sum(piece.source_bytes // piece.out_of for piece in data.pieces)
