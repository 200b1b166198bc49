"""Puts files together from their pieces: a whole file, any part of it, its head, or one frame."""

import hashlib
import io
import sys
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO, TypeVar, cast

from tsvq_codec.archive.archive import MOST_BUFFERED_BYTES, Archive
from tsvq_codec.archive.read.cache import GroupCache
from tsvq_codec.archive.read.frames import (
    WRONG_HASH,
    DecodedRecord,
    decode_record,
    envelopes_of,
    identifiers_of,
    open_record,
)
from tsvq_codec.archive.read.records import (
    LOST,
    ArchivedFile,
    Copies,
    DataRecord,
    RecordMap,
    first_intact,
)
from tsvq_codec.container.entries import FOLDER_MODE, Entry, series_of
from tsvq_codec.container.pieces import Envelope
from tsvq_codec.errors import FormatError, LimitError, NotInArchiveError
from tsvq_codec.hashing import size_and_hash
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import local_workers
from tsvq_codec.wire import Bytes

Value = TypeVar("Value")
Parts = Sequence[Bytes]

_GZIP_LEVEL = 1  # as nibabel writes; the archive is where size counts
_GZIP_WRAPPER = 16 + zlib.MAX_WBITS
_BYTES_A_MAPPED_PIECE = 1000


def assemble(
    file: ArchivedFile, content_of: Callable[[Copies], Parts], deflate: bool = True
) -> Iterator[Parts]:
    """A file's bytes, a piece at a time. If it fails its hash, its last bytes are never given."""
    pieces = _checked(file, content_of)
    return _gzipped(pieces) if deflate and file.first_piece.layout.gzip else pieces


def _checked(file: ArchivedFile, content_of: Callable[[Copies], Parts]) -> Iterator[Parts]:
    first, pieces = file.first_piece, file.pieces()
    digest = hashlib.sha256() if first.file_hash and not first.deflated else None
    size = head_bytes = 0
    for copies in pieces:
        parts, piece = content_of(copies), copies[0].piece
        if piece.position not in (None, size - head_bytes):
            raise FormatError("damaged: the pieces of a file do not fit together")
        size += sum(map(len, parts))
        head_bytes = head_bytes if piece.number else size
        # Hashing waits for the next piece where it can, since a reader may want only the start.
        is_last = copies is pieces[-1] or size >= first.file_bytes
        if not is_last:
            yield parts
        if digest:
            for part in parts:
                digest.update(part)
            if is_last and digest.digest() != first.file_hash:
                raise FormatError(WRONG_HASH)
        if is_last:
            yield parts


def _gzipped(pieces: Iterable[Parts]) -> Iterator[Parts]:
    deflater = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_WRAPPER)
    for parts in pieces:
        yield [deflater.compress(part) for part in parts]
    yield [deflater.flush()]


def gzipped(parts: Iterable[Bytes]) -> Iterator[Bytes]:
    """The result does not depend on where the content is cut into parts."""
    return chain.from_iterable(_gzipped([part] for part in parts))


