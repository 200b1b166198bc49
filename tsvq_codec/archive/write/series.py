"""Packs a series of images: each group, with its files' headers, becomes one record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.write import file_pieces, sizing
from tsvq_codec.archive.write.builder import NewRecord
from tsvq_codec.archive.write.file_pieces import FilledPiece
from tsvq_codec.archive.write.frames import FrameReader
from tsvq_codec.archive.write.group_coding import (
    CodedFrameStats,
    CodedSegment,
    CodedSegments,
    code_segments,
)
from tsvq_codec.archive.write.job_result import JobResult
from tsvq_codec.archive.write.policy import CodingPolicy
from tsvq_codec.archive.write.sharing import InputFile, blocks_of
from tsvq_codec.codecs.goals import allowed_bytes, plan_series
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.container.framing import FILE, HEADER_BYTES, FileHeader
from tsvq_codec.container.packed import Dictionary, dictionary_of, pack, pack_files, quick_size
from tsvq_codec.container.pieces import Body, join_envelopes
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import Series, load_group
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.threads import Workers
from tsvq_codec.wire import Bytes

NO_LOSS_NEEDED = Notice(NoticeKind.KEPT_EXACT, "the target is met without loss")
NOTHING_TO_GAIN = Notice(NoticeKind.KEPT_EXACT, "loss would save fewer bytes than its labels take")
SMALLER_AS_IT_IS = Notice(NoticeKind.STORED, "it is smaller as it is")


class PackingContext(NamedTuple):
    """What all the series of one pass over an archive's files have in common."""

    header: FileHeader
    options: EncodeOptions
    policy: CodingPolicy
    files: Mapping[str, InputFile]  # by their sources' names
    other_bytes: int = 0  # that a rate must cover too


