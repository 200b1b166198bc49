"""Packs files into a .tsvq file.

Each file gets a coding policy. The policies then take their turns: each makes jobs of its files,
threads run the jobs, and their records are written in an order that threads do not affect.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from operator import call
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.write.builder import ArchiveBuilder
from tsvq_codec.archive.write.job_result import JobResult
from tsvq_codec.archive.write.long_file import LongFile, PackedFrames
from tsvq_codec.archive.write.policy import CodingPolicy, choose_policy, policy_after
from tsvq_codec.archive.write.series import PackingContext, SeriesPacker
from tsvq_codec.archive.write.sharing import InputFile, assign_dictionaries, distinct_files, name_of
from tsvq_codec.archive.write.stored import STORED_RECORD_BYTES, WORKING_BYTES_A_BYTE, stored_jobs
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.memory import threads_that_fit, working_bytes
from tsvq_codec.container.framing import FILE, FOLDER, LONG_FILE
from tsvq_codec.container.names import Contents
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.series import Series, form_series
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import (
    Progress,
    Workers,
    local_workers,
    no_progress,
    thread_count,
    threads_within,
)

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive

Job = Callable[[], JobResult | PackedFrames]


class PackResult(NamedTuple):
    notices: list[Notice]
    needs_model: bool  # whether the custom model was used


def pack(
    file: BinaryIO,
    files: Sequence[FileInfo],
    folders: Sequence[Source],
    options: EncodeOptions,
    *,
    referenced: Set[bytes] = frozenset(),
    embed_model: bool = False,
    base: "Archive | None" = None,
    drop: Set[str] = frozenset(),
    other_bytes: int = 0,
    progress: Progress = no_progress,
) -> PackResult:
    """Write a whole .tsvq file, from front to back.

    Parameters
    ----------
    files, folders
        What to pack, under their sources' names. With no folders and no `base`, it is one file.
    referenced : set of bytes
        The UIDs that other objects point to.
    embed_model : bool
        Put a custom model inside a single file too; a folder archive always holds it.
    base : Archive, optional
        A folder archive whose files are carried over, without being coded again.
    drop : set of str
        The files and folders of `base` to erase instead.
    other_bytes : int
        Bytes that a rate must cover besides the coded pixels.
    """
    inputs = distinct_files(files)
    contents = Contents([name_of(folder) for folder in folders], [f.source.name for f in files])
    kind = FOLDER if folders or base else _kind_of_file(files[0], options)
    if base:
        from tsvq_codec.archive.update import Copier

        copier = Copier(base, drop, options)
        builder = ArchiveBuilder(file, kind, copier.contents_with(contents), embed_model)
        inputs = copier.adopt_duplicates(inputs)
        copier.copy_into(builder)
    else:
        builder = ArchiveBuilder(file, kind, contents, embed_model)
    assign_dictionaries(inputs, options.group)
    packer = _Packer(builder, options, other_bytes, progress)
    packer.assign_policies(inputs, referenced)
    for policy in CodingPolicy:
        packer.pack_queue(policy)
    builder.close()
    return PackResult(packer.notices, builder.needs_model)


def _kind_of_file(file: FileInfo, options: EncodeOptions) -> int:
    groups = len(group_lengths(file.image.shape, options.group)) if file.image else 0
    is_long = groups > 1 or file.source.size > STORED_RECORD_BYTES
    return LONG_FILE if is_long else FILE


class _Packer:
    def __init__(
        self, builder: ArchiveBuilder, options: EncodeOptions, other_bytes: int, progress: Progress
    ) -> None:
        self._builder, self._options, self._other_bytes = builder, options, other_bytes
        self._threads = thread_count(options.threads)
        self._progress = progress
        self._queues: dict[CodingPolicy, list[InputFile]] = defaultdict(list)
        self._notices: dict[InputFile, list[Notice]] = defaultdict(list)
        self._share_done = 0.0

    @property
    def notices(self) -> list[Notice]:
        return [
            notice.about(name.path)
            for file in sorted(self._notices, key=lambda file: file.source.name)
            for name in file.names
            for notice in dict.fromkeys(self._notices[file])
        ]

    def assign_policies(self, files: Sequence[InputFile], referenced: Set[bytes]) -> None:
        for file in files:
            policy, notice = choose_policy(file.info, self._options, referenced)
            self._queues[policy].append(file)
            if notice:
                self._notices[file].append(notice)

    def pack_queue(self, policy: CodingPolicy) -> None:
        """Pack the files that wait for this policy. Those that it turns down join a later queue."""
        if not self._queues[policy]:
            return
        files = sorted(self._queues[policy], key=lambda file: file.source.name)
        options = self._options
        left_bytes = sum(f.source.size for queue in self._queues.values() for f in queue)
        share = (1 - self._share_done) * sum(f.source.size for f in files) / max(left_bytes, 1)
        del self._queues[policy]
        stored: list[Job] = []
        series: list[Series] = []
        if policy == CodingPolicy.STORE:
            stored += stored_jobs(files, options.effort, options.group)
            largest = min(sum(f.source.size for f in files), STORED_RECORD_BYTES)
            job_bytes = largest * WORKING_BYTES_A_BYTE
        else:
            images = [file.info.image for file in files if file.info.image]
            series = form_series(images, group_slices=options.group, reorder=True)
            job_bytes = max(self._working_bytes(one, policy) for one in series)
        count = len(stored) + sum(len(one.groups) for one in series)
        side_by_side = threads_that_fit(self._threads, job_bytes)
        by_name = {file.source.name: file for file in files}
        context = PackingContext(self._builder.header, options, policy, by_name, self._other_bytes)
        with local_workers(side_by_side, count) as workers:
            jobs = stored or self._series_jobs(series, context, count, side_by_side, workers)
            for done, packed in enumerate(workers.map(call, jobs), 1):
                result = packed.file.take(packed) if isinstance(packed, PackedFrames) else packed
                self._take(result, policy)
                self._progress(self._share_done + share * min(done / count, 1))
        self._share_done += share

    def _working_bytes(self, series: Series, policy: CodingPolicy) -> int:
        image, options = series.images[0], self._options
        slices = max(sum(run.frames for run in runs) for runs in series.groups)
        settings = options if policy == CodingPolicy.APPROXIMATE else options.exact_settings
        # The samples are held as they were read, and again as they will be restored.
        return working_bytes((slices, *image.shape[1:]), settings) + 2 * slices * image.frame_bytes

    def _series_jobs(
        self,
        all_series: Sequence[Series],
        context: PackingContext,
        count: int,
        side_by_side: int,
        workers: Workers,
    ) -> Iterator[Job]:
        """A job for each group. A series of several groups is planned first, on all the threads."""

        def threads_for(index: int) -> int:
            return self._threads // side_by_side * threads_within(index, count, side_by_side)

        done = 0
        for series in all_series:
            if len(series.groups) == 1:
                yield partial(_pack_short_series, series, context, threads_for(done))
            else:
                packer = SeriesPacker(series, context, workers)
                self._take(packer.unreadable, context.policy)
                is_one_file = len(series.images) == 1 and packer.groups
                pack_group = LongFile(packer).pack_group if is_one_file else packer.pack_whole_files
                for index in range(len(packer.groups)):
                    yield partial(pack_group, index, threads_for(done + index))
            done += len(series.groups)

    def _take(self, result: JobResult, policy: CodingPolicy) -> None:
        for record in result.records:
            self._builder.write(record)
        for entry in result.entries:
            self._builder.add_entry(entry)
        for file, notice in result.notices:
            self._notices[file].append(notice)
        for file in result.turned_down:
            assert file.info.image
            later = policy_after(policy, file.info.image, self._options)
            self._queues[later].append(file)
            # The notice must name what will really become of the file.
            kind = NoticeKind.STORED if later == CodingPolicy.STORE else NoticeKind.KEPT_EXACT
            reason = self._notices[file][-1].reason
            is_expected = self._options.lossless and later != CodingPolicy.STORE
            self._notices[file] = [] if is_expected else [Notice(kind, reason)]


def _pack_short_series(series: Series, context: PackingContext, threads: int) -> JobResult:
    with local_workers(threads, sum(image.recoded for image in series.images)) as workers:
        packer = SeriesPacker(series, context, workers)
    result = packer.pack_whole_files(0, threads) if packer.groups else JobResult()
    result.notices += packer.unreadable.notices
    result.turned_down += packer.unreadable.turned_down
    return result
