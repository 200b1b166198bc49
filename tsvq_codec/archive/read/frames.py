"""Turns the body of one data record back into frames, and its pieces back into bytes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.archive.read.records import LOST, ArchivedFile, DataRecord, SharedRecords
from tsvq_codec.codecs.group_decoder import decode_group, describe_group
from tsvq_codec.codecs.group_header import GroupHeader, is_wide
from tsvq_codec.codecs.memory import MemoryBudget, working_bytes
from tsvq_codec.container.packed import has_checksum
from tsvq_codec.container.pieces import Body, Envelope, Piece, read_envelopes
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.identify import read_identifiers
from tsvq_codec.formats.png import png_data
from tsvq_codec.formats.samples import join_samples
from tsvq_codec.hashing import hash_of
from tsvq_codec.limits import MAX_FRAGMENTS
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader

# Frames that the encoder has just rebuilt and compared with their sources, by `proof_key`. Each
# value reads the frame from its source again, which spares verification a second rebuilding.
Proofs = Mapping[bytes, Callable[[], Bytes]]

WRONG_HASH = "damaged: the restored bytes do not match their hash"
ITEM_TAG = b"\xfe\xff\x00\xe0"  # starts a fragment in a DICOM file

_GROUP_HEADER_BYTES = 512
_decoding_budget = MemoryBudget()  # shared by all the archives that are being read


class GroupSize(NamedTuple):
    slices: int = 0
    pixels: int = 0
    pixel_bytes: int = 0
    working_bytes: int = 0  # the memory that decoding takes


class OpenedRecord(NamedTuple):
    """A record whose body has been read and checked, and not decoded."""

    data: DataRecord
    body: Body
    header: GroupHeader | None  # of a group of pixels
    size: GroupSize

    def mode_of(self, piece: Piece) -> str:
        if not piece.slices:
            return "stored"
        if self.header and any(largest for _, _, largest in self.header.errors[piece.in_group]):
            # A group that was coded again, exactly, no longer tells how the errors came about.
            return piece.target.mode if piece.target else self.header.mode
        return "lossless"


class DecodedRecord(NamedTuple):
    pieces: list[Piece]
    envelopes: list[Envelope]
    values: Pixels | None = None
    spare: Pixels | None = None
    codestreams: Sequence[bytes] = ()

    @property
    def held_bytes(self) -> int:
        pixel_bytes = sum(part.nbytes for part in (self.values, self.spare) if part is not None)
        parts = (part for each in self.envelopes for part in (each.head, each.tail, *each.recipes))
        return pixel_bytes + sum(map(len, parts)) + sum(map(len, self.codestreams))

    def samples(self, index: int, frames: slice = slice(None)) -> Bytes:
        """Those of a piece of pixels, or of some of its frames."""
        assert self.values is not None
        piece = self.pieces[index]
        spare = None if self.spare is None else self.spare[piece.in_group][frames]
        return join_samples(self.values[piece.in_group][frames], spare, piece.layout)

    def frame(self, index: int, frame: int, threads: int, proofs: Proofs | None = None) -> Bytes:
        """The bytes that one frame of a piece has in its file."""
        piece, envelope = self.pieces[index], self.envelopes[index]
        if not piece.slices:
            return envelope.head
        if piece.jpeg:
            codestream = self.codestreams[piece.first_slice + frame]
            return (
                _in_fragments(codestream, envelope.recipes[frame]) if piece.rebuilt else codestream
            )
        assert self.values is not None
        samples = self.samples(index, slice(frame, frame + 1))
        if not piece.rebuilt:
            return samples
        _, channels, rows, columns = self.values.shape
        words = np.frombuffer(samples, self.values.dtype.newbyteorder("<"))
        words, recipe = words.reshape(rows, columns, channels), envelope.recipes[frame]
        if proofs and (read_source := proofs.get(proof_key(recipe, words))):
            return read_source()
        from tsvq_codec.codestreams.recipe import rebuild

        return rebuild(recipe, words, threads)

    def content(
        self,
        index: int,
        threads: int,
        deflate: bool = True,
        proofs: Proofs | None = None,
        whole_hash: bytes = b"",
    ) -> list[Bytes]:
        """A piece's bytes, checked against its hash, or against a `whole_hash` that begins so."""
        piece, envelope = self.pieces[index], self.envelopes[index]
        if piece.rebuilt or piece.jpeg:
            frames = [self.frame(index, n, threads, proofs) for n in range(piece.slices)]
        else:
            frames = [self.samples(index)] if piece.slices else []
        expected = whole_hash if whole_hash.startswith(piece.hash) else piece.hash
        if not hash_of([envelope.head, *frames, envelope.tail]).startswith(expected):
            raise FormatError(WRONG_HASH)
        if deflate and piece.layout.png and self.values is not None:
            frames = [png_data(frames[0], rows=self.values.shape[2])]
        return [envelope.head, *frames, envelope.tail]


def _in_fragments(codestream: bytes, recipe: Bytes) -> bytes:
    """As DICOM items. The recipe has the length of each but the last."""
    lengths, rest, items = Reader(recipe), Reader(codestream), bytearray()
    for _ in range(MAX_FRAGMENTS):
        is_last = not lengths.remaining
        fragment = rest.rest() if is_last else rest.raw(lengths.unsigned())
        items += ITEM_TAG + len(fragment).to_bytes(4, "little") + fragment
        if is_last:
            return bytes(items)
    raise FormatError("damaged: a number is out of range")


