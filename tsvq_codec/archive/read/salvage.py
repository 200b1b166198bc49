"""Makes what can be made of a multi-frame file that has lost some of its groups."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.deflating import gzipped
from tsvq_codec.archive.read.catalogue import ArchivedFile
from tsvq_codec.archive.read.records import decode_record, open_record
from tsvq_codec.archive.read.unpacker import LOST
from tsvq_codec.archive.write.frames import ScratchFile
from tsvq_codec.container.pieces import Piece
from tsvq_codec.errors import InputError
from tsvq_codec.formats.identify import frame_count, with_blank_frames
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.wire import Bytes


class _IntactFrames(Mapping[int, Bytes]):
    """Samples by frame number. They wait in a scratch file, since a loop may not fit in memory."""

    def __init__(self) -> None:
        self._scratch = ScratchFile(in_memory=False)
        self._numbers: set[int] = set()
        self._frame_bytes = 0

    def add(self, first: int, count: int, samples: Bytes) -> None:
        self._frame_bytes = len(samples) // count
        self._scratch.write(first * self._frame_bytes, samples)
        self._numbers.update(range(first, first + count))

    def __getitem__(self, number: int) -> Bytes:
        return self._scratch.read(number * self._frame_bytes, self._frame_bytes)

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def salvage(
    archive: Archive, file: ArchivedFile, threads: int
) -> tuple[Iterator[Bytes], list[int]] | None:
    """The file with its lost frames blank, and their numbers from 0. None if no frame is left."""
    if file.out_of == 1:
        return None
    head, tail, layout, frames = None, None, SampleLayout(), _IntactFrames()
    places = (place for number in sorted(file.places) for place in file.places[number])
    for data in dict.fromkeys(place.record for place in places):
        with suppress(InputError, *LOST):
            decoded = decode_record(archive, open_record(data), threads)
            for index, piece in enumerate(data.pieces):
                if piece.names != file.names:
                    continue
                start, _, end = decoded.content(index, threads)
                if piece.number == 0:
                    head = bytes(start)
                elif piece.next_number == piece.out_of:
                    tail = bytes(start) + bytes(end)
                if head is not None and piece.slices:
                    first = _first_frame(piece, frame_count(head))
                    frames.add(first, piece.slices, decoded.samples(index))
                    layout = piece.layout
    if head is None or not frames:
        return None
    parts, blank = with_blank_frames(head, frames, tail, layout)
    return gzipped(parts) if layout.gzip else parts, blank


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
