"""Codes frames as pixels, whether they lie plainly in their files or are compressed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tsvq_codec.archive.read.frames import proof_key
from tsvq_codec.archive.write.frames import (
    CodedFrames,
    Ends,
    FrameCoder,
    FrameStats,
    PackingContext,
    Segment,
    frames_piece,
)
from tsvq_codec.archive.write.plan import CodingPolicy, InputFile, target_of
from tsvq_codec.codecs.goals import allowed_bytes, plan_series
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.memory import working_bytes
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.container.framing import FILE, FOLDER, HEADER_BYTES, framing_bytes
from tsvq_codec.container.packed import quick_size
from tsvq_codec.container.pieces import HASH_BYTES, SHORT_HASH_BYTES, Piece, write_table
from tsvq_codec.formats.identify import envelope, read_frames
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.samples import SampleLayout, is_ambiguous, join_samples, split_samples
from tsvq_codec.formats.series import Run, Series, form_series, load_group, read_run
from tsvq_codec.hashing import hash_of
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.temporary import ScratchFile
from tsvq_codec.threads import Workers
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

_BEYOND_BITS = Notice(NoticeKind.KEPT_EXACT, "some values lie beyond BitsStored")

_MOST_LABEL_BYTES = 1024  # what labels add to a header, before packing
_MOST_TABLE_BYTES = (1 << 14) - 1
# What labels add to a record once they are packed: for its first file, and for each other.
_PACKED_LABEL_BYTES = 400, 64
# Loss saves a sixteenth of the raw pixels' bytes, or more, on all but flat pictures.
_LEAST_SAVED_SHARE = 1 / 16
# The most that each copy of a .npy header takes with its record, and that the packed envelopes of
# a group's frames take.
_ARRAY_HEAD_BYTES, _ARRAY_ENVELOPE_BYTES = 256, 36
_SERIES_TO_ESTIMATE = 4


class _Frames(NamedTuple):
    """Consecutive frames of one file, as they were read."""

    run: Run
    samples: Bytes  # empty for a compressed frame that cannot be rebuilt
    stored: Sequence[Bytes] = ()  # compressed frames, which are to come back as they are
    recipes: Sequence[bytes] = ()  # make those from the samples
    problem: str = ""  # why there are no samples


class _Values(NamedTuple):
    pixels: Pixels
    spare: Pixels | None
    layouts: list[SampleLayout]  # of each of the runs that were read
    ambiguous: bool


def pixel_coders(
    files: Sequence[InputFile], policy: CodingPolicy, options: EncodeOptions
) -> Iterator[FrameCoder]:
    settings = options.settings if policy == CodingPolicy.APPROXIMATE else options.exact_settings
    by_name = {file.source.name: file for file in files}
    images = [file.info.image for file in files if file.info.image]
    for series in form_series(images, group_slices=options.group, reorder=True):
        yield _PixelCoder(series, by_name, settings)


def memory_to_code(image: Image, slices: int, settings: Settings) -> int:
    """For a group of frames like these, which are held as read and again as restored."""
    coding_bytes = working_bytes((slices, *image.shape[1:]), settings, image.dtype.itemsize)
    return coding_bytes + 2 * slices * image.frame_bytes


def share_saved(images: Sequence[Image], options: EncodeOptions, threads: int) -> float:
    """About how much of these files' bytes lossless coding saves, by a trial on a few groups."""
    all_series = form_series(images, group_slices=options.group)
    all_series.sort(key=lambda series: series.images[0].source.size)
    before = after = 0.0
    for series in all_series[:: -math.ceil(len(all_series) / _SERIES_TO_ESTIMATE)]:
        runs = series.groups[len(series.groups) // 2]
        with suppress(Unmodelled):
            coded = encode_group(load_group(runs), None, options.exact_settings, Goal(), threads)
            size = sum(image.source.size for image in series.images)
            before += size
            after += min(size, len(coded.data) * series.shape[0] / len(coded.pixels))
    return 1 - after / before if before else 0.0


class _PixelCoder(FrameCoder):
    """It shares the target among the groups at the start, which reads a lossy series once.

    Files that need a decoder are therefore decoded then, and put aside. Under the exact policy,
    compressed DICOM frames are instead split into samples and recipes when their turn comes.
    """

    groups: list[list[Run]]

    def __init__(self, series: Series, files: Mapping[str, InputFile], settings: Settings) -> None:
        self._series, self._files, self._settings = series, files, settings
        self.groups = series.groups
        slices = max(sum(run.frames for run in runs) for runs in series.groups)
        self.working_bytes = memory_to_code(series.images[0], slices, settings)
        if len(series.images) == 1 and len(series.groups) > 1:
            self.long_file = self._file_of(series.images[0])

    def prepare(self, context: PackingContext, workers: Workers) -> None:
        self.context, series = context, self._series
        self._bounds: dict[str, list[int]] = {}  # of the frames in each file that is rebuilt
        encoded = [image for image in series.images if image.pixel_start is None]
        decoded = [image for image in encoded if not self._rebuilds(image)]
        file_bytes = series.images[0].shape[0] * series.images[0].frame_bytes
        self._starts = {image.source.name: n * file_bytes for n, image in enumerate(decoded)}
        self._decoded = ScratchFile(in_memory=len(series.groups) == 1 or not decoded)
        mapper = workers.all if decoded else Workers().all
        problems = zip(encoded, mapper(self._open, encoded), strict=True)
        self.unreadable = [(self._file_of(image), why) for image, why in problems if why]
        gone = {file.source.name for file, _ in self.unreadable}
        groups = ([r for r in runs if r.image.source.name not in gone] for runs in series.groups)
        self.groups = [runs for runs in groups if runs]
        is_alone = context.header.kind == FILE and len(series.groups) == 1
        self.chunked = is_alone and has_preview(self._settings)
        if self.groups:
            self._share_target(series.images[0], workers)

    def ends(self, file: InputFile) -> Ends:
        assert file.info.image
        if bounds := self._bounds.get(file.source.name):
            return file.source.read(0, bounds[0]), file.source.read(bounds[-1], file.source.size)
        return envelope(file.info.image)

    def keeps_form(self, file: InputFile) -> bool:
        return not self.may_be_smaller_stored(file) or file.source.name in self._bounds

    def may_be_smaller_stored(self, file: InputFile) -> bool:
        return file.info.image is not None and file.info.image.pixel_start is None

    def is_smaller_exact(self, index: int, coded: CodedFrames, coded_bytes: int) -> bool:
        runs, (first, other) = self.groups[index], _PACKED_LABEL_BYTES
        pixel_bytes = sum(run.frames * run.image.frame_bytes for run in runs)
        if _LEAST_SAVED_SHARE * pixel_bytes >= first + other * (len(runs) - 1):
            return False
        values = _split([_Frames(run, self._samples(run)) for run in runs])
        exact = encode_group(values.pixels, None, self.context.options.exact_settings, Goal())
        ends = b"".join(end for run in runs for end in envelope(run.image))
        return len(exact.data) + len(coded.spare) + quick_size(ends) <= coded_bytes

    def code(self, index: int, threads: int) -> CodedFrames:
        read = [frames for run in self.groups[index] for frames in self._read(run, threads)]
        with_samples = [frames for frames in read if not frames.problem]
        if not with_samples:
            return CodedFrames(list(map(self._stored_frame, read)))
        values, image = _split(with_samples), read[0].run.image
        settings, spare, notices = self._settings, b"", []
        exact = Settings(effort=settings.effort)
        if values.spare is not None:
            spare = encode_group(values.spare, None, exact, Goal(), threads).data
        if values.ambiguous and not settings.lossless:
            settings, notices = exact, [_BEYOND_BITS]
        alpha = values.spare if image.layout.alpha else None
        goal = _goal_beside_spare(self._goals[index], len(spare), alpha, settings.ratio)
        group = encode_group(values.pixels, image.padding, settings, goal, threads)
        notices += group.notices
        bytes_a_slice = (len(group.data) + len(spare) + self._overheads[index]) / len(group.pixels)
        segments, first, layouts = [], 0, iter(values.layouts)
        for frames in read:
            if frames.problem:
                segments.append(self._stored_frame(frames))
                continue
            slices = slice(first, first + frames.run.frames)
            rest = None if values.spare is None else values.spare[slices]
            segments.append(
                self._segment(frames, group, rest, slices, next(layouts), bytes_a_slice)
            )
            first = slices.stop
        proofs = dict(proof for frames in read if frames.recipes for proof in self._proofs(frames))
        return CodedFrames(segments, group.data, spare, group.header, notices, proofs)

    def _file_of(self, image: Image) -> InputFile:
        return self._files[image.source.name]

    def _rebuilds(self, image: Image) -> bool:
        return self.context.policy == CodingPolicy.EXACT and image.recoded

    def _open(self, image: Image) -> str | None:
        """Why the file's frames cannot be had, if they cannot."""
        try:
            if self._rebuilds(image):
                from tsvq_codec.formats.dicom.rebuilding import frame_bounds

                self._bounds[image.source.name] = frame_bounds(image)
                return None
            envelope(image)
            position = self._starts[image.source.name]
            for samples in read_frames(image, 0, image.shape[0]):
                self._decoded.write(position, samples)
                position += len(samples)
        except Unmodelled as error:
            return str(error)
        return None

    def _share_target(self, image: Image, workers: Workers) -> None:
        shape = (sum(run.frames for runs in self.groups for run in runs), *image.shape[1:])
        self._overheads = [0] * len(self.groups)
        if not self._settings.lossless:
            budget_bytes = allowed_bytes(shape, image.sample_bytes, self._settings) or 0
            self._overheads = [self._overhead_bytes(runs, budget_bytes) for runs in self.groups]
        overhead_bytes = HEADER_BYTES + sum(self._overheads)
        if self.context.rate_covers_headers:
            overhead_bytes += _ARRAY_HEAD_BYTES
            if self.long_file:
                overhead_bytes += _ARRAY_HEAD_BYTES + len(self.groups) * _ARRAY_ENVELOPE_BYTES
        loaders = [partial(load_group, runs, self._samples) for runs in self.groups]
        form = shape, image.sample_bytes, image.padding
        self._goals = plan_series(loaders, *form, self._settings, overhead_bytes, workers.all)

    def _overhead_bytes(self, runs: Sequence[Run], budget_bytes: int) -> int:
        """The most that a record adds to its lossy group, apart from names and headers."""
        header, pieces, body_bytes = self.context.header, [], budget_bytes
        for run in runs:
            image = run.image
            pixel_bytes = image.shape[0] * image.frame_bytes
            piece = self._piece(run)._replace(hash=bytes(SHORT_HASH_BYTES), layout=image.layout)
            if not self.long_file:
                piece = Piece(
                    piece.names,
                    image.source.size,
                    piece.hash if header.kind == FOLDER else bytes(HASH_BYTES),
                    layout=image.layout,
                    restored_bytes=image.source.size + pixel_bytes + _MOST_LABEL_BYTES,
                    source_hash=bytes(SHORT_HASH_BYTES),
                    file_hash=bytes(HASH_BYTES if piece.deflated else 0),
                    target=target_of(self.context.options),
                )
            pieces.append(piece)
            body_bytes += _MOST_LABEL_BYTES + max(0, image.source.size - pixel_bytes)
        length_bytes = 2 * -(-body_bytes.bit_length() // 7)  # of the two groups within the body
        number = MAX_FILES if header.has_markers else 1
        framing = framing_bytes(header, number, _MOST_TABLE_BYTES, body_bytes, self.chunked)
        return len(write_table(pieces, named=False)) + length_bytes + framing

    def _samples(self, run: Run) -> bytes:
        """Those of a file that is not rebuilt."""
        image = run.image
        if image.pixel_start is not None:
            return read_run(run)
        start = self._starts[image.source.name] + run.first * image.frame_bytes
        return self._decoded.read(start, run.frames * image.frame_bytes)

    def _read(self, run: Run, threads: int) -> Iterator[_Frames]:
        """The whole run, unless a frame cannot be rebuilt. That frame then comes by itself."""
        if not self._rebuilds(run.image):
            yield _Frames(run, self._samples(run))
            return
        numbers = range(run.first, run.first + run.frames)
        split = (self._split_frame(run.image, number, threads) for number in numbers)
        for problem, neighbours in groupby(split, lambda frame: frame.problem):
            frames = list(neighbours)
            if problem:
                yield from frames
                continue
            yield _Frames(
                frames[0].run._replace(frames=len(frames)),
                b"".join(frame.samples for frame in frames),
                [frame.stored[0] for frame in frames],
                [frame.recipes[0] for frame in frames],
            )

    def _split_frame(self, image: Image, number: int, threads: int) -> _Frames:
        from tsvq_codec.formats.dicom.rebuilding import split_frame

        run, stored = Run(image, number, 1), self._frame_reader(image, number)()
        try:
            samples, recipe = split_frame(image, stored, threads)
        except Unmodelled as error:
            return _Frames(run, b"", [stored], problem=str(error))
        return _Frames(run, samples, [stored], [recipe])

    def _frame_reader(self, image: Image, number: int) -> Callable[[], bytes]:
        start, end = self._bounds[image.source.name][number : number + 2]
        return partial(image.source.read, start, end - start)

    def _proofs(self, frames: _Frames) -> Iterator[tuple[bytes, Callable[[], Bytes]]]:
        image, first, _ = frames.run
        _, channels, rows, columns = image.shape
        words = np.frombuffer(frames.samples, image.dtype).reshape(-1, rows, columns, channels)
        for n, recipe in enumerate(frames.recipes):
            yield proof_key(recipe, words[n]), self._frame_reader(image, first + n)

    def _piece(self, run: Run) -> Piece:
        image, bounds = run.image, self._bounds.get(run.image.source.name)
        position = bounds[run.first] - bounds[0] if bounds else run.first * image.frame_bytes
        return frames_piece(self._file_of(image), image.shape[0], run.first, position)

    def _stored_frame(self, frame: _Frames) -> Segment:
        file, [stored] = self._file_of(frame.run.image), frame.stored
        stats, piece = FrameStats("stored"), self._piece(frame.run)
        return Segment(file, piece, [stored], len(stored), (), stats, [frame.problem])

    def _segment(
        self,
        frames: _Frames,
        group: CodedGroup,
        spare: Pixels | None,
        slices: slice,
        layout: SampleLayout,
        bytes_a_slice: float,
    ) -> Segment:
        run, pixels, stats = frames.run, group.pixels[slices], FrameStats()
        max_error = max((largest for _, _, largest in group.header.errors[slices]), default=0)
        # Exact frames are hashed as they were read, so that verification ends at the source.
        restored = frames.stored or [frames.samples]
        if max_error:
            restored = [join_samples(pixels, spare, layout)]
        if not self._settings.lossless:
            mode = group.header.mode if max_error else "lossless"
            extent, digest = (int(pixels.min()), int(pixels.max())), hash_of(restored)
            stats = FrameStats(mode, bytes_a_slice * run.frames, max_error, *extent, digest)
        piece = self._piece(run)._replace(
            first_slice=slices.start, slices=run.frames, layout=layout, rebuilt=bool(frames.recipes)
        )
        size = sum(map(len, restored))
        return Segment(self._file_of(run.image), piece, restored, size, frames.recipes, stats)


def _split(read: Sequence[_Frames]) -> _Values:
    image = read[0].run.image
    frame, padding = image.shape[1:], image.padding
    parts = [
        split_samples(frames.samples, frame, image.dtype, frames.run.image.layout, padding)
        for frames in read
    ]
    pixels = np.concatenate([values for values, _, _ in parts], dtype=image.dtype)
    spare, ambiguous = None, False
    if image.layout.alpha or any(rest is not None and rest.any() for _, rest, _ in parts):
        rests = [np.zeros_like(values) if rest is None else rest for values, rest, _ in parts]
        spare = np.concatenate(rests, dtype=image.dtype)
        ambiguous = any(is_ambiguous(*part, padding) for part in parts)
    return _Values(pixels, spare, [layout for _, _, layout in parts], ambiguous)


def _goal_beside_spare(
    goal: Goal, spare_bytes: int, alpha: Pixels | None, ratio: float | None
) -> Goal:
    """The spare group counts against the same target, though a ratio allows alpha its share."""
    if goal.max_bytes is None or not spare_bytes:
        return goal
    earned = int(alpha.nbytes / max(ratio, 1)) if ratio and alpha is not None else 0
    return replace(goal, max_bytes=max(1, goal.max_bytes + earned - spare_bytes))
