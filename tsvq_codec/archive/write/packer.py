"""Packs files into a .tsvq file.

Each file gets a coding policy. The policies then take their turns: each makes jobs of its files,
threads run the jobs, and their records are written in an order that threads do not affect.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from operator import call
from typing import BinaryIO, NamedTuple

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.frames import Proofs
from tsvq_codec.archive.write.files import PackedGroup, SeriesPacker
from tsvq_codec.archive.write.frames import FrameCoder, PackingContext
from tsvq_codec.archive.write.pixels import PixelCoder, memory_to_code, settings_for, share_saved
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
from tsvq_codec.codecs.memory import threads_that_fit
from tsvq_codec.container.framing import FILE, FOLDER, LONG_FILE
from tsvq_codec.container.names import Contents
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.series import form_series
from tsvq_codec.messages import DISCARD_ORIGINALS, Message, Notice, NoticeKind
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import (
    Progress,
    Workers,
    local_workers,
    no_progress,
    thread_count,
    threads_within,
)
from tsvq_codec.wire import Bytes

Job = Callable[[], JobResult | PackedGroup]


class Packed(NamedTuple):
    notices: list[Notice]
    needs_model: bool  # whether the custom model was used
    coded: Set[str]  # the files that are not just copied, and that verification should decode
    proofs: Proofs


class _Series(NamedTuple):
    """One that is cut into groups, and not yet read."""

    groups: int
    working_bytes: int  # that a group takes
    coder: Callable[[PackingContext, Workers], FrameCoder]


class _Turn(NamedTuple):
    """The work of one policy."""

    policy: CodingPolicy
    files: list[InputFile]
    series: list[_Series]  # none for the files that are stored


def pack(
    file: BinaryIO,
    files: Sequence[FileInfo],
    folders: Sequence[Source],
    options: EncodeOptions,
    *,
    threads: int | None = None,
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
    threads = thread_count(threads or options.threads)
    packer, inputs = Packer(options, threads, progress), distinct_files(files)
    contents = Contents([name_of(folder) for folder in folders], [f.source.name for f in files])
    if base is None:
        packer.plan(inputs, referenced)
        builder = ArchiveBuilder(file, FOLDER if folders else packer.kind, contents, embed_model)
        return packer.write(builder)
    from tsvq_codec.archive.match import late_notices, references_within
    from tsvq_codec.archive.update import Copier

    copier = Copier(base, drop, options, threads)
    builder = ArchiveBuilder(file, FOLDER, copier.contents_with(contents), embed_model)
    inputs = copier.adopt_duplicates(inputs)
    if inputs and options.changes_uids:
        referenced = {*referenced, *references_within(base)}
    copier.copy_into(builder)
    packer.plan(inputs, referenced)
    packed = packer.write(builder)
    return packed._replace(notices=packed.notices + late_notices(base, files, drop))


class Packer:
    """`plan` comes first, and then `write`.

    Parameters
    ----------
    rate_covers_headers : bool
        For an array that is archived as a .npy file, where a rate holds for all the bytes.
    """

    def __init__(
        self,
        options: EncodeOptions,
        threads: int,
        progress: Progress = no_progress,
        rate_covers_headers: bool = False,
    ) -> None:
        self._options, self._threads, self._progress = options, threads, progress
        self._rate_covers_headers = rate_covers_headers
        self._queues: dict[CodingPolicy, list[InputFile]] = defaultdict(list)
        self._notices: dict[InputFile, list[Notice]] = defaultdict(list)
        self._proofs: dict[bytes, Callable[[], Bytes]] = {}
        self._turn: _Turn | None = None
        self._share_done = 0.0

    def plan(self, files: Sequence[InputFile], referenced: Set[bytes] = frozenset()) -> None:
        assign_dictionaries(files, self._options)
        for file in files:
            policy, notice = choose_policy(file.info, self._options, referenced)
            if file.archived_as and is_deflated(file.info) and not file.archived_as.deflated:
                policy, notice = CodingPolicy.STORE, None  # Its very bytes have come back so far.
            self._queues[policy].append(file)
            if notice:
                self._notices[file].append(notice)
        self._tell_cost_of_keeping_bytes()
        self._turn = self._next_turn()

    @property
    def kind(self) -> int:
        """That of an archive of just the one file that was planned."""
        assert self._turn
        is_large = self._turn.files[0].source.size > STORED_RECORD_BYTES
        return LONG_FILE if is_large or any(s.groups > 1 for s in self._turn.series) else FILE

    def write(self, builder: ArchiveBuilder) -> Packed:
        while self._turn:
            self._pack(self._turn, builder)
            self._turn = self._next_turn()
        builder.close()
        notices = [
            notice.about(name.path)
            for file in sorted(self._notices, key=lambda file: file.source.name)
            for name in file.names
            for notice in dict.fromkeys(self._notices[file])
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
        policy, options = min(self._queues), self._options
        files = sorted(self._queues.pop(policy), key=lambda file: file.source.name)
        if policy == CodingPolicy.STORE:
            return _Turn(policy, files, [])
        if policy == CodingPolicy.JPEG:
            from tsvq_codec.archive.write.jpeg import JpegCoder, jpeg_series

            series = [
                _Series(max(len(one.groups), 1), one.working_bytes, partial(JpegCoder, one))
                for one in jpeg_series(files, options)
            ]
            return _Turn(policy, files, series)
        images = [file.info.image for file in files if file.info.image]
        settings = settings_for(policy, options)
        series = [
            _Series(len(one.groups), memory_to_code(one, settings), partial(PixelCoder, one))
            for one in form_series(images, group_slices=options.group, reorder=True)
        ]
        return _Turn(policy, files, series)

    def _pack(self, turn: _Turn, builder: ArchiveBuilder) -> None:
        """The files that this policy turns down join the queue of a later one."""
        own_bytes = sum(file.source.size for file in turn.files)
        later_bytes = sum(file.source.size for queue in self._queues.values() for file in queue)
        share = (1 - self._share_done) * own_bytes / max(own_bytes + later_bytes, 1)
        stored: list[Job] = [] if turn.series else list(stored_jobs(turn.files, self._options))
        count = len(stored) + sum(series.groups for series in turn.series)
        stored_bytes = min(own_bytes, STORED_RECORD_BYTES) * WORKING_BYTES_A_BYTE
        job_bytes = max((series.working_bytes for series in turn.series), default=stored_bytes)
        side_by_side = threads_that_fit(self._threads, job_bytes)
        by_name = {file.source.name: file for file in turn.files}
        context = PackingContext(
            builder.header, self._options, turn.policy, by_name, self._rate_covers_headers
        )
        with local_workers(side_by_side, count) as workers:
            jobs = stored or self._series_jobs(turn.series, context, count, side_by_side, workers)
            for done, packed in enumerate(workers.map(call, jobs), 1):
                result = packed.packer.take(packed) if isinstance(packed, PackedGroup) else packed
                self._take(result, turn.policy, builder)
                self._progress(self._share_done + share * min(done / count, 1))
        self._share_done += share

    def _series_jobs(
        self,
        all_series: Sequence[_Series],
        context: PackingContext,
        count: int,
        side_by_side: int,
        workers: Workers,
    ) -> Iterator[Job]:
        """A job for each group. A series of several groups is read first, on all the threads."""

        def threads_for(index: int) -> int:
            return self._threads // side_by_side * threads_within(index, count, side_by_side)

        done = 0
        for series in all_series:
            if series.groups == 1:
                yield partial(_pack_short_series, series, context, threads_for(done))
            else:
                coder = series.coder(context, workers)
                if coder.unreadable:
                    yield partial(_with_unreadable, JobResult(), coder)
                packer = SeriesPacker(coder)
                for index in range(len(coder.groups)):
                    yield partial(packer.pack_group, index, threads_for(done + index))
            done += series.groups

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


def _pack_short_series(series: _Series, context: PackingContext, threads: int) -> JobResult:
    with local_workers(threads, threads) as workers:
        coder = series.coder(context, workers)
    result = SeriesPacker(coder).pack_group(0, threads) if coder.groups else JobResult()
    assert isinstance(result, JobResult)
    return _with_unreadable(result, coder)


def _with_unreadable(result: JobResult, coder: FrameCoder) -> JobResult:
    for file, problem in coder.unreadable:
        result.turn_down(file, [Notice(NoticeKind.STORED, problem)])
    return result