class SeriesPacker:
    """Shares the target among a series' groups. They may then be packed in any order and thread.

    Attributes
    ----------
    groups : list of list of Run
        Those of the series, without the files that no decoder can read.
    unreadable : JobResult
        Those files, turned down.
    """

    def __init__(self, series: Series, context: PackingContext, workers: Workers) -> None:
        self.context, options = context, context.options
        approximate = context.policy == CodingPolicy.APPROXIMATE
        self._settings = options.settings if approximate else options.exact_settings
        rebuild, one_group = context.policy == CodingPolicy.EXACT, len(series.groups) == 1
        self.frames = FrameReader(series.images, rebuild, one_group, workers)
        self.unreadable = JobResult()
        for image, problem in self.frames.unreadable:
            self.unreadable.turn_down(self.file_of(image), [Notice(NoticeKind.STORED, problem)])
        gone = {image.source.name for image, _ in self.frames.unreadable}
        groups = ([r for r in runs if r.image.source.name not in gone] for runs in series.groups)
        self.groups = [runs for runs in groups if runs]
        self._chunked = context.header.kind == FILE and one_group and has_preview(self._settings)
        if not self.groups:
            return
        image = series.images[0]
        shape = (sum(run.frames for runs in self.groups for run in runs), *image.shape[1:])
        budget_bytes = allowed_bytes(shape, image.sample_bytes, self._settings) or 0
        self._overheads = [
            sizing.record_overhead(context.header, runs, budget_bytes, self._chunked)
            if approximate
            else 0
            for runs in self.groups
        ]
        self._goals = plan_series(
            [partial(load_group, runs, self.frames.samples) for runs in self.groups],
            shape,
            image.sample_bytes,
            image.padding,
            self._settings,
            HEADER_BYTES + context.other_bytes + sum(self._overheads),
            workers.all,
        )

    def file_of(self, image: Image) -> InputFile:
        return self.context.files[image.source.name]

    def code(self, index: int, threads: int) -> CodedSegments:
        segments = [s for run in self.groups[index] for s in self.frames.segments(run, threads)]
        goal, overhead_bytes = self._goals[index], self._overheads[index]
        return code_segments(segments, self._settings, goal, overhead_bytes, threads)

    def pack_whole_files(self, index: int, threads: int) -> JobResult:
        """The record of a group that holds every frame of its files."""
        coded, result = self.code(index, threads), JobResult()
        by_file: dict[InputFile, list[CodedSegment]] = {}
        for segment in coded.segments:
            by_file.setdefault(self.file_of(segment.segment.run.image), []).append(segment)
        notices = coded.group.notices if coded.group else ()
        filled: list[FilledPiece] = []
        kept: list[InputFile] = []
        for file, segments in by_file.items():
            image, stats = segments[0].segment.run.image, [each.stats for each in segments]
            problems = [each.segment.problem for each in segments if each.segment.problem]
            told = self.notices_for(stats, notices, problems)
            if self.is_turned_down(image, stats):
                result.turn_down(file, told)
                continue
            pieces = self._pieces_of(file, image, segments)
            result.complete(
                file, pieces[0].piece, file_pieces.mode_of(stats), pieces[0].envelope.head
            )
            result.tell(file, told)
            filled += pieces
            kept.append(file)
        if not kept:
            return result
        if objection := self._objection(coded, filled, kept):
            result = JobResult()
            for file in by_file:
                result.turn_down(file, [objection])
            return result
        result.records = [self.record(filled, coded, kept[0].dictionary)]
        return result

    def notices_for(
        self, stats: Sequence[CodedFrameStats], notices: Sequence[Notice], problems: Sequence[str]
    ) -> Sequence[Notice]:
        """For one file, from the notices of its groups and the problems of its frames."""
        if len(problems) == len(stats):
            return [Notice(NoticeKind.STORED, problems[0])]
        if problems:
            text = f"{len(problems)} of its frames stored byte for byte: {problems[0]}"
            return [Notice(NoticeKind.REMARK, text)]
        if notices or self._settings.lossless or any(each.max_error for each in stats):
            return notices
        return [NO_LOSS_NEEDED]

    def is_turned_down(self, image: Image, stats: Sequence[CodedFrameStats]) -> bool:
        """Whether nothing was coded, or a file that lost nothing would not come back as it was."""
        mode = file_pieces.mode_of(stats)
        may_transcode = self.context.options.transcode and image.compressed
        is_transcoded = image.recoded and not self.frames.rebuilds(image)
        return mode == "stored" or (mode == "lossless" and is_transcoded and not may_transcode)

    def is_altered(self, image: Image, stats: Sequence[CodedFrameStats]) -> bool:
        """Whether the restored file differs from its source in any byte."""
        is_decoded = image.pixel_start is None and not self.frames.rebuilds(image)
        return is_decoded or any(each.max_error for each in stats)

    def ends_of(self, image: Image, stats: Sequence[CodedFrameStats]) -> tuple[bytes, bytes]:
        keep_uid = self.context.options.keep_uids
        return file_pieces.labelled(image, self.frames.envelope(image), stats, keep_uid)

    def _pieces_of(
        self, file: InputFile, image: Image, segments: list[CodedSegment]
    ) -> list[FilledPiece]:
        """Piece 0 comes first."""
        in_order = sorted(segments, key=lambda each: each.segment.run.first)
        stats = [each.stats for each in in_order]
        ends, altered = self.ends_of(image, stats), self.is_altered(image, stats)
        if len(segments) == 1:
            return [file_pieces.whole_file(file, ends, segments[0], altered)]
        frames = [each.restored for each in in_order] if altered else None
        pieces = file_pieces.ends_of_file(file, image, ends, frames)
        return pieces + [file_pieces.frames_of_file(file, each) for each in segments]

    def _objection(
        self, coded: CodedSegments, filled: Sequence[FilledPiece], files: Sequence[InputFile]
    ) -> Notice | None:
        """Why a later policy would keep these files in fewer bytes, if one would."""
        assert coded.group
        has_unclaimed = sum(each.piece.slices for each in filled) < len(coded.group.pixels)
        if has_unclaimed and not coded.group.header.errors:
            # The slices of the files that were turned down would be paid for twice.
            return next(iter(coded.group.notices), NO_LOSS_NEEDED)
        images = [file.info.image for file in files if file.info.image]
        is_compressed = any(image.pixel_start is None for image in images)
        is_tiny = coded.group.header.errors and sizing.labels_may_outweigh(coded.group, len(files))
        if not (is_compressed or is_tiny):
            return None
        envelope_bytes = quick_size(join_envelopes(each.envelope for each in filled))
        coded_bytes = len(coded.group.data) + len(coded.spare) + envelope_bytes
        if is_compressed:
            sources = b"".join(block for file in files for block in blocks_of(file.source))
            if self.is_smaller_stored([sources], coded_bytes, images[0]):
                return SMALLER_AS_IT_IS
        if is_tiny and self._exact_bytes(coded, images) <= coded_bytes:
            return NOTHING_TO_GAIN
        return None

    def is_smaller_stored(self, blocks: Iterable[Bytes], coded_bytes: int, image: Image) -> bool:
        effort = self.context.options.effort
        return sizing.stored_bytes(blocks, coded_bytes, image, effort) < coded_bytes

    def _exact_bytes(self, coded: CodedSegments, images: Sequence[Image]) -> int:
        segments, exact = [each.segment for each in coded.segments], self.context.options
        again = code_segments(segments, exact.exact_settings, self._goals[0], 0, threads=1)
        assert again.group
        ends: Iterator[bytes] = (end for image in images for end in self.frames.envelope(image))
        return len(again.group.data) + len(again.spare) + quick_size(b"".join(ends))

    def record(
        self,
        filled: Sequence[FilledPiece],
        coded: CodedSegments | None = None,
        dictionary: Dictionary | None = None,
    ) -> NewRecord:
        options, pieces = self.context.options, [each.piece for each in filled]
        envelopes = join_envelopes(each.envelope for each in filled)
        packed = pack(envelopes, options.effort, dictionary)
        if coded and coded.group and sizing.headers_weigh(len(packed), coded.group, dictionary):
            packed = min(packed, pack_files(envelopes, options.effort), key=len)
        dictionary = dictionary if dictionary_of(packed) else None
        if coded is None or coded.group is None:
            return NewRecord(pieces, Body(envelopes=packed).write(), dictionary=dictionary)
        header, model = coded.group.header, options.model
        is_custom = model and header.model_id == model.id and not builtin_model(model.id)
        return NewRecord(
            pieces,
            Body(coded.group.data, coded.spare, packed).write(),
            self._chunked and header.mode == "lossy",
            dictionary,
            model if is_custom else None,
        )
