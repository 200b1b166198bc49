"""Packs one file of several groups. Its head is written last, since its label depends on them."""

from collections.abc import Iterator
from typing import NamedTuple

from tsvq_codec.archive.write import file_pieces
from tsvq_codec.archive.write.builder import NewRecord
from tsvq_codec.archive.write.frames import ScratchFile
from tsvq_codec.archive.write.group_coding import CodedFrameStats
from tsvq_codec.archive.write.job_result import JobResult
from tsvq_codec.archive.write.policy import CodingPolicy
from tsvq_codec.archive.write.series import SMALLER_AS_IT_IS, SeriesPacker
from tsvq_codec.archive.write.sharing import blocks_of
from tsvq_codec.archive.write.stored import STORED_RECORD_BYTES
from tsvq_codec.messages import Notice

_MOST_BYTES_IN_MEMORY = 1 << 26


class PackedFrames(NamedTuple):
    """One group of a long file."""

    file: "LongFile"
    record: NewRecord
    stats: dict[int, CodedFrameStats]  # by first frame
    notices: tuple[Notice, ...]
    problems: list[str]


class LongFile:
    """`pack_group` runs in any thread. `take` is given its results in order, in one thread."""

    def __init__(self, packer: SeriesPacker) -> None:
        self._packer = packer
        self._image = image = packer.groups[0][0].image
        self._file = packer.file_of(image)
        small = image.shape[0] * image.frame_bytes <= _MOST_BYTES_IN_MEMORY
        may_be_altered = packer.context.policy != CodingPolicy.EXACT or image.layout.gzip
        # The hash of an altered file needs its samples again, after its head.
        self._samples = ScratchFile(small) if may_be_altered else None
        # A compressed file may yet turn out smaller as it is, so its records wait until the end.
        self._bodies = ScratchFile(small) if image.pixel_start is None else None
        self._waiting: list[tuple[NewRecord, range]] = []
        self._coded_bytes = 0
        self._taken: list[PackedFrames] = []

    def pack_group(self, index: int, threads: int) -> PackedFrames:
        coded = self._packer.code(index, threads)
        for each in coded.segments if self._samples else ():
            assert self._samples
            self._samples.write(each.segment.run.first * self._image.frame_bytes, each.restored)
        filled = [file_pieces.frames_of_file(self._file, each) for each in coded.segments]
        return PackedFrames(
            self,
            self._packer.record(filled, coded),
            {each.segment.run.first: each.stats for each in coded.segments},
            coded.group.notices if coded.group else (),
            [each.segment.problem for each in coded.segments if each.segment.problem],
        )

    def take(self, packed: PackedFrames) -> JobResult:
        record, without_body = packed.record, packed.record._replace(body=b"")
        self._taken.append(packed._replace(record=without_body))
        start, self._coded_bytes = self._coded_bytes, self._coded_bytes + len(record.body)
        if len(self._taken) == len(self._packer.groups):
            return self._finish(record)
        if self._bodies is None:
            return JobResult([record])
        self._bodies.write(start, record.body)
        self._waiting.append((without_body, range(start, self._coded_bytes)))
        return JobResult()

    def _finish(self, last: NewRecord) -> JobResult:
        packer, image, file, result = self._packer, self._image, self._file, JobResult()
        by_frame = {first: stats for each in self._taken for first, stats in each.stats.items()}
        stats = [by_frame[first] for first in sorted(by_frame)]
        notices = packer.notices_for(
            stats,
            [notice for each in self._taken for notice in each.notices],
            [problem for each in self._taken for problem in each.problems],
        )
        if packer.is_turned_down(image, stats):
            result.turn_down(file, notices)
            return result
        frames = self._restored_frames() if packer.is_altered(image, stats) else None
        filled = file_pieces.ends_of_file(file, image, packer.ends_of(image, stats), frames)
        ends = packer.record(filled, dictionary=file.dictionary)
        blocks = blocks_of(file.source, STORED_RECORD_BYTES)
        total_bytes = self._coded_bytes + 2 * len(ends.body)
        if self._bodies and packer.is_smaller_stored(blocks, total_bytes, image):
            result.turn_down(file, [SMALLER_AS_IT_IS])
            return result
        result.records = self._records(last, ends)
        result.complete(file, filled[0].piece, file_pieces.mode_of(stats), filled[0].envelope.head)
        result.tell(file, notices)
        return result

    def _restored_frames(self) -> Iterator[bytes]:
        assert self._samples
        frame_bytes = self._image.frame_bytes
        for frame in range(self._image.shape[0]):
            yield self._samples.read(frame * frame_bytes, frame_bytes)

    def _records(self, last: NewRecord, ends: NewRecord) -> Iterator[NewRecord]:
        for record, place in self._waiting:
            assert self._bodies
            yield record._replace(body=self._bodies.read(place.start, len(place)))
        # No frame is of use without the head, so there are two copies, with a group between them.
        yield from (ends, last, ends)
