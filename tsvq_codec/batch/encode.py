"""`encode`: from each set of sources to one archive, and then to the sources that may go."""

import glob
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from operator import eq
from typing import TYPE_CHECKING

from tsvq_codec.archive.archive import Archive, archive_in
from tsvq_codec.archive.check import check
from tsvq_codec.archive.match import PresentFiles, compare, holds_all, only_copies
from tsvq_codec.archive.model_store import copy_name
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.write.packer import Packed, pack
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.existing import (
    Action,
    Existing,
    Found,
    decide,
    may_exist,
    overwrites_anything,
)
from tsvq_codec.batch.inputs import SUFFIX, Input, Outcome, failure
from tsvq_codec.batch.layouts import EncodeTask, plan_archives, task_for
from tsvq_codec.batch.references import referenced_by_input
from tsvq_codec.batch.runner import (
    Done,
    Removal,
    enter,
    finish_removal,
    memory_for,
    named,
    run_batch,
)
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.memory import working_bytes
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.container.packed import quick_size
from tsvq_codec.errors import FormatError, InputError, TsvqError
from tsvq_codec.formats.identify import NOT_AN_IMAGE_FILE, FileInfo, identify
from tsvq_codec.messages import DISCARD_ORIGINALS, UPDATE, Message, Notice, NoticeKind
from tsvq_codec.models.model import Model
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import Receipt, Writers, remove_originals
from tsvq_codec.storage.sources import Sources, gather
from tsvq_codec.storage.store import (
    Draft,
    Location,
    Replaces,
    StoredFile,
    StrPath,
    already_exists,
    retry_on_conflict,
)
from tsvq_codec.threads import Progress, thread_count

if TYPE_CHECKING:
    from tsvq_codec.catalog.catalog import Catalog

_PACKING_SHARE = 0.6  # of the time, where the result is also decoded
# A stored file is read, compressed, and decoded again, in pieces of a bounded size.
_BYTES_A_STORED_BYTE, _MOST_STORED_BYTES_AT_ONCE = 4, 1 << 24
_PROBE_BYTES, _LEAST_ARCHIVE_BYTES, _DENSE_SHARE = 1 << 16, 200, 0.9

_ADVICE = Message("; ", UPDATE, " adds to it")
_ALREADY_ARCHIVED = Notice(NoticeKind.REMARK, "already archived, so verified for removal")
_UNUSED_MODEL = Notice(
    NoticeKind.REMARK, "the model is not used: lossless and bounded coding have their own, built in"
)
_CUT_SHORT = Notice(NoticeKind.NOT_REMOVED, "it is cut short, and the rest may be on its way")
_CONTENT_ONLY = Notice(
    NoticeKind.NOT_REMOVED,
    Message("the archive has its content but not its bytes; ", DISCARD_ORIGINALS, " lets it go"),
)
_BUNDLE_STAYS = Notice(NoticeKind.NOT_REMOVED, "a file in it was left out or is cut short")


def encode_all(
    names: Sequence[str], options: EncodeOptions, progress: Progress
) -> Iterator[Outcome]:
    """Usage errors are raised at once, and the work is done as the outcomes are taken."""
    if options.catalog is not None:
        names, options = _without_catalog(names, options, locate(options.catalog))
    with ExitStack() as resources:
        plan = list(plan_archives(names, options, resources))
        catalog = resources.enter_context(cataloguing.opened(options.catalog, create=True))
        return _outcomes(plan, catalog, options, progress, resources.pop_all())


def _without_catalog(
    names: Sequence[str], options: EncodeOptions, catalog: Location
) -> tuple[list[str], EncodeOptions]:
    """A catalog that lies among the inputs changes all the time, and must not be archived."""
    others, patterns = [], list(options.exclude)
    for name in names:
        below = None
        with suppress(InputError):
            below = glob.escape(catalog.below(locate(name)))
        if below:
            patterns += [f"/{below}", f"/{below}-journal"]
        if below != "":
            others.append(name)
    return others, replace(options, exclude=patterns)