class Assembler:
    """Reads the files of an archive in any order, and from any thread. It decodes on demand."""

    def __init__(self, archive: Archive, threads: int = 1, cache: GroupCache | None = None) -> None:
        self.archive, self.threads, self._cache = archive, threads, cache or GroupCache()
        self._owner = object()  # It is not `self`, which its own cache would then keep alive.

    def remember(
        self, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int]
    ) -> Value:
        """What `make` gives, which stays in the cache until `forget` or until it is crowded out."""
        return self._cache.get((self._owner, key), make, size)

    def forget(self) -> None:
        self._cache.forget(self._owner)

    def file(self, name: str) -> ArchivedFile:
        archive = self.archive
        entry = archive.find(name) if archive.is_folder and archive.version > 1 else None
        if entry and entry.mode != FOLDER_MODE:
            span_bytes = entry.end - entry.start

            def held_bytes(records: RecordMap) -> int:
                mapped = _BYTES_A_MAPPED_PIECE * sum(len(data.pieces) for data in records.data)
                return mapped + (span_bytes if span_bytes <= MOST_BUFFERED_BYTES else 0)

            # Files that share their records share a map, which holds those records' bytes.
            key = "records", entry.start, entry.end
            records = self.remember(key, lambda: archive.records([name]), held_bytes)
        elif archive.is_folder and archive.version > 1 and not archive.known_faults:
            raise NotInArchiveError(f"the archive holds no {name}")
        else:
            records = archive.records()
        if name in records.files:
            return records.files[name]
        if name in archive.names:
            raise FormatError(f"damaged: {name} is lost")
        raise NotInArchiveError(f"the archive holds no {name}")

    def decoded(self, copies: Copies) -> tuple[DecodedRecord, int]:
        """The first intact copy of a piece: its record, and its place there."""
        return _read_piece(copies, self._decoded_record)

    def head(self, name: str) -> bytes:
        """The bytes before the pixels, or the first piece of a stored file. Nothing is decoded."""
        return self.head_of(self.file(name))

    def head_of(self, file: ArchivedFile) -> bytes:
        envelopes, index = _read_piece(file.places.get(0, []), self._envelopes)
        return bytes(envelopes[index].head)

    def content(self, copies: Copies) -> Parts:
        decoded, index = self.decoded(copies)
        if decoded.pieces[index].slices:
            return decoded.content(index, self.threads)
        # A stored piece may hold thousands of frames, and is not hashed again for each.
        key = "checked", copies[0].record.record.start, index
        self.remember(key, lambda: len(decoded.content(index, 1)), lambda _: _BYTES_A_MAPPED_PIECE)
        return decoded.envelopes[index][:2]

    def parts(self, name: str) -> Iterator[Bytes]:
        return chain.from_iterable(assemble(self.file(name), self.content))

    def frame(self, name: str, frame: int) -> Bytes:
        """The bytes that one of the file's `frame_count` frames has in it."""
        copies, in_piece = self.file(name).find_frame(frame)
        decoded, index = self.decoded(copies)
        return decoded.frame(index, in_piece, self.threads)

    def stream(self, name: str) -> BinaryIO:
        return cast(BinaryIO, _Stream(_RestoredBytes(self, name)))

    def source(self, name: str) -> Source:
        """The restored file, of which only what is read is decoded."""
        return Source.of_bytes(cast(bytes, _RestoredBytes(self, name)))

    def group_of_frame(self, name: str, frame: int) -> tuple[Bytes, int] | None:
        """The coded group of pixels that holds a frame, and the frame's slice in it."""
        file = self.file(name)
        if frame >= file.frame_count:
            return None
        [place, *_], in_piece = file.find_frame(frame)
        opened = open_record(place.record)
        if not (opened.header and place.piece.slices):
            return None
        return opened.body.group, place.piece.first_slice + in_piece

    def _decoded_record(self, data: DataRecord) -> DecodedRecord:
        def decode() -> DecodedRecord:
            return decode_record(self.archive.shared, open_record(data), self.threads)

        return self.remember(("decoded", data.record.start), decode, lambda d: d.held_bytes)

    def _envelopes(self, data: DataRecord) -> list[Envelope]:
        def unpack() -> DecodedRecord:
            return DecodedRecord(data.pieces, envelopes_of(self.archive.shared, data))

        has_group = any(piece.slices for piece in data.pieces)
        key = "envelopes" if has_group else "decoded", data.record.start
        return self.remember(key, unpack, lambda decoded: decoded.held_bytes).envelopes


def _read_piece(copies: Copies, read: Callable[[DataRecord], Value]) -> tuple[Value, int]:
    return first_intact(copies, lambda place: (read(place.record), place.index_in_record))


class _RestoredBytes:
    """A file that can be sliced like bytes, and that holds one piece in memory.

    Where the tables do not give the pieces' positions, those before a slice are decoded to find it.
    """

    def __init__(self, assembler: Assembler, name: str) -> None:
        file, content_of = assembler.file(name), assembler.content
        self._file, self._pieces, self._content_of = file, file.pieces(), content_of
        self._is_gzipped = file.first_piece.layout.gzip
        self._in_order, self._taken_in_order = assemble(file, content_of), 0
        self._count = len(self._pieces) + self._is_gzipped  # gzip ends with a block of its own
        # Where the blocks start, as far as any reader of the file has come; at last its end.
        self._starts = assembler.remember(
            ("starts", name), lambda: [0], lambda _: _BYTES_A_MAPPED_PIECE * self._count
        )
        self._held: tuple[int, Bytes] = -1, b""

    def __len__(self) -> int:
        first = self._file.first_piece
        if first.file_hash and not first.deflated:
            return first.file_bytes
        while len(self._starts) <= self._count:
            self._block(len(self._starts) - 1)
        return self._starts[-1]

    def __getitem__(self, span: slice) -> bytes:
        parts, position = [], span.start
        while position < span.stop and (part := self.read_some(position, span.stop - position)):
            parts.append(part)
            position += len(part)
        return b"".join(parts)

    def read_some(self, position: int, count: int) -> Bytes:
        """Up to `count` bytes of one block; none only at the end of the file."""
        while (number := bisect_right(self._starts, position) - 1) < self._count:
            block = self._block(number)
            if (start := position - self._starts[number]) < len(block):
                return memoryview(block)[start : start + count]
        return b""

    def _block(self, number: int) -> Bytes:
        if self._held[0] != number:
            parts = [part for part in self._parts(number) if len(part)]
            self._held = number, parts[0] if len(parts) == 1 else b"".join(parts)
            self._note_end(number, len(self._held[1]))
        return self._held[1]

    def _parts(self, number: int) -> Parts:
        if self._is_gzipped and number < self._taken_in_order:
            self._in_order, self._taken_in_order = assemble(self._file, self._content_of), 0
        skipped = number - self._taken_in_order
        if skipped and not self._is_gzipped:
            return self._content_of(self._pieces[number])
        parts = next(islice(self._in_order, skipped, None), None)
        if parts is None:  # An earlier read has failed.
            raise FormatError(WRONG_HASH)
        self._taken_in_order = number + 1
        return parts

    def _note_end(self, number: int, size: int) -> None:
        end = self._starts[number] + size
        if number + 1 < len(self._starts):
            if end != self._starts[number + 1]:
                raise FormatError("damaged: the pieces of a file do not fit together")
            return
        positions = [] if number else [copies[0].piece.position for copies in self._pieces[2:]]
        later = [] if self._is_gzipped or None in positions else sorted(cast(list[int], positions))
        # Another thread may have just found the same, so this assigns and does not append.
        self._starts[number + 1 : number + 2 + len(later)] = [end, *(end + each for each in later)]


