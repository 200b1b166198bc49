"""Turns one data record back into pixels, and its pieces back into bytes."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tsvq_codec.archive.read.catalogue import DataRecord
from tsvq_codec.codecs.group_decoder import decode_group, describe_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.memory import MemoryBudget, working_bytes
from tsvq_codec.container.pieces import Body, Envelope, Piece, hash_of, read_envelopes
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.samples import join_samples
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive

_WRONG_HASH = "damaged: the restored bytes do not match their hash"
_decoding_budget = MemoryBudget()  # shared by all the archives that are being read


class OpenedRecord(NamedTuple):
    """A record whose body has been read and checked, and not decoded."""

    data: DataRecord
    body: Body
    header: GroupHeader | None

    def mode_of(self, piece: Piece) -> str:
        if self.header is None or not piece.slices:
            return "stored"
        is_approximated = any(largest for _, _, largest in self.header.errors[piece.in_group])
        return self.header.mode if is_approximated else "lossless"

    def frame_bytes(self, piece: Piece) -> int:
        """The bytes of one slice's samples."""
        if self.header is None:
            return 0
        _, channels, rows, columns = self.header.shape
        sample_bytes = np.dtype(piece.layout.wide or self.header.dtype).itemsize
        return (channels + piece.layout.alpha) * rows * columns * sample_bytes


class DecodedRecord(NamedTuple):
    pieces: list[Piece]
    envelopes: list[Envelope]
    values: Pixels | None
    spare: Pixels | None

    def samples(self, index: int, frame: int | None = None) -> Bytes:
        """Those of a piece, or of one of its frames."""
        piece = self.pieces[index]
        if self.values is None or not piece.slices:
            return b""
        frames = slice(None) if frame is None else slice(frame, frame + 1)
        spare = None if self.spare is None else self.spare[piece.in_group][frames]
        return join_samples(self.values[piece.in_group][frames], spare, piece.layout)

    def content(self, index: int, threads: int = 1) -> tuple[Bytes, Bytes, Bytes]:
        """A piece's head, frames and tail, checked against its hash."""
        piece, envelope, frames = self.pieces[index], self.envelopes[index], self.samples(index)
        if piece.rebuilt and self.values is not None:
            from tsvq_codec.codestreams.recipe import rebuild

            _, channels, rows, columns = self.values.shape
            samples = np.frombuffer(frames, self.values.dtype.newbyteorder("<"))
            each = zip(envelope.recipes, samples.reshape(-1, rows, columns, channels), strict=True)
            frames = b"".join(rebuild(recipe, frame, threads) for recipe, frame in each)
        content = (envelope.head, frames, envelope.tail)
        if not hash_of(content).startswith(piece.hash):
            raise FormatError(_WRONG_HASH)
        return content


def open_record(data: DataRecord) -> OpenedRecord:
    body = Body.read(data.reader.body(data.record))
    header = describe_group(body.group) if body.group else None
    spare = describe_group(body.spare) if body.spare else None
    spare_fits = spare is None or (header is not None and spare.dtype == header.dtype)
    if not (spare_fits and all(_fits(piece, header, spare) for piece in data.pieces)):
        raise FormatError("damaged: a piece does not fit its group")
    return OpenedRecord(data, body, header)


def envelopes_of(archive: "Archive", opened: OpenedRecord) -> list[Envelope]:
    return read_envelopes(opened.body, opened.data.pieces, archive.find_dictionary)


def decode_record(archive: "Archive", opened: OpenedRecord, threads: int) -> DecodedRecord:
    body, envelopes = opened.body, envelopes_of(archive, opened)
    with _decoding_budget.reserved(working_bytes(opened.header.shape) if opened.header else 0):
        values = decode_group(body.group, archive.find_model, threads) if body.group else None
        spare = decode_group(body.spare, archive.find_model, threads) if body.spare else None
    return DecodedRecord(opened.data.pieces, envelopes, values, spare)


def checked_as_a_whole(parts: Iterable[Bytes], first: Piece) -> Iterator[Bytes]:
    """A file's content. It ends in an error unless it has the hash that its piece 0 gives."""
    if not first.file_hash or first.deflated:
        yield from parts
        return
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
        yield part
    if digest.digest() != first.file_hash:
        raise FormatError(_WRONG_HASH)


def group_of_frame(archive: "Archive", name: str, frame: int) -> tuple[Bytes, int] | None:
    """The coded group that holds a frame of a file, and the frame's slice in it."""
    for copies in archive.catalogue_of([name]).files[name].in_order() or ():
        piece = copies[0].piece
        if frame < piece.slices:
            return open_record(copies[0].record).body.group, piece.first_slice + frame
        frame -= piece.slices
    return None


def _fits(piece: Piece, header: GroupHeader | None, spare: GroupHeader | None) -> bool:
    layout = piece.layout
    slices, channels, rows, columns = header.shape if header else (0, 0, 0, 0)
    if piece.in_group.stop > slices or (layout.png and piece.slices != 1):
        return False
    if layout.alpha and not (layout.png and spare):
        return False
    if layout.wide and (layout.png or layout.bits):
        return False
    is_plain = not (layout.png or layout.planar or layout.big_endian or layout.wide)
    if piece.rebuilt and not (piece.slices and is_plain):
        return False
    if header is None or not piece.slices:
        return True
    if spare and spare.shape != (slices, 1 if layout.alpha else channels, rows, columns):
        return False
    return layout.bits + layout.shift <= 8 * header.dtype.itemsize