def _outcomes(
    plan: Sequence[EncodeTask | Outcome],
    catalog: "Catalog | None",
    options: EncodeOptions,
    progress: Progress,
    resources: ExitStack,
) -> Iterator[Outcome]:
    def with_known_entries(task: EncodeTask) -> EncodeTask:
        """A run that finds nothing new then need not open the archive."""
        if not (catalog and is_fresh and options.update) or options.remove:
            return task
        known = catalog.archive(task.output)
        if known is None or known.is_missing:
            return task
        return replace(task, known=catalog.entries(task.output, known.version))

    work, writers, said_once = partial(encode_task, options), Writers(), _model_notices(options)
    with resources:
        is_fresh = False
        if catalog and options.output_dir is not None:
            is_fresh = cataloguing.refresh_output_dir(catalog, options.output_dir, options.threads)
        for task, done in run_batch(plan, work, options, progress, with_known_entries):
            if isinstance(done.outcome, Report):
                done.outcome.notices += said_once
                said_once = []
            yield finish_removal(enter(catalog, task, done), writers)


def encode_one(path: StrPath, options: EncodeOptions, progress: Progress) -> Report:
    """Like `encode_all` for one input, but whatever goes wrong is raised."""
    location = locate(path)
    referenced = referenced_by_input([location]) if options.changes_uids else {}
    task = task_for(Input(shown(path), location), referenced.get(location, frozenset()), options)
    done = encode_task(options, task, thread_count(options.threads), progress)
    if done.draft:
        done.draft.publish()
    report = named(done.outcome, task)
    assert isinstance(report, Report)  # Only a run that removes can succeed in part.
    report.notices += _model_notices(options)
    return report


def _model_notices(options: EncodeOptions) -> list[Notice]:
    return [_UNUSED_MODEL] if options.model and not options.quantized else []


def encode_task(options: EncodeOptions, task: EncodeTask, threads: int, progress: Progress) -> Done:
    task.make_folders()
    task.output.check_not_input(task.input)
    gathering = gather(task.input, task.output, options.exclude, open_bundle=task.is_argument)
    with nullcontext(task.sources) if task.sources else gathering as sources:
        if not may_exist(options) and task.output.stat():
            advice = _ADVICE if sources.folders else ""
            raise InputError(Message(str(already_exists(task.output)), advice))
        task.output.check_free(force=True)
        with_references = options.changes_uids and bool(sources.folders)
        files = [identify(file, with_references) for file in sources.files]
        if task.is_argument and not sources.folders and files[0].reason == NOT_AN_IMAGE_FILE:
            raise InputError(NOT_AN_IMAGE_FILE if files[0].source.size else "an empty file")
        all_threads = threads if options.scheduler else thread_count(options.threads)
        with memory_for(*_memory_bytes(files, options), threads, all_threads) as share:
            encoding = _Encoding(options, task, sources, files, share, progress)
            return retry_on_conflict(encoding.run) if options.update else encoding.run()


def _memory_bytes(files: Sequence[FileInfo], options: EncodeOptions) -> tuple[int, int]:
    """What the largest group of these files takes to encode, and what all of them take."""
    frames: Counter[tuple[int, int, int]] = Counter()
    stored_bytes = 0
    for file in files:
        if file.image:
            frames[file.image.shape[1:]] += file.image.shape[0]
        else:
            stored_bytes += file.source.size
    largest = _BYTES_A_STORED_BYTE * min(stored_bytes, _MOST_STORED_BYTES_AT_ONCE)
    total = _BYTES_A_STORED_BYTE * stored_bytes
    for frame, count in frames.items():
        lengths = group_lengths((count, *frame), options.group)
        group_bytes = working_bytes((max(lengths), *frame), options)
        largest, total = max(largest, group_bytes), total + len(lengths) * group_bytes
    return largest, total


