"""Makes what can be made of a file of many frames that has lost some of its groups."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tsvq_codec.archive.read.files import Assembler, gzipped
from tsvq_codec.archive.read.frames import ITEM_TAG
from tsvq_codec.archive.read.records import LOST, ArchivedFile, Copies
from tsvq_codec.container.pieces import Piece
from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.describe import SEQUENCE_DELIMITER
from tsvq_codec.formats.dicom.editing import Editor
from tsvq_codec.formats.dicom.encapsulated import fragments_of
from tsvq_codec.formats.dicom.header import Header, parse_start
from tsvq_codec.formats.identify import frame_count, with_blank_frames
from tsvq_codec.hashing import chunks
from tsvq_codec.limits import MAX_CHANNELS
from tsvq_codec.wire import Bytes

Salvaged = tuple[Iterator[Bytes], list[int]]

_MOST_TIMES_THE_ARCHIVE = 1000  # that a file of JPEG may claim to be, and have its gaps filled


class _IntactFrames(Mapping[int, Bytes]):
    """Samples by frame number. They are decoded again when their turn comes."""

    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        self.places: dict[int, tuple[Copies, int]] = {}

    def __getitem__(self, number: int) -> Bytes:
        copies, in_piece = self.places[number]
        decoded, index = self._assembler.decoded(copies)
        return decoded.samples(index, slice(in_piece, in_piece + 1))

    def __iter__(self) -> Iterator[int]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


def salvage(assembler: Assembler, file: ArchivedFile) -> Salvaged | None:
    """The file with its lost frames blank, and their numbers from 0. None if no frame is left."""
    intact: dict[int, Copies] = {}
    for number, copies in sorted(file.places.items()):
        with suppress(*LOST):
            assembler.content(copies)
            intact[number] = copies
    with_slices = [copies for copies in intact.values() if copies[0].piece.slices]
    if file.out_of == 1 or 0 not in intact or not with_slices:
        return None
    if with_slices[0][0].piece.jpeg:
        return _salvage_jpeg(assembler, file, intact)
    head, layout = assembler.head_of(file), with_slices[0][0].piece.layout
    last, frames = intact.get(file.out_of - 1), _IntactFrames(assembler)
    try:
        count = frame_count(head)
    except InputError:
        return None
    for copies in with_slices:
        first = _first_frame(copies[0].piece, count)
        frames.places.update((first + n, (copies, n)) for n in range(copies[0].piece.slices))
    tail = b"".join(assembler.content(last)) if last else None
    restored, blank = with_blank_frames(head, frames, tail, layout)
    return gzipped(restored) if layout.gzip else restored, blank


def _salvage_jpeg(
    assembler: Assembler, file: ArchivedFile, intact: dict[int, Copies]
) -> Salvaged | None:
    if file.first_piece.file_bytes > _MOST_TIMES_THE_ARCHIVE * assembler.archive.size:
        return None
    pieces = [copies[0].piece for copies in intact.values()]
    numbers = {number for piece in pieces for number in range(piece.number, piece.next_number)}
    blank = [frame for frame in range(file.out_of - 2) if frame + 1 not in numbers]
    if any(piece.rebuilt for piece in pieces):
        return _with_grey_frames(assembler, intact, file.out_of), blank
    return _with_zeros(assembler, intact, file.first_piece.file_bytes), blank


def _with_zeros(assembler: Assembler, intact: dict[int, Copies], size: int) -> Iterator[Bytes]:
    """Every intact tile of a TIFF file stays at the offset that the file gives for it."""
    done = head_bytes = 0
    for number, copies in intact.items():
        start = min(head_bytes + (copies[0].piece.position or 0), size)
        yield from _zeros(start - done)
        parts = assembler.content(copies)
        yield from parts
        done = max(start, done) + sum(map(len, parts))
        head_bytes = head_bytes if number else done
    yield from _zeros(size - done)


def _zeros(count: int) -> Iterator[Bytes]:
    return chunks(lambda _, size: bytes(size), count)


def _with_grey_frames(
    assembler: Assembler, intact: dict[int, Copies], out_of: int
) -> Iterator[Bytes]:
    """A DICOM file with no offset table, and so with one fragment for each frame."""
    header = parse_start(bytes(assembler.content(intact[0])[0]))
    editor, grey = Editor(header), _item(_grey_jpeg(header))
    for tag in range(tags.EXTENDED_OFFSET_TABLE, tags.ENCAPSULATED_TOTAL_LENGTH + 1):
        editor.remove(tag)
    yield editor.result() + _item(b"")
    number = 1
    while number < out_of - 1:
        if number not in intact:
            yield grey
            number += 1
            continue
        decoded, index = assembler.decoded(intact[number])
        for frame in range(decoded.pieces[index].frames):
            yield _item(b"".join(fragments_of(bytes(decoded.frame(index, frame, threads=1)))))
        number = decoded.pieces[index].next_number
    yield from assembler.content(intact[number]) if number in intact else [SEQUENCE_DELIMITER]


def _item(fragment: bytes) -> bytes:
    padded = fragment + bytes(len(fragment) % 2)
    return ITEM_TAG + len(padded).to_bytes(4, "little") + padded


def _grey_jpeg(header: Header) -> bytes:
    """A frame whose coefficients are all zero. Each block takes two codes of one bit each."""

    def segment(marker: int, content: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    rows, columns, channels, bits = (
        header.word(tag) or 1
        for tag in (tags.ROWS, tags.COLUMNS, tags.SAMPLES_PER_PIXEL, tags.BITS_ALLOCATED)
    )
    components = range(1, min(channels, MAX_CHANNELS) + 1)
    frame = struct.pack(">BHHB", 8 if bits <= 8 else 12, rows, columns, len(components))
    frame += b"".join(bytes([component, 0x11, 0]) for component in components)
    scan = bytes([len(components), *(byte for each in components for byte in (each, 0)), 0, 63, 0])
    one_code = bytes([1, *[0] * 15, 0])
    blocks = math.ceil(rows / 8) * math.ceil(columns / 8) * len(components)
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, bytes([0, *[1] * 64])),  # quantization table
            segment(0xC0 if bits <= 8 else 0xC1, frame),
            segment(0xC4, b"\x00" + one_code + b"\x10" + one_code),  # Huffman tables
            segment(0xDA, scan),
            bytes(math.ceil(2 * blocks / 8)),
            b"\xff\xd9",
        ]
    )


def _first_frame(piece: Piece, frames: int) -> int:
    if piece.by_frames:
        return piece.number - 1
    # Version 1 numbers the groups. They are of even lengths, with the longer ones first.
    groups_before, (length, longer) = piece.number - 1, divmod(frames, piece.out_of - 1)
    return groups_before * length + min(groups_before, longer)


def frame_list(numbers: Sequence[int]) -> str:
    """Rising frame numbers as text, counted from 1 as DICOM counts them: "frames 3, 17-32"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1]:
            runs[-1][1:] = [number + 1]
        else:
            runs.append([number + 1])
    listed = ", ".join("-".join(map(str, run)) for run in runs)
    return f"frames {listed}" if len(numbers) > 1 else f"frame {listed or 'none'}"