def proof_key(recipe: Bytes, samples: NDArray[Any]) -> bytes:
    """A hash of all that rebuilding a frame depends on. `samples` are rows x columns x channels."""
    form = f"{samples.shape} {samples.itemsize} {len(recipe)} ".encode()
    return hash_of([form, recipe, samples.data.cast("B")])


def open_record(data: DataRecord) -> OpenedRecord:
    body = Body.read(data.reader.body(data.record))
    header, size = _describe(body.group, data.pieces)
    spare = describe_group(body.spare) if body.spare else None
    spare_fits = spare is None or (header is not None and spare.dtype == header.dtype)
    if not (spare_fits and all(_fits(piece, size.slices, header, spare) for piece in data.pieces)):
        raise FormatError("damaged: a piece does not fit its group")
    return OpenedRecord(data, body, header, size)


def decode_record(shared: SharedRecords, opened: OpenedRecord, threads: int) -> DecodedRecord:
    body, pieces = opened.body, opened.data.pieces
    envelopes = read_envelopes(body.envelopes, pieces, shared.find_dictionary)
    if not body.group:
        return DecodedRecord(pieces, envelopes)
    with _decoding_budget.reserved(opened.size.working_bytes):
        if opened.header is None:
            from tsvq_codec.codestreams.lossy_jpeg.decoder import decode_frames

            return DecodedRecord(pieces, envelopes, codestreams=decode_frames(body.group))
        values = decode_group(body.group, shared.find_model, threads)
        spare = decode_group(body.spare, shared.find_model, threads) if body.spare else None
    return DecodedRecord(pieces, envelopes, values, spare)


def envelopes_of(shared: SharedRecords, data: DataRecord) -> list[Envelope]:
    """Where they have a checksum of their own, the group before them is not even read."""
    reader, record = data.reader, data.record
    if reader.header.version > 2 and not record.chunked and any(p.slices for p in data.pieces):
        with suppress(FormatError):
            start = Reader(reader.peek(record, 0, _GROUP_HEADER_BYTES))
            group_bytes = start.unsigned()
            rest = Reader(reader.peek(record, start.position + group_bytes, record.body_bytes))
            _spare, packed = rest.counted(), rest.rest()
            if has_checksum(packed):
                return read_envelopes(packed, data.pieces, shared.find_dictionary)
    return read_envelopes(open_record(data).body.envelopes, data.pieces, shared.find_dictionary)


def identifiers_of(shared: SharedRecords, file: ArchivedFile, head: Bytes) -> Identifiers:
    """From its head or, where a stored file's header goes on past that, from further pieces."""
    if file.out_of > 1 and not file.first_piece.by_frames:
        with suppress(*LOST):
            later = (copies[0] for copies in file.pieces()[1:])
            heads = (envelopes_of(shared, data)[index].head for data, index in later)
            return read_identifiers(chain([head], heads))
    return read_identifiers([head])


def decoding_bytes(data: DataRecord) -> int:
    """What restoring a record takes, judged by the start of its body, which is not yet checked."""
    try:
        start = Reader(data.reader.peek(data.record, 0, _GROUP_HEADER_BYTES))
        if start.unsigned():
            _, size = _describe(start.rest(), data.pieces)
            return size.working_bytes + 3 * size.pixel_bytes
    except LOST:
        return 0
    return 3 * sum(piece.source_bytes // piece.out_of for piece in data.pieces)


def _describe(group: Bytes, pieces: Sequence[Piece]) -> tuple[GroupHeader | None, GroupSize]:
    if not group:
        return None, GroupSize()
    if any(piece.jpeg for piece in pieces):
        from tsvq_codec.codestreams.lossy_jpeg.decoder import describe_frames

        facts = describe_frames(group)
        return None, GroupSize(facts.frames, facts.pixels, facts.pixel_bytes, facts.working_bytes)
    header = describe_group(group)
    slices, channels, rows, columns = header.shape
    sample_bytes = max(np.dtype(piece.layout.wide or header.dtype).itemsize for piece in pieces)
    channels += any(piece.layout.alpha for piece in pieces)
    pixels = slices * rows * columns
    pixel_bytes = pixels * channels * sample_bytes
    memory_bytes = working_bytes(header.shape, None, header.dtype.itemsize)
    return header, GroupSize(slices, pixels, pixel_bytes, memory_bytes)


def _fits(piece: Piece, slices: int, header: GroupHeader | None, spare: GroupHeader | None) -> bool:
    layout = piece.layout
    if piece.in_group.stop > slices or (layout.png and piece.slices != 1):
        return False
    if layout.alpha and not (layout.png and spare):
        return False
    if layout.wide and (layout.png or layout.bits):
        return False
    is_plain = not (layout.png or layout.planar or layout.big_endian or layout.wide)
    if (piece.rebuilt or piece.jpeg) and not (piece.slices and is_plain):
        return False
    if not piece.slices:
        return True
    if header is None:
        return piece.jpeg and not layout.bits
    _, channels, rows, columns = header.shape
    if spare and spare.shape != (slices, 1 if layout.alpha else channels, rows, columns):
        return False
    if is_wide(header.dtype):
        return not (piece.rebuilt or layout.bits or layout.wide or layout.png)
    return layout.bits + layout.shift <= 8 * header.dtype.itemsize
