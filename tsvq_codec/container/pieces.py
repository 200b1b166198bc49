"""What a data record holds: pieces of files.

A piece is a head, some slices of the record's group, and a tail. Most files are one piece, and a
stored file's piece is all head. The record's table describes the pieces, and its body holds them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tsvq_codec.container.entries import Entry, Target
from tsvq_codec.container.framing import FOLDER, FileHeader
from tsvq_codec.container.names import Name
from tsvq_codec.container.packed import Dictionary, pack, unpack
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.samples import WIDE_TYPES, SampleLayout
from tsvq_codec.limits import (
    MAX_FRAMES,
    MAX_GROUP_SLICES,
    MAX_JPEG_GROUP_FRAMES,
    MAX_NAME_BYTES,
    MAX_NAMES,
    MAX_PACKED_BYTES,
    MAX_PIECES,
)
from tsvq_codec.wire import Bytes, Reader, Writer

HASH_BYTES = 32
SHORT_HASH_BYTES = 8

# A piece's flags. Version 1 has the first four. Each from _WIDE to _POSITION announces a field.
_PNG, _PLANAR, _BIG_ENDIAN, _ALPHA = 1, 2, 4, 8
_SHORT_HASH, _REBUILT, _BY_FRAMES, _GZIP = 16, 32, 64, 128
_WIDE, _RESIZED, _SOURCE_HASH, _FILE_HASH, _COPIES = 256, 512, 1024, 2048, 4096
_TARGET, _POSITION, _JPEG = 8192, 16384, 32768
_ALL_FLAGS = {1: 2 * _ALPHA - 1, 2: 2 * _COPIES - 1, 3: 2 * _JPEG - 1}
_NO_NAME = Name()
_MOST_OFFSET = (1 << 62) - 1


class Piece(NamedTuple):
    names: tuple[Name, ...]  # identical files share their pieces
    source_bytes: int  # the size of the whole original file
    hash: bytes  # the SHA-256 of the piece's bytes, or its start
    number: int = 0
    out_of: int = 1
    first_slice: int = 0
    slices: int = 0
    layout: SampleLayout = SampleLayout()
    rebuilt: bool = False  # each slice becomes a compressed frame, by a recipe
    by_frames: bool = False  # the piece takes one number for each of its slices
    jpeg: bool = False  # the slices are JPEG codestreams, and not pixels
    position: int | None = None  # the bytes between the end of piece 0 and this piece
    # What follows describes the whole file, and is given in its piece 0 where it is needed.
    restored_bytes: int | None = None  # where the file does not come back as it was
    source_hash: bytes = b""  # the start of the original's SHA-256, likewise
    file_hash: bytes = b""  # the restored file's SHA-256, where that is not `hash`
    target: Target | None = None  # where the file has lost something

    @property
    def in_group(self) -> slice:
        return slice(self.first_slice, self.first_slice + self.slices)

    @property
    def next_number(self) -> int:
        return self.number + (max(self.slices, 1) if self.by_frames else 1)

    @property
    def frames(self) -> int:
        """Its slices, or 1 if it is a frame that is kept as it was."""
        is_between_ends = self.by_frames and 0 < self.number < self.out_of - 1
        return self.slices or int(is_between_ends)

    @property
    def file_bytes(self) -> int:
        """The size of the restored file, if this is its piece 0."""
        return self.source_bytes if self.restored_bytes is None else self.restored_bytes

    @property
    def deflated(self) -> bool:
        """Whether the restored bytes are a deflate stream, whose exact form is the decoder's."""
        return self.layout.png or self.layout.gzip

    def entries(self, mode: str, identifiers: Identifiers) -> list[Entry]:
        """One for each name of the file, if this is its piece 0. They do not say where it lies."""
        is_whole_hash = self.out_of == 1 and not self.deflated and len(self.hash) == HASH_BYTES
        sha256 = self.file_hash or (self.hash if is_whole_hash else b"")
        size, source_hash = self.file_bytes, self.source_hash
        return [
            Entry(*name, mode, size, sha256, source_hash, identifiers, target=self.target)
            for name in self.names
        ]


