"""Packs files into a .tsvq file.

Each file gets a coding policy. The policies then take their turns: each makes jobs of its files,
threads run the jobs, and their records are written in an order that threads do not affect.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import partial
from operator import call
from typing import BinaryIO, NamedTuple

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.frames import Proofs
from tsvq_codec.archive.update import Copier
from tsvq_codec.archive.write.files import PackedGroup, SeriesPacker
from tsvq_codec.archive.write.frames import FrameCoder, PackingContext
from tsvq_codec.archive.write.pixels import memory_to_code, pixel_coders, share_saved
from tsvq_codec.archive.write.plan import (
    KEEPS_BYTES,
    CodingPolicy,
    InputFile,
    assign_dictionaries,
    choose_policy,
    distinct_files,
    is_deflated,
    name_of,
    policy_after,
)
from tsvq_codec.archive.write.records import ArchiveBuilder, JobResult
from tsvq_codec.archive.write.stored import STORED_RECORD_BYTES, WORKING_BYTES_A_BYTE, stored_jobs
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.memory import threads_that_fit
from tsvq_codec.container.framing import FILE, FOLDER, LONG_FILE, FileHeader
from tsvq_codec.container.names import Contents
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.image import Image
from tsvq_codec.messages import DISCARD_ORIGINALS, Message, Notice, NoticeKind
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import (
    Progress,
    Workers,
    local_workers,
    no_progress,
    threads_within,
)
from tsvq_codec.wire import Bytes

Result = JobResult | PackedGroup
Job = Callable[[], Result]

_JPEG_JOB_BYTES = 100 << 20  # about what a group of codestreams takes, whatever their size


class Packed(NamedTuple):
    notices: list[Notice]
    needs_model: bool  # whether the custom model was used
    coded: Set[str]  # the files that are not just copied, and that verification should decode
    proofs: Proofs


class _Turn(NamedTuple):
    """The work of one policy."""

    policy: CodingPolicy
    files: list[InputFile]
    coders: deque[FrameCoder]  # each is let go once it has had its turn; none for stored files
    size: int  # of the files

    @property
    def kind_of_file(self) -> int:
        is_long = self.size > STORED_RECORD_BYTES or any(each.long_file for each in self.coders)
        return LONG_FILE if is_long else FILE


def memory_to_pack(files: Sequence[FileInfo], options: EncodeOptions) -> tuple[int, int]:
    """About what the largest job takes, and what all would take at once. Nothing is read."""
    frames: dict[object, tuple[Image, int]] = {}
    other_bytes = jpeg_files = 0
    for file in files:
        policy, image = choose_policy(file, options, frozenset())[0], file.image
        if image and policy <= CodingPolicy.EXACT:
            _, count = frames.get(form := (image.shape[1:], image.dtype), (image, 0))
            frames[form] = image, count + image.shape[0]
        else:
            other_bytes += file.source.size
            jpeg_files += policy == CodingPolicy.JPEG
    total = WORKING_BYTES_A_BYTE * other_bytes + jpeg_files * _JPEG_JOB_BYTES
    largest = min(total, WORKING_BYTES_A_BYTE * STORED_RECORD_BYTES)
    for image, count in frames.values():
        lengths = group_lengths((count, *image.shape[1:]), options.group)
        group_bytes = memory_to_code(image, lengths[0], options)
        largest, total = max(largest, group_bytes), total + len(lengths) * group_bytes
    return largest, total


def pack(
    file: BinaryIO,
    files: Sequence[FileInfo],
    folders: Sequence[Source],
    options: EncodeOptions,
    *,
    threads: int,
    referenced: Set[bytes] = frozenset(),
    embed_model: bool = False,
    base: Archive | None = None,
    drop: Set[str] = frozenset(),
    progress: Progress = no_progress,
) -> Packed:
    """Write a whole .tsvq file, from front to back.

    Parameters
    ----------
    files, folders
        What to pack, under their sources' names. With no folders and no `base`, it is one file.
    referenced : set of bytes
        The UIDs that other objects point to, besides those in `base`.
    embed_model : bool
        Put a custom model inside a single file too; a folder archive always holds it.
    base : Archive, optional
        A folder archive whose files are carried over, without being coded again.
    drop : set of str
        The files and folders of `base` to erase instead.
    """
    inputs = distinct_files(files)
    contents = Contents([name_of(folder) for folder in folders], [f.source.name for f in files])
    if base is None:
        packer = Packer(inputs, options, threads, referenced)
        return packer.write(file, contents, embed_model=embed_model, progress=progress)
    from tsvq_codec.archive.match import late_notices, references_within

    copier = Copier(base, drop, options, threads)
    contents, inputs = copier.contents_with(contents), copier.adopt_duplicates(inputs)
    if inputs and options.changes_uids:
        referenced = {*referenced, *references_within(base)}
    packer = Packer(inputs, options, threads, referenced)
    packed = packer.write(file, contents, copier, progress=progress)
    return packed._replace(notices=packed.notices + late_notices(base, files, drop))


class Packer:
    """Gives each file its first policy. `write` then does the work.

    `rate_covers_headers` is for an array that is archived as a .npy file.
    """

    def __init__(
        self,
        files: Sequence[InputFile],
        options: EncodeOptions,
        threads: int,
        referenced: Set[bytes] = frozenset(),
        rate_covers_headers: bool = False,
    ) -> None:
        self._options, self._threads, self._covers_headers = options, threads, rate_covers_headers
        self._queues: dict[CodingPolicy, list[InputFile]] = defaultdict(list)
        self._notices: dict[InputFile, list[Notice]] = defaultdict(list)
        self._proofs: dict[bytes, Callable[[], Bytes]] = {}
        assign_dictionaries(files, options)
        for file in files:
            policy, notice = choose_policy(file.info, options, referenced)
            if file.archived_as and is_deflated(file.info) and not file.archived_as.deflated:
                policy, notice = CodingPolicy.STORE, None  # Its very bytes have come back so far.
            self._queues[policy].append(file)
            if notice:
                self._notices[file].append(notice)
        self._tell_cost_of_keeping_bytes()

    def write(
        self,
        file: BinaryIO,
        contents: Contents | None = None,
        copier: Copier | None = None,
        *,
        embed_model: bool = False,
        progress: Progress = no_progress,
    ) -> Packed:
        """Without folders in `contents`, it is an archive of one file."""
        turn, share_done = self._next_turn(), 0.0
        kind = FOLDER if turn is None or (contents and contents.folders) else turn.kind_of_file
        builder = ArchiveBuilder(file, kind, contents or Contents([], []), embed_model)
        if copier:
            copier.copy_into(builder)
        while turn:
            later_bytes = sum(f.source.size for queue in self._queues.values() for f in queue)
            share = (1 - share_done) * turn.size / max(turn.size + later_bytes, 1)
            with self._started(turn, builder.header) as (count, results):
                for done, each in enumerate(results, 1):
                    result = each.packer.take(each) if isinstance(each, PackedGroup) else each
                    self._take(result, turn.policy, builder)
                    progress(share_done + share * min(done / count, 1))
            turn, share_done = self._next_turn(), share_done + share
        builder.close()
        notices = [
            notice.about(name.path)
            for each in sorted(self._notices, key=lambda each: each.source.name)
            for name in each.names
            for notice in dict.fromkeys(self._notices[each])
        ]
        return Packed(notices, builder.needs_model, builder.coded, self._proofs)

    def _tell_cost_of_keeping_bytes(self) -> None:
        files = [file for file, notices in self._notices.items() if notices[0] is KEEPS_BYTES]
        if images := [file.info.image for file in files if file.info.image]:
            share = share_saved(images, self._options, self._threads)
            saving = Message(" (", DISCARD_ORIGINALS, f" would save about {share:.0%})")
            notice = Notice(KEEPS_BYTES.kind, Message(KEEPS_BYTES.reason, saving))
            self._notices.update((file, [notice]) for file in files)

    def _next_turn(self) -> _Turn | None:
        if not self._queues:
            return None
        policy, coders = min(self._queues), deque[FrameCoder]()
        files = sorted(self._queues.pop(policy), key=lambda file: file.source.name)
        if policy == CodingPolicy.JPEG:
            from tsvq_codec.archive.write.jpeg import jpeg_coders

            coders += jpeg_coders(files, self._options)
        elif policy != CodingPolicy.STORE:
            coders += pixel_coders(files, policy, self._options)
        return _Turn(policy, files, coders, sum(file.source.size for file in files))

    @contextmanager
    def _started(self, turn: _Turn, header: FileHeader) -> Iterator[tuple[int, Iterator[Result]]]:
        """How many jobs a turn has, and their results in order."""
        stored: list[Job] = [] if turn.coders else list(stored_jobs(turn.files, self._options))
        count = len(stored) + sum(max(len(coder.groups), 1) for coder in turn.coders)
        stored_bytes = min(turn.size, STORED_RECORD_BYTES) * WORKING_BYTES_A_BYTE
        job_bytes = max((coder.working_bytes for coder in turn.coders), default=stored_bytes)
        side_by_side = threads_that_fit(self._threads, job_bytes)
        a_job = self._threads // side_by_side
        threads = (a_job * threads_within(index, count, side_by_side) for index in range(count))
        context = PackingContext(header, self._options, turn.policy, self._covers_headers)
        with local_workers(side_by_side, count) as workers:
            jobs = stored or _series_jobs(turn.coders, context, threads, workers)
            yield count, workers.map(call, jobs)

    def _take(self, result: JobResult, policy: CodingPolicy, builder: ArchiveBuilder) -> None:
        for record in result.records:
            builder.write(record)
        for entry in result.entries:
            builder.add_entry(entry)
        self._proofs.update(result.proofs)
        for file, notice in result.notices:
            self._notices[file].append(notice)
        for file in result.turned_down:
            later = policy_after(policy, file.info, self._options)
            self._queues[later].append(file)
            # The notice must name what will really become of the file.
            kind = NoticeKind.STORED if later == CodingPolicy.STORE else NoticeKind.KEPT_EXACT
            reason = self._notices[file][-1].reason
            is_expected = self._options.lossless and later != CodingPolicy.STORE
            self._notices[file] = [] if is_expected else [Notice(kind, reason)]


def _series_jobs(
    coders: deque[FrameCoder], context: PackingContext, threads: Iterator[int], workers: Workers
) -> Iterator[Job]:
    """A job for each group, with the next share of `threads`.

    A series of several groups is prepared first, on all the threads.
    """
    while coders:
        coder = coders.popleft()
        if len(coder.groups) < 2:
            yield partial(_pack_short_series, coder, context, next(threads))
            continue
        coder.prepare(context, workers)
        if coder.unreadable:
            yield partial(_with_unreadable, JobResult(), coder)
        packer = SeriesPacker(coder)
        for index in range(len(coder.groups)):
            yield partial(packer.pack_group, index, next(threads))


def _pack_short_series(coder: FrameCoder, context: PackingContext, threads: int) -> JobResult:
    with local_workers(threads, threads) as workers:
        coder.prepare(context, workers)
    result = SeriesPacker(coder).pack_group(0, threads) if coder.groups else JobResult()
    assert isinstance(result, JobResult)
    return _with_unreadable(result, coder)


def _with_unreadable(result: JobResult, coder: FrameCoder) -> JobResult:
    for file, problem in coder.unreadable:
        result.turn_down(file, [Notice(NoticeKind.STORED, problem)])
    return result
