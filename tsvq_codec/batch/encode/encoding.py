"""Compresses one set of sources to one .tsvq file, and says which of them may then be removed."""

import hashlib
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check
from tsvq_codec.archive.model_store import ModelStore, copy_name
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.read.opening import open_archive
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.batch.encode import existing
from tsvq_codec.batch.encode.memory import encoding_bytes, memory_for
from tsvq_codec.batch.encode.sources import Sources, gather, names_bundle
from tsvq_codec.batch.inputs import SUFFIX
from tsvq_codec.batch.running import Done, Outcome, failure
from tsvq_codec.errors import FormatError, InputError, TsvqError
from tsvq_codec.formats.identify import NOT_AN_IMAGE_FILE, FileInfo, identify
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.models.model import Model
from tsvq_codec.storage.bundles import BUNDLE_SUFFIX
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import STANDARD_STREAM, Location, Url, is_stream
from tsvq_codec.storage.new_file import (
    Draft,
    Replaces,
    already_exists,
    check_free,
    check_not_input,
    retry_on_conflict,
    write_bytes,
)
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.receipts import Receipt
from tsvq_codec.storage.stored_file import StoredFile, open_if_present
from tsvq_codec.threads import Progress

_PACKING_SHARE = 0.6  # of the time, where the result is also decoded
_ALREADY_ARCHIVED = Notice(NoticeKind.REMARK, "already archived, so verified for removal")


@dataclass(frozen=True)
class Request:
    """What the user asks of `encode`; see `encode_files`.

    Attributes
    ----------
    options : EncodeOptions
        Its `threads` are those that all the tasks in one process share.
    named_output : bool
        Whether the user, and not tsvq, chose the output's name.
    referenced : set of bytes
        The SOPInstanceUIDs that objects outside these sources point to.
    """

    options: EncodeOptions
    update: bool = False
    skip_existing: bool = False
    remove: bool = False
    named_output: bool = False
    referenced: Set[bytes] = frozenset()

    @property
    def overwrites_anything(self) -> bool:
        return self.options.force and self.named_output and not (self.remove or self.update)

    @property
    def looks_at_existing(self) -> bool:
        return self.options.force or self.update or self.skip_existing or self.remove


def archive_location(location: Location, open_bundles: bool = True) -> Location:
    """Where an input is compressed to by default."""
    if location == STANDARD_STREAM:
        return STANDARD_STREAM
    if isinstance(location, Path) and location.name in ("", ".."):
        location = location.resolve()
    name = location.name
    if open_bundles and names_bundle(location):
        name = BUNDLE_SUFFIX.sub("", name)
    return location.parent / f"{name}{SUFFIX}"


def encode_input(
    request: Request,
    argument: str | None,
    location: Location,
    output: Location | None,
    threads: int,
    progress: Progress,
) -> Done:
    """The action for a file or a folder. `argument` is as for `gather`."""
    assert output
    check_not_input(output, location)
    with gather(location, output, argument) as sources:
        return _Encoding(request, sources, output, threads, progress).run(any_file=argument is None)


def encode_sources(
    request: Request,
    sources: Sources,
    location: Location,
    output: Location | None,
    threads: int,
    progress: Progress,
) -> Done:
    """The action for sources that were gathered beforehand."""
    assert output
    return _Encoding(request, sources, output, threads, progress).run(any_file=True)