class Envelope(NamedTuple):
    """What a piece holds besides its slices."""

    head: Bytes = b""
    tail: Bytes = b""
    recipes: Sequence[Bytes] = ()  # of a rebuilt piece, one for each slice


class Body(NamedTuple):
    group: Bytes = b""
    spare: Bytes = b""  # a lossless group of alpha or of unused bits
    envelopes: Bytes = b""  # packed

    def write(self) -> bytearray:
        writer = Writer()
        writer.counted(self.group)
        writer.counted(self.spare)
        writer.raw(self.envelopes)
        return writer.data

    @classmethod
    def read(cls, data: Bytes) -> "Body":
        reader = Reader(data)
        return cls(reader.counted(), reader.counted(), reader.rest())


def join_envelopes(envelopes: Iterable[Envelope]) -> bytearray:
    """The bytes to be packed into a body."""
    writer = Writer()
    for envelope in envelopes:
        for part in (envelope.head, envelope.tail, *envelope.recipes):
            writer.counted(part)
    return writer.data


def read_envelopes(
    packed: Bytes, pieces: Sequence[Piece], find_dictionary: Callable[[bytes], Dictionary]
) -> list[Envelope]:
    reader = unpack(packed, find_dictionary=find_dictionary)
    envelopes = []
    for piece in pieces:
        head, tail = reader.counted(), reader.counted()
        recipes = [reader.counted() for _ in range(piece.slices if piece.rebuilt else 0)]
        envelopes.append(Envelope(head, tail, recipes))
    reader.end()
    return envelopes


def write_table(pieces: Sequence[Piece], named: bool) -> bytearray:
    """In a folder, which is `named`, the index has each file's whole hash, so a start will do."""
    table, names = Writer(), Writer()
    table.unsigned(len(pieces))
    last_target = None
    for piece in pieces:
        is_short = named or piece.out_of > 1
        _write_piece(table, piece, SHORT_HASH_BYTES if is_short else HASH_BYTES, last_target)
        last_target = piece.target or last_target
        for name in piece.names:
            name.write(names)
    if named:
        table.raw(pack(names.data))
    return table.data


def _write_piece(table: Writer, piece: Piece, hash_bytes: int, last_target: Target | None) -> None:
    layout, piece_hash = piece.layout, piece.hash[:hash_bytes]
    conditions = (
        (_PNG, layout.png),
        (_PLANAR, layout.planar),
        (_BIG_ENDIAN, layout.big_endian),
        (_ALPHA, layout.alpha),
        (_SHORT_HASH, len(piece_hash) == SHORT_HASH_BYTES),
        (_REBUILT, piece.rebuilt),
        (_BY_FRAMES, piece.by_frames),
        (_GZIP, layout.gzip),
        (_WIDE, layout.wide),
        (_RESIZED, piece.restored_bytes is not None),
        (_SOURCE_HASH, piece.source_hash),
        (_FILE_HASH, piece.file_hash),
        (_COPIES, len(piece.names) > 1),
        (_TARGET, piece.target),
        (_POSITION, piece.position is not None),
        (_JPEG, piece.jpeg),
    )
    flags = sum(flag for flag, holds in conditions if holds)
    table.unsigned(piece.source_bytes, piece.out_of, piece.number, piece.first_slice, piece.slices)
    table.unsigned(flags, layout.bits, layout.shift)
    table.raw(piece_hash)
    if layout.wide:
        table.unsigned(WIDE_TYPES.index(layout.wide))
        table.signed(layout.offset)
    if piece.restored_bytes is not None:
        table.unsigned(piece.restored_bytes)
    table.raw(piece.source_hash + piece.file_hash)
    if len(piece.names) > 1:
        table.unsigned(len(piece.names))
    if piece.target:
        table.counted(b"" if piece.target == last_target else piece.target.write())
    if piece.position is not None:
        table.unsigned(piece.position)


