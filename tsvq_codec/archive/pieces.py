"""What the records of a file or folder archive hold: pieces of files, and the list of contents.

A piece is a head, some frames of the record's group, and a tail. Most files are one piece; a
stored file's piece is all head.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import zstandard

from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.limits import (
    MAX_FILES,
    MAX_FRAMES,
    MAX_GROUP_SLICES,
    MAX_NAME_BYTES,
    MAX_PACKED_BYTES,
    MAX_PIECES,
)
from tsvq_codec.wire import Bytes, Reader, Writer

_DIGEST_BYTES = 32
_ZSTD_LEVEL = 6
_NANOSECONDS = 10**9
# Packed bytes are raised by one. A stored .tsvq file would otherwise show its markers, and its
# records could be taken for the archive's own after damage.
_RAISE = bytes((byte + 1) % 256 for byte in range(256))
_LOWER = bytes((byte - 1) % 256 for byte in range(256))


class Name(NamedTuple):
    """A file or folder within a folder archive."""

    path: str = ""  # with "/" between its parts
    mode: int = 0
    mtime_ns: int = 0


class Piece(NamedTuple):
    name: Name
    source_bytes: int  # the size of the whole original file
    digest: bytes  # SHA-256 of head, samples and tail
    number: int = 0
    out_of: int = 1
    first_slice: int = 0
    slices: int = 0
    layout: SampleLayout = SampleLayout()


class Body(NamedTuple):
    group: Bytes
    spare: Bytes  # a lossless group of alpha or of unused bits
    packed: Bytes  # each piece's head and tail


def digest_of(*parts: Bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def pack(data: Bytes) -> bytes:
    if len(data) > MAX_PACKED_BYTES:
        raise LimitError(f"names and headers may take at most {MAX_PACKED_BYTES} bytes a record")
    return zstandard.compress(data, _ZSTD_LEVEL).translate(_RAISE)


def unpack(packed: Bytes, most_bytes: int = MAX_PACKED_BYTES) -> Reader:
    frame = bytes(packed).translate(_LOWER)
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= most_bytes:
            raise FormatError("damaged: packed data claims a size past the limit")
        return Reader(zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False))
    except zstandard.ZstdError:
        raise FormatError("damaged: packed data does not unpack") from None


def piece_bytes(source_bytes: int, out_of: int) -> int:
    """The most that a piece adds to a table, apart from its name."""
    numbers = Writer()
    numbers.unsigned(source_bytes, out_of, out_of, 0, 0, 0, 0, 0)
    return len(numbers.data) + _DIGEST_BYTES


def write_table(pieces: Sequence[Piece], named: bool) -> bytearray:
    table, names = Writer(), Writer()
    table.unsigned(len(pieces))
    for piece in pieces:
        layout = piece.layout
        flags = (layout.png, layout.planar, layout.big_endian, layout.alpha)
        table.unsigned(piece.source_bytes, piece.out_of, piece.number, piece.first_slice)
        table.unsigned(piece.slices, sum(flag << bit for bit, flag in enumerate(flags)))
        table.unsigned(layout.bits, layout.shift)
        table.raw(piece.digest)
        _write_name(names, piece.name)
    table.raw(pack(names.data) if named else b"")
    return table.data


def read_table(table: Bytes, named: bool) -> tuple[list[Piece], int]:
    """The pieces, and the bytes that their names take."""
    reader, pieces, taken = Reader(table), [], 0
    count = reader.unsigned(MAX_PIECES if named else 1, least=1)
    for _ in range(count):
        source_bytes = reader.unsigned()
        out_of = reader.unsigned(MAX_FRAMES + 1 if count == 1 else 1, least=1)
        number, first = reader.unsigned(out_of - 1), reader.unsigned(MAX_GROUP_SLICES)
        slices, flags = reader.unsigned(MAX_GROUP_SLICES), reader.unsigned(15)
        png, planar, big_endian, alpha = (bool(flags >> bit & 1) for bit in range(4))
        layout = SampleLayout(
            png, planar, big_endian, alpha, reader.unsigned(15), reader.unsigned(15)
        )
        if slices and first < taken:
            raise FormatError("damaged: two pieces claim one slice")
        taken = max(taken, first + slices)
        digest = bytes(reader.raw(_DIGEST_BYTES))
        pieces.append(Piece(Name(), source_bytes, digest, number, out_of, first, slices, layout))
    name_bytes = reader.remaining
    if named:
        reader = unpack(reader.rest(), count * (MAX_NAME_BYTES + 32))
        pieces = [piece._replace(name=_read_name(reader)) for piece in pieces]
    reader.end()
    return pieces, name_bytes


def write_body(group: Bytes, spare: Bytes, envelopes: Iterable[tuple[Bytes, Bytes]]) -> bytearray:
    body, plain = Writer(), Writer()
    for head, tail in envelopes:
        plain.counted(head)
        plain.counted(tail)
    body.counted(group)
    body.counted(spare)
    body.raw(pack(plain.data))
    return body.data


def read_body(body: Bytes) -> Body:
    reader = Reader(body)
    return Body(reader.counted(), reader.counted(), reader.rest())


def read_envelopes(body: Body, pieces: int) -> list[tuple[memoryview, memoryview]]:
    reader = unpack(body.packed)
    envelopes = [(reader.counted(), reader.counted()) for _ in range(pieces)]
    reader.end()
    return envelopes


class Contents(NamedTuple):
    folders: list[Name]  # parents first; the top one's path is empty
    files: list[str]

    def write(self) -> bytes:
        writer = Writer()
        writer.unsigned(len(self.folders), len(self.files))
        for name in self.folders:
            _write_name(writer, name)
        for path in self.files:
            _write_path(writer, path)
        return pack(writer.data)

    @classmethod
    def read(cls, table: Bytes) -> "Contents":
        reader = unpack(table)
        folder_count = reader.unsigned(MAX_FILES, least=1)
        file_count = reader.unsigned(MAX_FILES - folder_count)
        folders = [_read_name(reader, top=not index) for index in range(folder_count)]
        files = [_read_path(reader) for _ in range(file_count)]
        reader.end()
        parents: set[str] = set()
        for path in (folder.path for folder in folders):
            if path in parents or (path and path.rpartition("/")[0] not in parents):
                raise FormatError("damaged: the folders do not form a tree")
            parents.add(path)
        orphan = any(path.rpartition("/")[0] not in parents for path in files)
        if orphan or len(parents.union(files)) != folder_count + file_count:
            raise FormatError("damaged: the files do not form a tree")
        return cls(folders, files)


def _write_path(writer: Writer, path: str) -> None:
    if len(encoded := os.fsencode(path)) > MAX_NAME_BYTES:
        raise LimitError(f"a name may have at most {MAX_NAME_BYTES} bytes")
    writer.counted(encoded)


def _write_name(writer: Writer, name: Name) -> None:
    _write_path(writer, name.path)
    seconds, nanoseconds = divmod(name.mtime_ns, _NANOSECONDS)
    writer.unsigned(name.mode & 0o777, nanoseconds)
    writer.signed(seconds)


def _read_path(reader: Reader, top: bool = False) -> str:
    path = bytes(reader.raw(reader.unsigned(0 if top else MAX_NAME_BYTES)))
    if not top and (b"\0" in path or {b"", b".", b".."}.intersection(path.split(b"/"))):
        raise FormatError("damaged or hostile: a name leads outside the folder")
    return os.fsdecode(path)


def _read_name(reader: Reader, top: bool = False) -> Name:
    path, mode = _read_path(reader, top), reader.unsigned(0o777)
    nanoseconds = reader.unsigned(_NANOSECONDS - 1)
    return Name(path, mode, reader.signed(-(1 << 40), 1 << 40) * _NANOSECONDS + nanoseconds)
