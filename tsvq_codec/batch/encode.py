"""`encode`: from each set of sources to one archive, and then to the sources that may go."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tsvq_codec.archive.archive import Archive, archive_in
from tsvq_codec.archive.check import check
from tsvq_codec.archive.match import PresentFiles, compare, holds_all
from tsvq_codec.archive.model_store import copy_name
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.archive.write.packer import Packed, memory_to_pack, pack
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.existing import (
    Action,
    decide,
    may_exist,
    overwrites_anything,
)
from tsvq_codec.batch.inputs import Input, Outcome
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
from tsvq_codec.batch.survey import UPDATE_ADDS, names_of, not_held, survey
from tsvq_codec.errors import FormatError, InputError, TsvqError, UsageError
from tsvq_codec.formats.identify import NOT_AN_IMAGE_FILE, FileInfo, identify
from tsvq_codec.messages import DISCARD_ORIGINALS, Message, Notice, NoticeKind
from tsvq_codec.models.model import Model
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.removal import Receipt, Writers, remove_originals
from tsvq_codec.storage.sources import Sources, gather
from tsvq_codec.storage.store import (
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
    places, inside = list(map(locate, filter(None, names))), set()
    for place in places:
        with suppress(InputError):
            inside.add(catalog.below(place))
    own = sorted(inside - {""})
    for namesake in (place / name for place in places for name in own):
        if namesake.exists() and not namesake.is_same_file(catalog):
            raise UsageError(f"the catalog lies among the inputs, and is named like {namesake}")
    patterns = [f"/{glob.escape(name)}{end}" for name in own for end in ("", "-journal")]
    others = [name for name in names if not (name and locate(name).is_same_file(catalog))]
    return others, replace(options, exclude=[*options.exclude, *patterns])


def _outcomes(
    plan: Sequence[EncodeTask | Outcome],
    catalog: "Catalog | None",
    options: EncodeOptions,
    progress: Progress,
    resources: ExitStack,
) -> Iterator[Outcome]:
    work, writers, said_once = partial(encode_task, options), Writers(), _model_notices(options)
    with resources:
        is_fresh = False
        if catalog and options.output_dir is not None:
            is_fresh = cataloguing.refresh_output_dir(catalog, options.output_dir, options.threads)
        trusted = catalog if is_fresh and options.update and not options.remove else None
        for task, done in run_batch(plan, work, options, progress, partial(_with_known, trusted)):
            if isinstance(done.outcome, Report):
                done.outcome.notices += said_once
                said_once = []
            yield finish_removal(enter(catalog, task, done), writers)


def _with_known(catalog: "Catalog | None", task: EncodeTask) -> EncodeTask:
    """With the entries that a fresh catalog has, a task that finds nothing new opens no archive."""
    known = catalog.archive(task.output) if catalog else None
    if catalog is None or known is None or known.is_missing:
        return task
    return replace(task, known=catalog.entries(task.output, known.version))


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
            advice = UPDATE_ADDS if sources.folders else ""
            raise InputError(Message(str(already_exists(task.output)), advice))
        with_references = options.changes_uids and bool(sources.folders)
        files = [identify(file, with_references) for file in sources.files]
        if task.is_argument and not sources.folders and files[0].reason == NOT_AN_IMAGE_FILE:
            raise InputError(NOT_AN_IMAGE_FILE if files[0].source.size else "an empty file")
        all_threads = threads if options.scheduler else thread_count(options.threads)
        with memory_for(*memory_to_pack(files, options), threads, all_threads) as share:
            encoding = _Encoding(options, task, sources, files, share, progress)
            return retry_on_conflict(encoding.run) if options.update else encoding.run()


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
        # Only a single file on a disk can rely on a copy of its model beside it.
        is_on_disk = not (task.output.is_stream or task.output.is_remote)
        self._embeds_model = options.embed_model or self._is_folder or not is_on_disk
        self._referenced = task.referenced.union(*(file.references for file in files))
        self._left_out = [Notice(NoticeKind.LEFT_OUT, why, name) for name, why in sources.left_out]

    def run(self) -> Done:
        options, all_new = self._options, PresentFiles(new=self._files)
        known = {entry.name: entry for entry in self._known or ()}
        if known and holds_all(known, self._files, options, self._referenced):
            return Done(Report("", None, "skipped", notices=self._left_out))
        if overwrites_anything(options) or not may_exist(options):
            return self._write(all_new, replaces=overwrites_anything(options))
        old = self._output.open_if_present()
        if old is None:
            return self._write(all_new, replaces=False)
        with old:
            seen = survey(old, self._files, self._is_folder, options, self._referenced)
            action = decide(seen.existing, options)
            if action is Action.KEEP and seen.archive:
                return self._keep(old, seen.archive, seen.present)
            if action is Action.ADD and self._is_folder:
                # It holds what it held before, so it admits only those whom both admit.
                attributes = old.attributes(self._output).shared_with(self._sources.attributes)
                self._sources = replace(self._sources, attributes=attributes)
                return self._write(seen.present, old.version, base=seen.archive)
            if action not in (Action.ADD, Action.REPLACE):
                raise seen.refusal(action, self._output)
            done = self._write(all_new, old.version)
            done.replaced = seen.archive.names if seen.archive else []
            return done

    def _keep(self, old: StoredFile, archive: Archive, present: PresentFiles) -> Done:
        """Write nothing, but let the sources go that an earlier run has archived."""
        options, report = self._options, Report("", None, "skipped", notices=list(self._left_out))
        needed_model = None
        if options.remove or options.skip_existing:  # Otherwise decay is left to the audit.
            try:
                found = check(archive, threads=self._threads, decode=self._to_remove(present))
            except FormatError as error:
                text = f"{self._output} already exists, and fails its check ({error})"
                raise FormatError(text) from None
            if options.remove and options.model and found.model == options.model.id:
                needed_model = options.model
        if options.remove:
            report.notices.append(_ALREADY_ARCHIVED)
        done = self._done(report, present, old, needed_model)
        if options.catalog is not None and not self._known:
            mtime_ns = self._sources.attributes.mtime_ns
            done.version, done.contents = old.version, cataloguing.contents_of(archive, mtime_ns)
        return done

    def _write(
        self, present: PresentFiles, replaces: Replaces, base: Archive | None = None
    ) -> Done:
        """Write the files of `base`, and those that it does not hold."""
        options, output, sources = self._options, self._output, self._sources
        if options.force:
            different = [*present.different, *present.coarser_files]
            present = replace(present, different=different, coarser={}, coarser_files=[])
        added = present.lacking
        dropped = names_of(added) & base.entries.keys() if base else set()
        present = replace(present, held=[*present.held, *added], new=[], grown=[], different=[])
        share = _PACKING_SHARE if options.verify else 1.0
        draft = output.draft(sources.attributes, replaces)
        try:
            packed = pack(
                draft.file,
                added,
                sources.folders,
                options,
                threads=self._threads,
                referenced=self._referenced,
                embed_model=self._embeds_model,
                base=base,
                drop=dropped,
                progress=lambda done: self._progress(share * done),
            )
            with draft.read_back() as written:
                archive, report = self._verify(written, packed, present)
                report.bytes_in = sum(file.source.size for file in added)
                if base:
                    kept = base.entries.keys() - dropped
                    report.bytes_in += sum(base.entries[name].size for name in kept)
                    change = f"files added: {len(added) - len(dropped)}, replaced: {len(dropped)}"
                    report.notices.append(Notice(NoticeKind.REMARK, change))
                done = self._done(
                    report, present, written, options.model if packed.needs_model else None
                )
                if options.catalog is not None:
                    mtime_ns = sources.attributes.mtime_ns
                    done.contents = cataloguing.contents_of(archive, mtime_ns)
            if options.update:  # so that a conflict is seen here, and leads to a new attempt
                draft.publish()
            else:
                done.draft = draft
        except BaseException:
            draft.discard()
            raise
        done.version, done.replaced = draft.version, dropped
        return done

    def _verify(
        self, written: StoredFile, packed: Packed, present: PresentFiles
    ) -> tuple[Archive, Report]:
        """Decode what is new, and what is to be removed. Copied records have their checksums."""
        try:
            archive = archive_in(written, self._options.model)
            report = check(
                archive,
                threads=self._threads,
                decode=packed.coded | self._to_remove(present) if self._options.verify else False,
                proofs=packed.proofs,
                progress=lambda done: self._progress(_PACKING_SHARE + (1 - _PACKING_SHARE) * done),
            )
            if not names_of(self._files) <= set(archive.names):
                raise FormatError("a file is missing")
        except FormatError as error:
            raise FormatError(f"what was written failed verification ({error})") from None
        for file in self._files:
            file.source.check_unchanged()
        report.bytes_out = written.size
        report.notices = list(dict.fromkeys([*packed.notices, *self._left_out]))
        return archive, report

    def _to_remove(self, present: PresentFiles) -> set[str]:
        return names_of(present.held) if self._options.remove else set()

    def _done(
        self, report: Report, present: PresentFiles, archive: StoredFile, model: Model | None = None
    ) -> Done:
        """`present` says how `archive` holds the files. It needs `model` to decode."""
        options, output, sources = self._options, self._output, self._sources
        receipts = [_leave_copy(model, output)] if model and not self._embeds_model else []
        if not options.remove:
            for name, instead in present.coarser.items():
                text = Message("it stays archived as ", instead)
                report.notices.append(Notice(NoticeKind.REMARK, text, name))
            return Done(report)
        is_complete = not (present.lacking or present.coarser)
        staying = [_CUT_SHORT.about(file.source.name) for file in present.held if file.cut_short]
        if options.keeps_bytes:
            staying += map(_CONTENT_ONLY.about, sorted(present.as_content))
        going = names_of(present.held) - {notice.name for notice in staying}
        files = [file for file in (*sources.files, *sources.duplicates) if file.name in going]
        if sources.bundle and (staying or sources.left_out or not is_complete):
            files, staying = [], [_BUNDLE_STAYS]
        elif sources.bundle:
            files = [sources.bundle]
        report.notices += staying
        recheck = None
        if options.update and self._is_folder and not sources.bundle:
            held = [file for file in present.held if file.source.name in going]
            recheck = partial(_still_holds, output, held, options, self._referenced)
        remove = partial(remove_originals, files, sources.removable_folders, output)
        removal = Removal(remove, [Receipt.of(archive, output), *receipts], recheck)
        return Done(report if is_complete else Failure("", not_held(output, present)), removal)


def _still_holds(
    output: Location, files: list[FileInfo], options: EncodeOptions, referenced: frozenset[bytes]
) -> bool:
    """Whether the archive that is there now has all these files, though another run wrote it."""
    with suppress(OSError, TsvqError), output.open() as file:
        archive = archive_in(file, options.model)
        present = compare(archive, files, options, referenced)
        check(archive, threads=thread_count(options.threads), decode=names_of(present.held))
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
