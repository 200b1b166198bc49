"""Makes what can be made of a file of many frames that has lost some of its groups."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tsvq_codec.archive.read.files import Assembler, gzipped
from tsvq_codec.archive.read.records import LOST, ArchivedFile, Copies
from tsvq_codec.container.pieces import Piece
from tsvq_codec.errors import InputError
from tsvq_codec.formats.identify import frame_count, with_blank_frames
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.wire import Bytes

Salvaged = tuple[Iterator[Bytes], list[int]]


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
    if file.out_of == 1:
        return None
    head, tail, layout, frames = None, None, SampleLayout(), _IntactFrames(assembler)
    for _, copies in sorted(file.places.items()):
        with suppress(InputError, *LOST):
            piece, parts = copies[0].piece, assembler.content(copies)
            if piece.number == 0:
                head = bytes(parts[0])
            elif piece.next_number == piece.out_of:
                tail = bytes(parts[0]) + bytes(parts[-1])
            if head is not None and piece.slices:
                first, layout = _first_frame(piece, frame_count(head)), piece.layout
                frames.places.update((first + n, (copies, n)) for n in range(piece.slices))
    if head is None or not frames:
        return None
    restored, blank = with_blank_frames(head, frames, tail, layout)
    return gzipped(restored) if layout.gzip else restored, blank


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
