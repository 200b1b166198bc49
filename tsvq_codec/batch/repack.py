"""`repack`: writes archives again with today's codecs, where that gains something."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tsvq_codec.archive.archive import archive_in
from tsvq_codec.archive.repack import check_repacked, repack
from tsvq_codec.archive.report import Report
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import Outcome, check_arguments, find_archives
from tsvq_codec.batch.runner import Done, Task, enter, run_batch, tasks_for
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.store import retry_on_conflict
from tsvq_codec.threads import Progress


def repack_all(
    names: Sequence[str], options: EncodeOptions, progress: Progress
) -> Iterator[Outcome]:
    check_arguments(names)
    with cataloguing.opened(options.catalog) as catalog:
        scope = cataloguing.Scope.of(names, catalog)
        entries = [*scope.refresh(options.threads), *find_archives(scope.others)]
        if scope.catalog:
            known = scope.catalog.archives(within=scope.within)
            entries += scope.inputs(each for each in known if not each.is_missing)
        work = partial(_repack_task, options)
        for task, done in run_batch(tasks_for(entries, Task.of), work, options, progress):
            is_known = catalog and task and catalog.archive(task.output)
            yield enter(catalog if is_known else None, task, done).outcome


def _repack_task(options: EncodeOptions, task: Task, threads: int, progress: Progress) -> Done:
    if task.input.is_stream:
        raise InputError("a stream cannot be changed")
    return retry_on_conflict(partial(_attempt, options, task, threads, progress))


def _attempt(options: EncodeOptions, task: Task, threads: int, progress: Progress) -> Done:
    with task.input.open() as old:
        base, attributes = archive_in(old, options.model), old.attributes(task.input)
        if base.is_folder:  # The time of any other archive is that of its one file.
            attributes = replace(attributes, mtime_ns=None)
        draft = task.input.draft(attributes, old.version)
        try:
            packed = repack(draft.file, base, options, threads=threads, progress=progress)
            with draft.read_back() as written:
                if packed is None or (written.size >= old.size and options.group is None):
                    return Done(Report("", None, "skipped"))
                new = archive_in(written, options.model)
                try:
                    report = check_repacked(new, base, packed, threads=threads)
                except FormatError as error:
                    raise FormatError(f"what was written failed verification ({error})") from None
                report.bytes_in, report.bytes_out = old.size, written.size
                done = Done(report)
                if options.catalog is not None:
                    done.contents = cataloguing.contents_of(new, attributes.mtime_ns)
            draft.publish()
        finally:
            draft.discard()
    if old.other_copies:
        report.notices.append(Notice(NoticeKind.REMARK, old.other_copies))
    done.version = draft.version
    return done
