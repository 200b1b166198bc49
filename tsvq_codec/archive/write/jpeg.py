"""Codes frames that are lossy JPEG as codestreams, and not as pixels, so every byte comes back."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tsvq_codec.archive.write.frames import (
    CodedFrames,
    Ends,
    FrameCoder,
    FrameStats,
    PackingContext,
    Segment,
    frames_piece,
)
from tsvq_codec.archive.write.plan import InputFile, files_a_record, kind_of
from tsvq_codec.archive.write.stored import STORED_RECORD_BYTES
from tsvq_codec.codestreams.lossy_jpeg.decoder import MAX_GROUP_BYTES, working_bytes
from tsvq_codec.codestreams.lossy_jpeg.encoder import encode_frames, group_lengths
from tsvq_codec.formats.dicom.encapsulated import fragments_of
from tsvq_codec.formats.dicom.rebuilding import frame_bounds
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.limits import MAX_FRAMES
from tsvq_codec.options import EncodeOptions
from tsvq_codec.threads import Workers
from tsvq_codec.wire import Writer

# A file's ends are written twice. More than this before or after a TIFF's tiles is taken for
# another picture, and is written once, as the bytes between the tiles are.
_MOST_END_BYTES = 1 << 18
# A larger file is not put aside to see whether it would be smaller stored, which is very rare.
_MOST_COMPARED_BYTES = 1 << 26


class _Run(NamedTuple):
    """Consecutive frames of one file, or bytes between its frames, which count as one frame."""

    file: InputFile
    bounds: Sequence[int]  # where each frame starts in the file, and where the last one ends
    frame_samples: int = 0  # of the largest; 0 for bytes between frames
    tables: bytes = b""  # that abbreviated codestreams leave out
    first: int = 0

    @property
    def frames(self) -> int:
        return len(self.bounds) - 1


def jpeg_coders(files: Sequence[InputFile], options: EncodeOptions) -> Iterator[FrameCoder]:
    """One for each file, but files of one frame share a group with others of their kind."""
    stills: dict[object, list[_Run]] = defaultdict(list)
    for file in files:
        try:
            runs = _cut_into_groups(file, options.group)
        except Unmodelled as error:
            yield _JpegCoder([], [(file, str(error))])
            continue
        if len(runs) == 1 and runs[0].frames == 1:
            stills[kind_of(file), _is_loop(file), runs[0].tables] += runs
        else:
            yield _JpegCoder([[run] for run in runs])
    for runs in stills.values():
        runs.sort(key=lambda run: _place_of(run.file))
        sizes = [run.file.source.size for run in runs]
        lengths = group_lengths(sizes, _is_loop(runs[0].file), files_a_record(options))
        for start, stop in pairwise(accumulate(lengths, initial=0)):
            yield _JpegCoder([runs[start:stop]])


def jpeg_bytes(files: Sequence[InputFile], context: PackingContext) -> float:
    """What the frames of these files take if they are coded so; infinity if they cannot be."""
    total = 0
    for coder in jpeg_coders(files, context.options):
        if coder.unreadable:
            return math.inf
        coder.prepare(context, Workers())
        total += sum(len(coder.code(index, 1).data) for index in range(len(coder.groups)))
    return total


def _place_of(file: InputFile) -> tuple[int, int]:
    return file.info.identifiers.position_um, file.info.identifiers.number


def _is_loop(file: InputFile) -> bool:
    """Whether each frame is likely to resemble the one before."""
    return file.info.image is not None and not file.info.image.tiles


def _cut_into_groups(file: InputFile, most_frames: int | None) -> list[_Run]:
    groups, count = [], 0
    for run in _runs_of(file):
        sizes = [end - start for start, end in pairwise(run.bounds)]
        if max(sizes) > MAX_GROUP_BYTES // 2:
            raise Unmodelled(f"a JPEG frame of more than {MAX_GROUP_BYTES // 2} bytes")
        lengths = group_lengths(sizes, _is_loop(file), most_frames) if run.frame_samples else [1]
        for start, stop in pairwise(accumulate(lengths, initial=0)):
            groups.append(run._replace(bounds=run.bounds[start : stop + 1], first=count + start))
        count += run.frames
    if count > MAX_FRAMES:
        raise Unmodelled(f"more frames than the limit of {MAX_FRAMES}")
    return groups


def _runs_of(file: InputFile) -> Iterator[_Run]:
    """All of the file but for its ends."""
    if image := file.info.image:
        yield _Run(file, frame_bounds(image), image.frame_bytes // image.sample_bytes)
        return
    found = file.info.jpeg_runs
    position = found[0].start if found[0].start <= _MOST_END_BYTES else 0
    for run in found:
        yield from _bytes_between(file, position, run.start)
        bounds = list(accumulate(run.sizes, initial=run.start))
        yield _Run(file, bounds, run.frame_samples, run.tables)
        position = bounds[-1]
    if file.source.size - position > _MOST_END_BYTES:
        yield from _bytes_between(file, position, file.source.size)


def _bytes_between(file: InputFile, start: int, end: int) -> Iterator[_Run]:
    for bounds in pairwise([*range(start, end, STORED_RECORD_BYTES), end]):
        yield _Run(file, bounds)


class _JpegCoder(FrameCoder):
    groups: list[list[_Run]]

    def __init__(
        self, groups: list[list[_Run]], unreadable: Sequence[tuple[InputFile, str]] = ()
    ) -> None:
        self.groups, self.unreadable = groups, unreadable
        self.long_file = groups[0][0].file if len(groups) > 1 else None
        runs = [run for group in groups for run in group]
        self._first_runs = {run.file: run for run in reversed(runs)}
        self._last_runs = {run.file: run for run in runs}
        sizes = (sum(run.bounds[-1] - run.bounds[0] for run in group) for group in groups)
        samples = max((run.frame_samples for run in runs), default=0)
        self.working_bytes = working_bytes(samples, max(sizes, default=0))

    def ends(self, file: InputFile) -> Ends:
        head_end, tail_start = self._first_runs[file].bounds[0], self._last_runs[file].bounds[-1]
        return file.source.read(0, head_end), file.source.read(tail_start, file.source.size)

    def keeps_form(self, file: InputFile) -> bool:
        return True

    def may_be_smaller_stored(self, file: InputFile) -> bool:
        return file.source.size <= _MOST_COMPARED_BYTES

    def code(self, index: int, threads: int) -> CodedFrames:
        runs = self.groups[index]
        segments = list(map(self._read, runs))
        if not runs[0].frame_samples:
            return CodedFrames([segments[0]._replace(stats=FrameStats("stored"))])
        codestreams: list[bytes] = []
        for n, (run, segment) in enumerate(zip(runs, segments, strict=True)):
            is_dicom, first_slice = run.file.info.image is not None, len(codestreams)
            frames = [fragments_of(bytes(f)) if is_dicom else [f] for f in segment.restored]
            codestreams += map(b"".join, frames)
            piece = segment.piece._replace(
                first_slice=first_slice, slices=run.frames, rebuilt=is_dicom, jpeg=True
            )
            recipes = [_recipe(list(map(len, fragments))) for fragments in frames if is_dicom]
            segments[n] = segment._replace(piece=piece, recipes=recipes)
        loop, effort = _is_loop(runs[0].file), self.context.options.effort
        data, stored = encode_frames(codestreams, effort, loop=loop, tables=runs[0].tables)
        # A long file's earlier records may be written, so it is too late to turn it down.
        is_useless = len(stored) == len(codestreams) and not self.long_file
        for n, segment in enumerate(segments):
            numbers = range(len(codestreams))[segment.piece.in_group]
            segments[n] = segment._replace(
                problems=[stored[number] for number in numbers if number in stored],
                stats=FrameStats("stored" if is_useless else "lossless"),
            )
        return CodedFrames(segments, data)

    def _read(self, run: _Run) -> Segment:
        start, size, last = run.bounds[0], run.bounds[-1] - run.bounds[0], self._last_runs[run.file]
        data = run.file.source.read(start, size)
        frames = [data[first - start : end - start] for first, end in pairwise(run.bounds)]
        position = start - self._first_runs[run.file].bounds[0]
        piece = frames_piece(run.file, last.first + last.frames, run.first, position)
        return Segment(run.file, piece, frames, size)


def _recipe(fragment_lengths: Sequence[int]) -> bytes:
    """The last fragment is the rest of the codestream, so its length is left out."""
    writer = Writer()
    writer.unsigned(*fragment_lengths[:-1])
    return bytes(writer.data)