def read_table(table: Bytes, header: FileHeader) -> tuple[list[Piece], int]:
    """The pieces, and the bytes that their names take."""
    reader, named = Reader(table), header.kind == FOLDER
    count = reader.unsigned(MAX_PIECES if named or header.version > 1 else 1, least=1)
    pieces, taken, last_target = [], 0, None
    for _ in range(count):
        piece = _read_piece(reader, header.version, MAX_NAMES if named else 1, last_target)
        last_target = piece.target or last_target
        if header.version == 1 and count > 1 and piece.out_of > 1:
            raise FormatError("damaged: a number is out of range")
        if piece.slices and piece.first_slice < taken:
            raise FormatError("damaged: two pieces claim one slice")
        taken = max(taken, piece.in_group.stop)
        pieces.append(piece)
    name_bytes = reader.remaining
    if named:
        most_bytes = sum(len(piece.names) for piece in pieces) * (MAX_NAME_BYTES + 32)
        reader = unpack(reader.rest(), min(most_bytes, MAX_PACKED_BYTES))
        pieces = [
            piece._replace(names=tuple(Name.read(reader) for _ in piece.names)) for piece in pieces
        ]
    reader.end()
    return pieces, name_bytes


def _read_piece(reader: Reader, version: int, most_names: int, last_target: Target | None) -> Piece:
    """A piece whose names are still blank."""
    source_bytes, out_of = reader.unsigned(), reader.unsigned(MAX_FRAMES + 2, least=1)
    number = reader.unsigned(out_of - 1)
    first_slice, slices = reader.unsigned(), reader.unsigned()
    flags = reader.unsigned(_ALL_FLAGS[version])
    if max(first_slice, slices) > (MAX_JPEG_GROUP_FRAMES if flags & _JPEG else MAX_GROUP_SLICES):
        raise FormatError("damaged: a number is out of range")
    bits, shift = reader.unsigned(15), reader.unsigned(15)
    piece_hash = bytes(reader.raw(SHORT_HASH_BYTES if flags & _SHORT_HASH else HASH_BYTES))
    wide, offset = "", 0
    if flags & _WIDE:
        wide = WIDE_TYPES[reader.unsigned(len(WIDE_TYPES) - 1)]
        offset = reader.signed(-_MOST_OFFSET, _MOST_OFFSET)
    restored_bytes = reader.unsigned() if flags & _RESIZED else None
    source_hash = bytes(reader.raw(SHORT_HASH_BYTES)) if flags & _SOURCE_HASH else b""
    file_hash = bytes(reader.raw(HASH_BYTES)) if flags & _FILE_HASH else b""
    names = reader.unsigned(most_names, least=2) if flags & _COPIES else 1
    target = None
    if flags & _TARGET:
        written = reader.counted()
        target = last_target if last_target and not written else Target.read(written)
    position = reader.unsigned() if flags & _POSITION else None
    return Piece(
        (_NO_NAME,) * names,
        source_bytes,
        piece_hash,
        number,
        out_of,
        first_slice,
        slices,
        _layout(flags, bits, shift, wide, offset),
        bool(flags & _REBUILT),
        bool(flags & _BY_FRAMES),
        bool(flags & _JPEG),
        position,
        restored_bytes,
        source_hash,
        file_hash,
        target,
    )


@lru_cache
def _layout(flags: int, bits: int, shift: int, wide: str, offset: int) -> SampleLayout:
    return SampleLayout(
        png=bool(flags & _PNG),
        planar=bool(flags & _PLANAR),
        big_endian=bool(flags & _BIG_ENDIAN),
        alpha=bool(flags & _ALPHA),
        bits=bits,
        shift=shift,
        wide=wide,
        offset=offset,
        gzip=bool(flags & _GZIP),
    )