class _Stream(io.BufferedIOBase):
    def __init__(self, content: _RestoredBytes) -> None:
        self._content, self._position = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = len(self._content) if whence == io.SEEK_END else self._position if whence else 0
        if origin + offset < 0:
            raise ValueError("negative seek position")
        self._position = origin + offset
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        stop = sys.maxsize if size is None or size < 0 else self._position + size
        data = self._content[self._position : stop]
        self._position += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(len(self.peek()) if size < 0 else size)

    def peek(self, size: int = 0) -> bytes:
        return bytes(self._content.read_some(self._position, io.DEFAULT_BUFFER_SIZE))


def heads(
    archive: Archive, names: Iterable[str] | None = None, threads: int = 1
) -> Iterator[tuple[str, bytes]]:
    """What `Assembler.head` gives, for many files, a record at a time, but for damaged ones."""
    return ((name, head) for name, _, head in _heads(archive, names, threads))


def _heads(
    archive: Archive, names: Iterable[str] | None, threads: int
) -> Iterator[tuple[str, ArchivedFile, bytes]]:
    by_start: dict[int, list[str]] = defaultdict(list)
    for entry in archive.entries.values() if names is None else map(archive.find, names):
        if entry:
            by_start[entry.start].append(entry.name)

    def heads_of(neighbours: list[str]) -> list[tuple[str, ArchivedFile, bytes]]:
        files, found = archive.records(neighbours, most_buffered_bytes=0).files, []
        assembler = Assembler(archive)
        for name in neighbours:
            with suppress(KeyError, *LOST):
                found.append((name, files[name], assembler.head_of(files[name])))
        return found

    with local_workers(threads, len(by_start)) as workers:
        for found in workers.map(heads_of, [by_start[start] for start in sorted(by_start)]):
            yield from found


def completed(
    archive: Archive,
    entries: Iterable[Entry],
    threads: int = 1,
    hashes: bool = True,
    each_header: bool = False,
) -> list[Entry]:
    """These entries with all their identifiers and, if `hashes` is set, with their `sha256`.

    For an index of version 2, one header is read for each series that has a patient, unless
    `each_header` is set, and the header of each other file.
    """
    entries = with_hashes(archive, entries, threads) if hashes else list(entries)
    if archive.lists_people:
        return entries

    def kind_of(entry: Entry) -> Hashable:
        known = entry.identifiers
        return (
            series_of(known) if known.patient and known.series and not each_header else entry.name
        )

    samples = {kind_of(entry): entry.name for entry in reversed(entries)}
    found_heads = _heads(archive, samples.values(), threads)
    read = {name: identifiers_of(archive.shared, file, head) for name, file, head in found_heads}

    def with_identifiers(entry: Entry) -> Entry:
        sample, own = samples[kind_of(entry)], entry.identifiers
        found = read.get(sample, own)
        if sample != entry.name:
            found = own._replace(issuer=found.issuer, birth_date=found.birth_date, name=found.name)
        return entry._replace(identifiers=found)

    return list(map(with_identifiers, entries))


def with_hashes(archive: Archive, entries: Iterable[Entry], threads: int = 1) -> list[Entry]:
    """Those that lack their `sha256` are decoded. It stays empty where a file is damaged."""
    found, assembler = {entry.name: entry for entry in entries}, Assembler(archive, threads)
    for entry in sorted(found.values(), key=lambda entry: entry.start):
        with suppress(FormatError, LimitError):
            if not entry.sha256:
                size, sha256 = size_and_hash(assembler.parts(entry.name))
                found[entry.name] = entry._replace(size=size, sha256=sha256)
    return list(found.values())