class _Encoding:
    """Looks at what is at the output, has `decide` say what to do, and does it."""

    def __init__(
        self,
        options: EncodeOptions,
        task: EncodeTask,
        sources: Sources,
        files: list[FileInfo],
        threads: int,
        progress: Progress,
    ) -> None:
        self._options, self._output, self._known = options, task.output, task.known
        self._sources, self._files = sources, files
        self._threads, self._progress = threads, progress
        self._is_folder = bool(sources.folders)
        self._referenced = task.referenced.union(*(file.references for file in files))
        self._left_out = [Notice(NoticeKind.LEFT_OUT, why, name) for name, why in sources.left_out]

    def run(self) -> Done:
        options, all_new = self._options, PresentFiles(new=self._files)
        known = {entry.name: entry for entry in self._known or ()}
        if known and holds_all(known, self._files, options, self._referenced):
            return Done(Report("", None, "skipped", notices=self._left_out))
        if overwrites_anything(options) or not may_exist(options):
            return self._write(overwrites_anything(options), all_new)
        old = self._output.open_if_present()
        if old is None:
            return self._write(False, all_new)
        with old:
            found, archive, fault = _look_at(old, options, self._is_folder)
            present, endangered = self._compare(archive) if archive else (all_new, [])
            existing = Existing(
                found,
                holds_some=bool(present.held),
                lacks_some=bool(present.new or present.grown),
                differs=bool(present.different),
                too_coarse=bool(present.coarser),
                has_only_copies=bool(endangered),
            )
            action = decide(existing, options)
            if action is Action.REPLACE or (action is Action.ADD and not self._is_folder):
                return self._write(old.version, all_new, old=archive)
            if action is Action.REFUSE_UNKNOWN or archive is None:
                raise _unknown_output(self._output, found, fault)
            if action is Action.ADD:
                attributes = old.attributes(self._output).shared_with(self._sources.attributes)
                return self._write(old.version, present, archive, attributes, old=archive)
            if action is Action.KEEP:
                return self._keep(old, archive, present)
            if action is Action.REFUSE_LOSS:
                raise _would_lose(self._output, endangered, present)
            raise _not_held(self._output, present, self._is_folder)

    def _compare(self, archive: Archive) -> tuple[PresentFiles, list[str]]:
        """How it holds the present files, and which only copies `force` would drop."""
        options = self._options
        present = compare(archive, self._files, options, self._referenced)
        if not options.force or (options.update and not (present.different or present.coarser)):
            return present, []
        endangered = only_copies(archive, present)
        if options.update:
            replaced = _names([*present.different, *present.coarser_files])
            endangered = [name for name in endangered if name in replaced]
        return present, endangered

    def _keep(self, old: StoredFile, archive: Archive, present: PresentFiles) -> Done:
        """Write nothing, but let the sources go that an earlier run has archived."""
        options = self._options
        if options.remove or options.skip_existing:  # Otherwise decay is left to the audit.
            decoded = _names(present.held) if options.remove else False
            try:
                check(archive, threads=self._threads, decode=decoded)
            except FormatError as error:
                text = f"{self._output} already exists, and fails its check ({error})"
                raise FormatError(text) from None
        report = Report("", None, "skipped", notices=list(self._left_out))
        receipts = [Receipt.of(old)] if options.remove else []
        report.notices += [_ALREADY_ARCHIVED] if options.remove else []
        done = self._done(report, present, receipts)
        if options.catalog is not None and not self._known:
            done.version, done.contents = old.version, cataloguing.contents_of(archive, old)
        return done

    def _write(
        self,
        replaces: Replaces,
        present: PresentFiles,
        base: Archive | None = None,
        attributes: Attributes | None = None,
        old: Archive | None = None,
    ) -> Done:
        """Write the files that are not held, after those of `base`. `old` is what it replaces."""
        options, output = self._options, self._output
        added = [*present.lacking, *(present.coarser_files if options.force else ())]
        dropped = _names(added) & base.entries.keys() if base else set()
        # Only a single file on a disk can rely on a copy of its model beside it.
        embed = options.embed_model or self._is_folder or output.is_stream or output.is_remote
        share = _PACKING_SHARE if options.verify else 1.0
        draft = output.draft(attributes or self._sources.attributes, replaces)
        try:
            packed = pack(
                draft.file,
                added,
                self._sources.folders,
                options,
                threads=self._threads,
                referenced=self._referenced,
                embed_model=embed,
                base=base,
                drop=dropped,
                progress=lambda done: self._progress(share * done),
            )
            now = PresentFiles(held=[*present.held, *added], as_content=present.as_content)
            if not options.force:
                now.coarser, now.coarser_files = present.coarser, present.coarser_files
            done, report = self._verify(draft, packed, now, embed)
            report.bytes_in = sum(file.source.size for file in added)
            if base:
                report.bytes_in += sum(
                    e.size for e in base.entries.values() if e.name not in dropped
                )
                change = f"files added: {len(added) - len(dropped)}, replaced: {len(dropped)}"
                report.notices.append(Notice(NoticeKind.REMARK, change))
            done.replaced = list(dropped if base else old.names if old else ())
            if options.update:  # so that a conflict is seen here, and leads to a new attempt
                draft.publish()
            done.draft, done.version = None if options.update else draft, draft.version
        except BaseException:
            draft.discard()
            raise
        return done

    def _verify(
        self, draft: Draft, packed: Packed, present: PresentFiles, has_model: bool
    ) -> tuple[Done, Report]:
        """Decode what is new, and what is to be removed. Copied records have their checksums."""
        options = self._options
        decoded = packed.coded | (_names(present.held) if options.remove else set())
        with draft.read_back() as written:
            try:
                archive = archive_in(written, options.model)
                report = check(
                    archive,
                    threads=self._threads,
                    decode=options.verify and decoded,
                    proofs=packed.proofs,
                    progress=lambda done: self._progress(1 - (1 - _PACKING_SHARE) * (1 - done)),
                )
                if not _names(self._files) <= set(archive.names):
                    raise FormatError("a file is missing")
            except FormatError as error:
                raise FormatError(f"what was written failed verification ({error})") from None
            receipts = [Receipt.of(written, self._output)] if options.remove else []
            contents = None
            if options.catalog is not None:
                mtime_ns = self._sources.attributes.mtime_ns
                contents = cataloguing.contents_of(archive, written, mtime_ns)
            report.bytes_out = written.size
        for file in self._files:
            file.source.check_unchanged()
        if options.model and packed.needs_model and not has_model:
            receipts.append(_leave_copy(options.model, self._output))
        report.notices = list(dict.fromkeys([*packed.notices, *self._left_out]))
        done = self._done(report, present, receipts)
        done.contents = contents
        return done, report

    def _done(self, report: Report, present: PresentFiles, receipts: list[Receipt]) -> Done:
        """`present` says how the output holds the files in the end."""
        options, sources = self._options, self._sources
        if not options.remove:
            for name, instead in present.coarser.items():
                text = Message("it stays archived as ", instead)
                report.notices.append(Notice(NoticeKind.REMARK, text, name))
            return Done(report)
        outcome: Outcome = report
        if present.lacking or present.coarser:
            outcome = failure("", _not_held(self._output, present, self._is_folder))
        staying = [_CUT_SHORT.about(file.source.name) for file in present.held if file.cut_short]
        if options.keeps_bytes:
            staying += map(_CONTENT_ONLY.about, sorted(present.as_content))
        going = _names(present.held) - {notice.name for notice in staying}
        files = [file for file in (*sources.files, *sources.duplicates) if file.name in going]
        folders = sources.removable_folders
        if sources.bundle and (staying or sources.left_out or outcome is not report):
            files, folders, staying = [], [], [_BUNDLE_STAYS]
        elif sources.bundle:
            files, folders = [sources.bundle], []
        report.notices += staying
        recheck = None
        if options.update and not sources.bundle:
            held = [file for file in present.held if file.source.name in going]
            recheck = partial(_still_holds, self._output, held, options, self._referenced)
        remove = partial(remove_originals, files, folders, self._output)
        return Done(outcome, Removal(remove, receipts, recheck))


