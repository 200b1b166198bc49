"""Turns a file's coded segments into its pieces, with the labels and hashes of the whole file."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from tsvq_codec.archive.deflating import gzipped
from tsvq_codec.archive.write.group_coding import CodedFrameStats, CodedSegment
from tsvq_codec.archive.write.sharing import InputFile, source_hash
from tsvq_codec.container.index import MODES
from tsvq_codec.container.pieces import SHORT_HASH_BYTES, Envelope, Piece, hash_of, size_and_hash
from tsvq_codec.formats.identify import label_lossy
from tsvq_codec.formats.image import Approximation, Image
from tsvq_codec.formats.png import png_data
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.wire import Bytes


class FilledPiece(NamedTuple):
    piece: Piece
    envelope: Envelope


def mode_of(stats: Iterable[CodedFrameStats]) -> str:
    return max((each.mode for each in stats), key=MODES.index)


def labelled(
    image: Image, ends: tuple[bytes, bytes], stats: Sequence[CodedFrameStats], keep_uid: bool
) -> tuple[bytes, bytes]:
    """The file's head and tail, which say so if its frames were approximated."""
    max_error = max(each.max_error for each in stats)
    if not max_error:
        return ends
    approximation = Approximation(
        image.shape[0] * image.frame_bytes / sum(each.coded_bytes for each in stats),
        max_error,
        min(each.low for each in stats),
        max(each.high for each in stats),
        b"".join(each.digest for each in stats),
    )
    return label_lossy(image, *ends, approximation, keep_uid)


def whole_file(
    file: InputFile, ends: tuple[bytes, bytes], coded: CodedSegment, altered: bool
) -> FilledPiece:
    """The one piece of a file whose frames are one segment."""
    head, tail = ends
    content = (head, coded.restored, tail)
    piece = _with_slices(Piece(file.names, file.source.size, hash_of(content)), coded)
    if piece.deflated:
        size, file_hash = restored_size_and_hash(coded.segment.run.image, ends, [coded.restored])
        piece = _altered(piece._replace(file_hash=file_hash), file, size)
    elif altered:
        piece = _altered(piece, file, sum(map(len, content)))
    return FilledPiece(piece, Envelope(head, tail, coded.segment.recipes))


def frames_of_file(file: InputFile, coded: CodedSegment) -> FilledPiece:
    """The piece of a segment. Its number follows from its first frame, for the head is piece 0."""
    run = coded.segment.run
    piece = _part_of(file, run.image, 1 + run.first, coded.restored)
    if coded.segment.problem:
        return FilledPiece(piece, Envelope(head=coded.restored))
    return FilledPiece(_with_slices(piece, coded), Envelope(recipes=coded.segment.recipes))


def ends_of_file(
    file: InputFile, image: Image, ends: tuple[bytes, bytes], frames: Iterable[Bytes] | None
) -> list[FilledPiece]:
    """The first and last pieces of a file whose frames are pieces of their own.

    `frames` are the restored samples in order, or None if the file comes back byte for byte.
    """
    head, tail = ends
    first = _part_of(file, image, 0, head)
    if frames is None:
        first = first._replace(file_hash=source_hash(file.source))
    else:
        size, file_hash = restored_size_and_hash(image, ends, frames)
        first = _altered(
            first._replace(file_hash=file_hash, layout=SampleLayout(gzip=image.layout.gzip)),
            file,
            size,
        )
    last = _part_of(file, image, 1 + image.shape[0], tail)
    return [FilledPiece(first, Envelope(head)), FilledPiece(last, Envelope(tail))]


def restored_size_and_hash(
    image: Image, ends: tuple[bytes, bytes], frames: Iterable[Bytes]
) -> tuple[int, bytes]:
    """Those of the file that a decoder writes from this content."""
    if image.layout.png:
        frames = (png_data(samples, rows=image.shape[2]) for samples in frames)
    parts: Iterable[Bytes] = chain(ends[:1], frames, ends[1:])
    return size_and_hash(gzipped(parts) if image.layout.gzip else parts)


def _part_of(file: InputFile, image: Image, number: int, content: Bytes) -> Piece:
    out_of = image.shape[0] + 2
    return Piece(file.names, file.source.size, hash_of([content]), number, out_of, by_frames=True)


def _with_slices(piece: Piece, coded: CodedSegment) -> Piece:
    return piece._replace(
        first_slice=coded.first_slice,
        slices=coded.slices,
        layout=coded.layout,
        rebuilt=bool(coded.segment.recipes),
    )


def _altered(piece: Piece, file: InputFile, restored_bytes: int) -> Piece:
    """The original's hash lets a later run see that this file is already archived."""
    start_of_hash = source_hash(file.source)[:SHORT_HASH_BYTES]
    return piece._replace(restored_bytes=restored_bytes, source_hash=start_of_hash)
