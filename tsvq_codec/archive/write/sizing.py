"""Estimates of size, by which the packer meets a rate and picks the smaller of two codings."""

from collections.abc import Iterable, Sequence

from tsvq_codec.codecs.group_encoder import CodedGroup
from tsvq_codec.container.framing import FOLDER, FileHeader, framing_bytes
from tsvq_codec.container.names import Name
from tsvq_codec.container.packed import Dictionary, pack_files, quick_size
from tsvq_codec.container.pieces import HASH_BYTES, SHORT_HASH_BYTES, Piece, piece_bytes
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import Run
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.wire import Bytes

_MOST_LABEL_BYTES = 1024  # what labels add to a header, before packing
_MOST_TABLE_BYTES = (1 << 14) - 1
# What labels add to a record once they are packed: for its first file, and for each other.
_PACKED_LABEL_BYTES = 400, 64
# Loss saves a sixteenth of the raw pixels' bytes, or more, on all but flat pictures.
_LEAST_SAVED_SHARE = 1 / 16
# A quick estimate of storing is checked with the real compressor where coding wins by less than
# these shares: of a lossless codestream, which LZMA hardly shrinks, and of anything else.
_CLOSE_CALL_LOSSLESS, _CLOSE_CALL = 0.93, 0.5
_LEAST_HEAVY_HEADER_BYTES, _HEAVY_HEADER_SHARE = 1500, 0.2


def record_overhead(
    header: FileHeader, runs: Sequence[Run], budget_bytes: int, chunked: bool
) -> int:
    """The most that a record adds to its lossy group, apart from names and headers."""
    table_bytes, body_bytes = 1, budget_bytes
    for run in runs:
        image = run.image
        pixel_bytes = image.shape[0] * image.frame_bytes
        is_whole = run.frames == image.shape[0]
        is_short = header.kind == FOLDER or not is_whole
        piece = Piece(
            (Name(),),
            image.source.size,
            bytes(SHORT_HASH_BYTES if is_short else HASH_BYTES),
            number=0 if is_whole else 1 + run.first,
            out_of=1 if is_whole else 2 + image.shape[0],
            layout=image.layout,
        )
        if is_whole:
            piece = piece._replace(
                restored_bytes=image.source.size + pixel_bytes + _MOST_LABEL_BYTES,
                source_hash=bytes(SHORT_HASH_BYTES),
                file_hash=bytes(HASH_BYTES if piece.deflated else 0),
            )
        table_bytes += piece_bytes(piece)
        body_bytes += _MOST_LABEL_BYTES + max(0, image.source.size - pixel_bytes)
    length_bytes = 2 * -(-body_bytes.bit_length() // 7)  # of the two groups within the body
    number = MAX_FILES if header.has_markers else 1
    framing = framing_bytes(header, number, _MOST_TABLE_BYTES, body_bytes, chunked)
    return table_bytes + length_bytes + framing


def labels_may_outweigh(group: CodedGroup, files: int) -> bool:
    """Whether a lossy group is so small that its files could take fewer bytes without loss."""
    first, other = _PACKED_LABEL_BYTES
    return _LEAST_SAVED_SHARE * group.pixels.nbytes < first + other * (files - 1)


def headers_weigh(packed_bytes: int, group: CodedGroup, dictionary: Dictionary | None) -> bool:
    """Whether a record's headers are enough of it to be worth the time of the stronger packer."""
    least_bytes = max(_LEAST_HEAVY_HEADER_BYTES, _HEAVY_HEADER_SHARE * len(group.data))
    return dictionary is None and group.header.mode == "lossless" and packed_bytes > least_bytes


def stored_bytes(blocks: Iterable[Bytes], coded_bytes: int, image: Image, effort: str) -> int:
    """What a compressed file takes if it is stored: exactly, where that is near `coded_bytes`."""
    total = 0
    for block in blocks:
        size = quick_size(block)
        share_of_coded = coded_bytes * min(1, len(block) / image.source.size)
        is_dense = image.rebuildable and size > _CLOSE_CALL * len(block)
        if (_CLOSE_CALL_LOSSLESS if is_dense else _CLOSE_CALL) * size < share_of_coded <= size:
            size = len(pack_files(block, effort))
        total += size
    return total