def _names(files: Collection[FileInfo]) -> set[str]:
    return {file.source.name for file in files}


def _look_at(
    file: StoredFile, options: EncodeOptions, is_folder: bool
) -> tuple[Found, Archive | None, str]:
    """What a file at the output is; the archive, if it has a list of files; and any damage."""
    has_suffix = file.location.name.endswith(SUFFIX)
    try:
        archive = archive_in(file, options.model)
    except FormatError as error:
        if has_suffix and _may_be_damaged_archive(file):
            return Found.DAMAGED, None, str(error)
        return Found.JUNK if has_suffix or not file.size else Found.OTHER_FILE, None, ""
    if archive.is_array:
        return Found.ARRAY, None, ""
    if archive.faults or archive.reader.header_is_damaged:
        return Found.DAMAGED, None, next(iter(archive.faults), "its first bytes are wrong")
    return Found.ARCHIVE if archive.is_folder == is_folder else Found.OTHER_FORM, archive, ""


def _may_be_damaged_archive(file: StoredFile) -> bool:
    """Whether a file that does not open has most of the magic number, or looks compressed."""
    start = file.read_at(0, len(MAGIC))
    end = file.read_at(max(file.size // 2, file.size - _PROBE_BYTES), _PROBE_BYTES)
    is_dense = len(end) >= _LEAST_ARCHIVE_BYTES and quick_size(end) > _DENSE_SHARE * len(end)
    return is_dense or 2 * sum(map(eq, start, MAGIC)) > len(MAGIC)


def _still_holds(
    output: Location, files: list[FileInfo], options: EncodeOptions, referenced: frozenset[bytes]
) -> bool:
    """Whether the archive that is there now has all these files, though another run wrote it."""
    with suppress(OSError, TsvqError), output.open() as file:
        archive = archive_in(file, options.model)
        present = compare(archive, files, options, referenced)
        check(archive, threads=thread_count(options.threads), decode=_names(present.held))
        return len(present.held) == len(files) and not (options.keeps_bytes and present.as_content)
    return False


def _leave_copy(model: Model, beside: Location) -> Receipt:
    copy = beside.with_name(copy_name(model.id))
    receipt = Receipt.of_bytes(copy, model.data)
    with suppress(OSError, InputError):
        if not copy.is_link() and receipt.holds():  # A link is only as safe as what it points to.
            return receipt
    copy.write_bytes(model.data, force=True)
    return receipt


def _unknown_output(output: Location, found: Found, fault: str) -> TsvqError:
    exists = str(already_exists(output))
    if found is Found.DAMAGED:
        return FormatError(
            f"{exists}, and what it holds is not known ({fault}); give it another name"
        )
    reasons = {Found.ARRAY: ", and holds an array", Found.OTHER_FORM: ""}
    return InputError(exists + reasons.get(found, ", and is not a .tsvq file"))


def _would_lose(output: Location, names: Sequence[str], present: PresentFiles) -> InputError:
    what = _some(names) or "a file"
    text = f"{output} is not replaced, since it holds {what}, not among the present sources"
    return InputError(
        Message(text, _ADVICE if present.new and not present.different and names[0] else "")
    )


def _not_held(output: Location, present: PresentFiles, is_folder: bool) -> InputError:
    exists = str(already_exists(output))
    if present.different:
        names = _some(_names(present.different))
        under = f" under the name {names}" if names else ""
        return InputError(f"{exists}, and holds another file{under}")
    if present.coarser:
        what = _some(present.coarser) or "it"
        reason = present.coarser[min(present.coarser)]
        return InputError(Message(f"{exists}, and holds {what} as ", reason))
    advice = _ADVICE if is_folder or present.grown else ""
    what = _some(_names(present.lacking)) or "all of it"
    return InputError(Message(f"{exists}, and does not hold {what}", advice))


def _some(names: Collection[str]) -> str:
    first = min(names)
    return first if len(names) == 1 else f"{first} and {len(names) - 1} more"