class _Encoding:
    """The steps from sources to one archive."""

    def __init__(
        self, request: Request, sources: Sources, output: Location, threads: int, progress: Progress
    ) -> None:
        self._request, self._sources, self._output = request, sources, output
        self._options = replace(request.options, threads=threads)
        self._progress = progress
        self._is_folder = bool(sources.folders)
        self._is_stream = is_stream(output)
        self._files: list[FileInfo] = []

    def run(self, any_file: bool) -> Done:
        self._check_output()
        self._identify()
        if not (self._is_folder or any_file) and self._files[0].reason == NOT_AN_IMAGE_FILE:
            raise InputError(NOT_AN_IMAGE_FILE if self._files[0].source.size else "an empty file")
        share, all_threads = self._options.threads or 1, self._request.options.threads or 1
        with memory_for(*encoding_bytes(self._files, self._options), share, all_threads) as threads:
            if threads != share:
                self._options = replace(self._options, threads=threads)
            return retry_on_conflict(self._attempt) if self._request.update else self._attempt()

    def _check_output(self) -> None:
        check_free(self._output, force=True)
        try:
            check_free(self._output, self._request.looks_at_existing)
        except InputError as error:
            advice = Message("; ", existing.UPDATE, " adds to it") if self._is_folder else ""
            raise InputError(Message(str(error), advice)) from None

    def _identify(self) -> None:
        with_references = self._options.changes_uids and self._is_folder
        self._files = [identify(file, with_references) for file in self._sources.files]

    def _attempt(self) -> Done:
        request = self._request
        if self._is_stream or request.overwrites_anything or not request.looks_at_existing:
            return self._write(request.overwrites_anything)
        old = open_if_present(self._output)
        if old is None:
            return self._write(replaces=False)
        with old:
            archive = self._open(old)
            if archive is None:
                return self._write(old.version)
            present = existing.compare(archive, self._files, self._options)
            if request.update:
                return self._update(old, archive, present)
            if self._options.force:
                return self._replace(old, archive, present)
            return self._finish(old, archive, present)

    def _open(self, old: StoredFile) -> Archive | None:
        """The archive that exists, or None for some other file, which may be overwritten."""
        try:
            archive = Archive(old, self._models())
        except FormatError as error:
            if self._output.name.endswith(SUFFIX) and existing.may_be_damaged_archive(old):
                raise existing.unknown_contents(self._output, str(error)) from None
            # Under any other name than an archive's, it may well be an image.
            if self._options.force and (self._output.name.endswith(SUFFIX) or not old.size):
                return None
            raise InputError(f"{self._output} already exists, and is not a .tsvq file") from None
        if archive.is_array:
            raise InputError(f"{self._output} already exists, and holds an array")
        if archive.reader.header_is_damaged or archive.faults:
            fault = "its first bytes are wrong" if not archive.faults else archive.faults[0]
            raise existing.unknown_contents(self._output, fault)
        return archive

    def _models(self) -> ModelStore:
        beside = self._output.parent if isinstance(self._output, Path) else None
        return ModelStore(self._options.model, beside)

    def _replace(self, old: StoredFile, archive: Archive, present: existing.PresentFiles) -> Done:
        endangered = existing.only_copies(archive, present)
        if not endangered:
            return self._write(old.version)
        if self._request.remove and present.held and not present.lacking:
            return self._finish(old, archive, present)
        raise existing.would_lose(self._output, endangered, present)

    def _update(self, old: StoredFile, archive: Archive, present: existing.PresentFiles) -> Done:
        if not present.lacking or archive.is_folder != self._is_folder:
            return self._finish(old, archive, present)
        if present.different:
            if not self._options.force:
                raise existing.not_done(self._output, present, self._is_folder)
            names = {file.source.name for file in present.different}
            if endangered := names.intersection(existing.only_copies(archive, present)):
                raise existing.would_lose(self._output, sorted(endangered), present)
        if not self._is_folder:
            return self._write(old.version)
        if present.approximated and self._request.remove:
            existing.confirm_held(archive, self._output, present, self._options, decode=False)
        attributes = self._sources.attributes
        if old.source:
            attributes = Attributes.like(old.source, self._output).shared_with(attributes)
        return self._write(old.version, archive, present.lacking, attributes)

    def _finish(self, old: StoredFile, archive: Archive, present: existing.PresentFiles) -> Done:
        """Write nothing, but let the sources go that an earlier run has archived."""
        if archive.is_folder != self._is_folder:
            raise already_exists(self._output)
        remove = self._request.remove
        notices = [*self._left_out(), _ALREADY_ARCHIVED] if remove else self._left_out()
        outcome: Outcome = Report("", None, "skipped", notices=notices)
        if present.lacking:
            error = existing.not_done(self._output, present, self._is_folder)
            if present.different or not (remove and present.held) or self._sources.bundle:
                raise error
            outcome = failure("", error)
        existing.confirm_held(archive, self._output, present, self._options, decode=remove)
        return self._done(outcome, present.held, [Receipt.of(old)] if remove else [])

    def _write(
        self,
        replaces: Replaces,
        base: Archive | None = None,
        added: Sequence[FileInfo] | None = None,
        attributes: Attributes | None = None,
    ) -> Done:
        """Write all the files, or with a `base`, that archive and the `added` ones."""
        check_free(self._output, replaces is not False)
        draft = Draft(self._output, attributes or self._sources.attributes, replaces)
        try:
            report, receipts = self._fill(draft, base, self._files if added is None else added)
            done = self._done(report, self._files, receipts)
            if self._request.update:  # so that a conflict is seen here, and leads to a new attempt
                draft.publish()
            else:
                done.draft = draft
        except BaseException:
            draft.discard()
            raise
        return done

    def _fill(
        self, draft: Draft, base: Archive | None, files: Sequence[FileInfo]
    ) -> tuple[Report, list[Receipt]]:
        options, output = self._options, self._output
        # Only a single file on a disk can rely on a copy of its model beside it.
        embed = options.embed_model or self._is_folder or self._is_stream or isinstance(output, Url)
        share = _PACKING_SHARE if options.verify else 1.0
        kept = dict(base.entries) if base else {}
        dropped = {file.source.name for file in files if kept.pop(file.source.name, None)}
        referenced = set(self._request.referenced).union(*(f.references for f in self._files))
        if base and options.changes_uids:
            referenced |= existing.references_within(base)
        packed = pack(
            draft.file,
            files,
            self._sources.folders,
            options,
            referenced=referenced,
            embed_model=embed,
            base=base,
            drop=dropped,
            progress=lambda done: self._progress(share * done),
        )
        with draft.read_back() as written:
            report = self._verify(written, lambda done: self._progress(share + (1 - share) * done))
            receipts = [Receipt.of(written, output)] if self._request.remove else []
            report.bytes_out = written.size
        for file in self._files:
            file.source.check_unchanged()
        if options.model and packed.needs_model and not embed:
            receipts.append(_leave_copy(options.model, output.parent))
        report.bytes_in = sum(file.source.size for file in files)
        report.bytes_in += sum(entry.size for entry in kept.values())
        report.notices = list(dict.fromkeys([*packed.notices, *self._left_out()]))
        if base:
            change = f"files added: {len(files) - len(dropped)}, replaced: {len(dropped)}"
            report.notices.append(Notice(NoticeKind.REMARK, change))
        return report, receipts

    def _verify(self, written: StoredFile, progress: Progress) -> Report:
        options = self._options
        try:
            archive = Archive(written, self._models())
            report = check(
                archive, threads=options.threads, decode=options.verify, progress=progress
            )
            if not set(archive.names) >= {file.source.name for file in self._files}:
                raise FormatError("a file is missing")
        except FormatError as error:
            raise FormatError(f"what was written failed verification ({error})") from None
        return report

    def _left_out(self) -> list[Notice]:
        return [Notice(NoticeKind.LEFT_OUT, why, name) for name, why in self._sources.left_out]

    def _done(self, outcome: Outcome, held: Sequence[FileInfo], receipts: list[Receipt]) -> Done:
        if not self._request.remove:
            return Done(outcome)
        sources = self._sources
        cut_short = {file.source.name for file in held if file.cut_short}
        reason = "it is cut short, and the rest may be on its way"
        kept = [Notice(NoticeKind.NOT_REMOVED, reason, name) for name in sorted(cut_short)]
        removable, recheck = Listing(), None
        if sources.bundle and (cut_short or sources.left_out):
            kept = [Notice(NoticeKind.NOT_REMOVED, "a file in it was left out or is cut short")]
        elif sources.bundle:
            removable.files = [sources.bundle]
        else:
            names = {file.source.name for file in held} - cut_short
            removable.files = [f for f in (*sources.files, *sources.duplicates) if f.name in names]
            removable.folders = list(sources.removable_folders)
            if self._request.update:
                recheck = partial(_still_holds, self._request, sources, self._output)
        if isinstance(outcome, Report):
            outcome.notices += kept
        return Done(outcome, removable, receipts, recheck)


def _still_holds(request: Request, sources: Sources, output: Location) -> bool:
    """Whether the archive that is there now has all the sources, though another run wrote it."""
    with suppress(OSError, TsvqError), open_archive(output, request.options.model) as archive:
        present = existing.compare(archive, list(map(identify, sources.files)), request.options)
        existing.confirm_held(archive, output, present, request.options, decode=True)
        return not present.lacking
    return False


def _leave_copy(model: Model, folder: Location) -> Receipt:
    copy = folder / copy_name(model.id)
    receipt = Receipt(copy, len(model.data), hashlib.sha256(model.data).digest())
    with suppress(OSError, InputError):
        # A link would be only as safe as what it points to.
        if isinstance(copy, Path) and not copy.is_symlink() and receipt.holds():
            return receipt
    write_bytes(copy, model.data, force=True)
    return receipt
