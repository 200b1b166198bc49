"""Turns the coded groups of a series into records: each file gets its head, labels and hashes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tsvq_codec.archive.read.files import gzipped
from tsvq_codec.archive.write.frames import CodedFrames, Ends, FrameCoder, FrameStats, Segment
from tsvq_codec.archive.write.plan import CodingPolicy, InputFile, source_hash, target_of
from tsvq_codec.archive.write.records import JobResult, NewRecord
from tsvq_codec.archive.write.stored import STORED_RECORD_BYTES
from tsvq_codec.container.entries import EXACT_MODES, MODES
from tsvq_codec.container.packed import Dictionary, pack, pack_files, packs_below, quick_size
from tsvq_codec.container.pieces import SHORT_HASH_BYTES, Body, Envelope, Piece, join_envelopes
from tsvq_codec.formats.identify import identifiers_in, label_lossy
from tsvq_codec.formats.image import Approximation, Image
from tsvq_codec.formats.png import png_data
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.hashing import hash_of, size_and_hash
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.storage.temporary import ScratchFile
from tsvq_codec.wire import Bytes

NO_LOSS_NEEDED = Notice(NoticeKind.KEPT_EXACT, "the target is met without loss")
NOTHING_TO_GAIN = Notice(NoticeKind.KEPT_EXACT, "loss would save fewer bytes than its labels take")
SMALLER_AS_IT_IS = Notice(NoticeKind.STORED, "it is smaller as it is")

_MOST_BYTES_IN_MEMORY = 1 << 26  # of what a long file puts aside
# Headers get the time of the stronger packer where they are this many bytes and this much of a
# group, and a checksum, so that they can be read alone, where the group is this large.
_HEAVY_BYTES, _HEAVY_BYTES_WITH_DICTIONARY, _HEAVY_SHARE = 1500, 1 << 14, 0.2
_LEAST_SKIPPED_BYTES = 1 << 14
_LABEL_BYTES = 400  # about what the labels of loss add to a record


class FilledPiece(NamedTuple):
    piece: Piece
    envelope: Envelope


class PackedGroup(NamedTuple):
    """One group of a long file, which waits for `SeriesPacker.take`."""

    packer: "SeriesPacker"
    record: NewRecord
    coded: CodedFrames  # without the bytes that are in the record


class SeriesPacker:
    """`pack_group` runs in any thread. `take` is given its results in order, in one thread.

    A file is finished once all its frames are coded, since its label depends on them. Most files
    lie in one group, and share its record. A long file's ends get a record after its groups.
    """

    def __init__(self, coder: FrameCoder) -> None:
        self._coder, self._options = coder, coder.context.options
        self._is_approximating = coder.context.policy == CodingPolicy.APPROXIMATE
        self._taken: list[CodedFrames] = []
        self._waiting: list[tuple[NewRecord, int]] = []  # without their bodies, but with the sizes
        self._coded_bytes = 0
        self._is_long = coder.long_file is not None
        self._frames: ScratchFile | None = None
        self._bodies: ScratchFile | None = None
        if file := coder.long_file:
            image = file.info.image
            size = max(file.source.size, image.shape[0] * image.frame_bytes if image else 0)
            if self._is_approximating or not coder.keeps_form(file):
                # The hash of an altered file needs its frames again, after its head.
                self._frames = ScratchFile(size <= _MOST_BYTES_IN_MEMORY)
            if coder.may_be_smaller_stored(file):
                # Its records wait until that is known.
                self._bodies = ScratchFile(file.source.size <= _MOST_BYTES_IN_MEMORY)

    def pack_group(self, index: int, threads: int) -> JobResult | PackedGroup:
        coded = self._coder.code(index, threads)
        if not self._is_long:
            return self._finish(index, [coded])
        if self._frames:
            for segment in coded.segments:
                self._frames.write(segment.piece.position or 0, b"".join(segment.restored))
        record = self._record([_frames_of(each) for each in coded.segments], coded)
        segments = [each._replace(restored=(), recipes=()) for each in coded.segments]
        return PackedGroup(self, record, coded._replace(segments=segments, data=b"", spare=b""))

    def take(self, packed: PackedGroup) -> JobResult:
        record, start = packed.record, self._coded_bytes
        self._taken.append(packed.coded)
        self._coded_bytes += len(record.body)
        if len(self._taken) == len(self._coder.groups):
            result = self._finish(0, self._taken)
            if not result.turned_down:
                # No frame is of use without the head, so a group lies between two copies of it.
                [ends] = result.records
                result.records = chain(self._waiting_records(), [ends, record, ends])
            return result
        if self._bodies is None:
            return JobResult([record])
        self._bodies.write(start, record.body)
        self._waiting.append((record._replace(body=b""), len(record.body)))
        return JobResult()

    def _waiting_records(self) -> Iterator[NewRecord]:
        start = 0
        for record, size in self._waiting:
            assert self._bodies
            yield record._replace(body=self._bodies.read(start, size))
            start += size

    def _finish(self, index: int, groups: Sequence[CodedFrames]) -> JobResult:
        """Complete the files whose frames are in these groups, or turn them down."""
        by_file: dict[InputFile, list[Segment]] = {}
        for segment in (segment for group in groups for segment in group.segments):
            by_file.setdefault(segment.file, []).append(segment)
        group_notices = [notice for group in groups for notice in group.notices]
        result, filled, kept = JobResult(), [], []
        for file, segments in by_file.items():
            mode = max((segment.stats.mode for segment in segments), key=MODES.index)
            notices = self._notices(segments, mode, group_notices)
            if mode == "stored" or (mode == "lossless" and self._is_needlessly_recoded(file)):
                result.turn_down(file, notices)
                continue
            filled += (pieces := self._pieces(file, segments, mode))
            first, head = pieces[0].piece, pieces[0].envelope.head
            # The labels of a file that was approximated may have given it a new UID.
            known = file.info.identifiers if mode in EXACT_MODES else identifiers_in(bytes(head))
            result.entries += first.entries(mode, known)
            result.tell(file, notices)
            kept.append(file)
        if not kept:
            return result
        own_group = CodedFrames([]) if self._is_long else groups[0]
        if objection := self._objection(index, own_group, filled, kept):
            result = JobResult()
            for file in by_file:
                result.turn_down(file, [objection])
            return result
        result.records = [self._record(filled, own_group, kept[0].dictionary)]
        result.proofs = {key: read for group in groups for key, read in group.proofs.items()}
        return result

    def _notices(
        self, segments: Sequence[Segment], mode: str, of_groups: Sequence[Notice]
    ) -> Sequence[Notice]:
        problems = [problem for segment in segments for problem in segment.problems]
        if mode == "stored":
            return [Notice(NoticeKind.STORED, problems[0])]
        if problems:
            text = f"{len(problems)} of its frames stored byte for byte: {problems[0]}"
            return [Notice(NoticeKind.REMARK, text)]
        is_exact_unasked = self._is_approximating and mode == "lossless"
        return [NO_LOSS_NEEDED] if is_exact_unasked and not of_groups else of_groups

    def _is_needlessly_recoded(self, file: InputFile) -> bool:
        """Whether a file that has lost nothing would come back in a form that was not asked for."""
        image = file.info.image
        if image is None or not image.recoded or self._coder.keeps_form(file):
            return False
        return not (self._options.transcode and image.compressed)

    def _pieces(self, file: InputFile, segments: list[Segment], mode: str) -> list[FilledPiece]:
        """Piece 0 comes first. Those of a long file's frames are already in their records."""
        in_order = sorted(segments, key=lambda segment: segment.piece.number)
        image, (head, tail) = file.info.image, self._coder.ends(file)
        if image and mode not in EXACT_MODES:
            approximation = _approximation(image, [segment.stats for segment in in_order])
            head, tail = label_lossy(image, head, tail, approximation, self._options.keep_uids)
        is_altered = mode not in EXACT_MODES or not self._coder.keeps_form(file)
        frames, last = self._restored_frames(in_order), in_order[-1]
        if len(segments) == 1 and not self._is_long:
            whole = _piece_of(last.piece, [head, *last.restored, tail])
            first = whole._replace(number=0, out_of=1, by_frames=False, position=None)
            envelope, others = Envelope(head, tail, last.recipes), []
        else:
            end = Piece(file.names, file.source.size, b"", 0, last.piece.out_of, by_frames=True)
            layout = SampleLayout(gzip=bool(image and image.layout.gzip))
            first, envelope = _piece_of(end._replace(layout=layout), [head]), Envelope(head)
            position = (last.piece.position or 0) + last.size
            end = _piece_of(end._replace(number=end.out_of - 1, position=position), [tail])
            others = [FilledPiece(end, Envelope(tail))]
            if not self._is_long:
                others += map(_frames_of, segments)
        if image and is_altered:
            size = len(head) + last.size + len(tail)
            if first.out_of > 1 or first.deflated:
                size, file_hash = restored_size_and_hash(image, (head, tail), frames)
                first = first._replace(file_hash=file_hash)
            # The original's hash lets a later run see that this file is already archived.
            first = first._replace(
                restored_bytes=size,
                source_hash=source_hash(file.source)[:SHORT_HASH_BYTES],
                target=None if mode in EXACT_MODES else target_of(self._options),
            )
        elif first.out_of > 1:
            first = first._replace(file_hash=source_hash(file.source))
        return [FilledPiece(file.with_origin(first), envelope), *others]

    def _restored_frames(self, in_order: Sequence[Segment]) -> Iterator[Bytes]:
        for segment in in_order:
            if self._frames:
                yield self._frames.read(segment.piece.position or 0, segment.size)
            else:
                yield from segment.restored

    def _objection(
        self,
        index: int,
        coded: CodedFrames,
        filled: Sequence[FilledPiece],
        files: Sequence[InputFile],
    ) -> Notice | None:
        """Why a later policy would keep these files in fewer bytes, if one would."""
        header = coded.header
        is_lossy = bool(header and header.errors)
        if header and not is_lossy and sum(each.piece.slices for each in filled) < header.shape[0]:
            # The slices of the files that were turned down would be paid for twice.
            return next(iter(coded.notices), NO_LOSS_NEEDED)
        is_compressed = any(map(self._coder.may_be_smaller_stored, files))
        if not (is_compressed or is_lossy):
            return None
        ends_bytes = quick_size(join_envelopes(each.envelope for each in filled))
        coded_bytes = len(coded.data) + len(coded.spare) + ends_bytes
        if self._is_long:
            coded_bytes += self._coded_bytes + ends_bytes
        if is_compressed and self._is_smaller_stored(files, coded_bytes):
            return SMALLER_AS_IT_IS
        is_jpeg = all(file.info.image and file.info.image.lossy_jpeg for file in files)
        if is_jpeg and self._coder.context.policy < CodingPolicy.JPEG:
            from tsvq_codec.archive.write.jpeg import jpeg_bytes

            if jpeg_bytes(files, self._coder.context) < coded_bytes - ends_bytes + _LABEL_BYTES:
                return SMALLER_AS_IT_IS
        if is_lossy and self._coder.is_smaller_exact(index, coded, coded_bytes):
            return NOTHING_TO_GAIN
        return None

    def _is_smaller_stored(self, files: Sequence[InputFile], coded_bytes: int) -> bool:
        """Ends that stay as they are take the same bytes either way, so they are left out."""
        spans = [(file.source, 0, file.source.size) for file in files]
        if not self._is_approximating and all(map(self._coder.keeps_form, files)):
            ends = list(map(self._coder.ends, files))
            coded_bytes -= quick_size(b"".join(chain.from_iterable(ends)))
            spans = [
                (source, len(head), size - len(tail))
                for (source, _, size), (head, tail) in zip(spans, ends, strict=True)
            ]
        blocks: Iterable[Bytes] = (
            source.read(at, min(STORED_RECORD_BYTES, stop - at))
            for source, start, stop in spans
            for at in range(start, stop, STORED_RECORD_BYTES)
        )
        if len(files) > 1:
            blocks = [b"".join(blocks)]  # as they would share a record
        size = sum(stop - start for _, start, stop in spans)
        return packs_below(blocks, size, coded_bytes, self._options.effort)

    def _record(
        self,
        filled: Sequence[FilledPiece],
        coded: CodedFrames,
        dictionary: Dictionary | None = None,
    ) -> NewRecord:
        effort, model, header = self._options.effort, self._options.model, coded.header
        envelopes = join_envelopes(each.envelope for each in filled)
        packed = pack(envelopes, effort, dictionary, len(coded.data) >= _LEAST_SKIPPED_BYTES)
        least_bytes = _HEAVY_BYTES_WITH_DICTIONARY if dictionary else _HEAVY_BYTES
        is_exact = header is None or not header.errors
        if is_exact and len(packed) > max(least_bytes, _HEAVY_SHARE * len(coded.data)):
            packed = min(packed, pack_files(envelopes, effort), key=len)
        body = Body(coded.data, coded.spare, packed)
        record = NewRecord.of([each.piece for each in filled], body, dictionary)
        if header and model and header.model_id == model.id and not builtin_model(model.id):
            record = record._replace(model=model)
        is_lossy = header is not None and header.mode == "lossy"
        return record._replace(chunked=self._coder.chunked and is_lossy)


def restored_size_and_hash(image: Image, ends: Ends, frames: Iterable[Bytes]) -> tuple[int, bytes]:
    """Those of the file that a decoder writes from this content."""
    if image.layout.png:
        frames = (png_data(samples, rows=image.shape[2]) for samples in frames)
    parts: Iterable[Bytes] = chain(ends[:1], frames, ends[1:])
    return size_and_hash(gzipped(parts) if image.layout.gzip else parts)


def _piece_of(unhashed: Piece, content: Iterable[Bytes]) -> Piece:
    return unhashed._replace(hash=hash_of(content))


def _frames_of(segment: Segment) -> FilledPiece:
    piece = _piece_of(segment.piece, segment.restored)
    if piece.slices:
        return FilledPiece(piece, Envelope(recipes=segment.recipes))
    return FilledPiece(piece, Envelope(head=b"".join(segment.restored)))


def _approximation(image: Image, stats: Sequence[FrameStats]) -> Approximation:
    return Approximation(
        image.shape[0] * image.frame_bytes / sum(each.coded_bytes for each in stats),
        max(each.max_error for each in stats),
        min(each.low for each in stats),
        max(each.high for each in stats),
        b"".join(each.digest for each in stats),
    )
