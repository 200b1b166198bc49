"""Erases files from archives, so that nothing of their headers or pixels remains."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.read.opening import archive_in, own_name
from tsvq_codec.archive.report import Failure
from tsvq_codec.archive.selection import Selected, Selection, Texts
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.batch.finding import ListedFile, entries_named, search, selected_entries
from tsvq_codec.batch.inputs import Input
from tsvq_codec.batch.running import failure
from tsvq_codec.container.index import Entry
from tsvq_codec.errors import FormatError, InputError, TsvqError, UsageError
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.location import STANDARD_STREAM, StrPaths, is_stream
from tsvq_codec.storage.locking import LOCK_NAME
from tsvq_codec.storage.new_file import ConflictError, new_file, retry_on_conflict
from tsvq_codec.storage.removal import remove_version
from tsvq_codec.storage.stored_file import StoredFile, open_if_present
from tsvq_codec.storage.temporary import SUFFIX as DRAFT_SUFFIX

_LISTS_OTHERS = Notice(NoticeKind.REMARK, "it stays, and may still name what was erased")
_OTHER_LINKS = Notice(
    NoticeKind.REMARK, "the archive has other hard links, which stay as they were"
)
_DRAFT = Notice(NoticeKind.NOT_REMOVED, "it may hold a copy; delete it unless a run is at work")


@dataclass
class Erasure:
    """What is selected in one archive.

    Attributes
    ----------
    files : list of ListedFile
    is_gone : bool
        Whether the archive itself was removed, since it held nothing else.
    notices : list of Notice
    """

    found: Input = field(repr=False)
    entries: list[Entry] = field(repr=False)
    named_folders: list[str] = field(default_factory=list, repr=False)
    remarks: list[Notice] = field(default_factory=list, repr=False)
    is_gone: bool = False
    notices: list[Notice] = field(default_factory=list)

    @property
    def archive(self) -> str:
        return self.found.name

    @property
    def files(self) -> list[ListedFile]:
        return [ListedFile.of(self.found, entry) for entry in self.entries]


def remove_files(
    archives: StrPaths,
    *,
    only: StrPaths | None = None,
    patient: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
    threads: int | None = None,
) -> list[Erasure | Failure]:
    """Erase the selected files from these archives, without asking.

    The arguments are those of `list_files`. An archive that holds nothing else is removed.
    """
    selection = Selection.of_given(
        only=only,
        patient=patient,
        accession=accession,
        study=study,
        series=series,
        instance=instance,
    )
    planned = list(plan_erasures(archives, selection))
    return [each if isinstance(each, Failure) else erase(each, threads) for each in planned]


def plan_erasures(archives: StrPaths, selection: Selection) -> Iterator[Erasure | Failure]:
    if not selection:
        raise UsageError("give at least one selector")

    searched: set[Path] = set()

    def plan(found: Input, archive: Archive) -> list[Erasure]:
        if found.location == STANDARD_STREAM or is_stream(found.location):
            raise InputError("a stream cannot be changed")
        name = own_name(found.location)
        if archive.is_folder:
            picked = selection.pick(archive, name)
            entries = entries_named(archive, picked.files)
        else:
            picked = Selected([], [], [])
            entries = selected_entries(archive, selection, name)
        if not (entries or picked.folders):
            return []
        remarks = [Notice(NoticeKind.REMARK, "no such file", each) for each in picked.unmatched]
        unknown = sum(each.files for each in archive.series if not any(each.identifiers))
        if unknown and selection.by_header:
            text = f"files that stay because they have no identifiers: {unknown:,}"
            remarks.append(Notice(NoticeKind.REMARK, text))
        folder = found.location.resolve().parent if isinstance(found.location, Path) else None
        if folder and folder not in searched:
            searched.add(folder)
            remarks += _drafts_in(folder)
        return [Erasure(found, entries, picked.folders, remarks)]

    return search(archives, selection, plan)


def erase(erasure: Erasure, threads: int | None) -> Erasure | Failure:
    try:
        retry_on_conflict(partial(_attempt, erasure, threads))
    except (OSError, TsvqError) as error:
        return failure(erasure.archive, error)
    return erasure


def _attempt(erasure: Erasure, threads: int | None) -> None:
    location = erasure.found.location
    old = open_if_present(location)
    if old is None:
        return  # Another run has erased all of it.
    with old:
        archive = archive_in(old)
        # Another run may have changed the archive since the plan was shown.
        erased = {entry.name for entry in erasure.entries if _still_holds(archive, entry)}
        # The records, and not just the index, must show that nothing else is there.
        kept = sorted(set(archive.names) - erased)
        archive.catalogue.refuse_unknown_records()
        if archive.is_folder and (faults := archive.catalogue.damage.faults or archive.faults):
            raise FormatError(faults[0])
        erasure.notices = list(erasure.remarks)
        if old.source and old.source.path.stat().st_nlink > 1:
            erasure.notices.append(_OTHER_LINKS)
        if not kept:
            _remove_archive(old)
            erasure.is_gone = True
            return
        indexes = (name for name in kept if "DICOMDIR" in PurePosixPath(name).name.upper())
        erasure.notices += map(_LISTS_OTHERS.about, indexes)
        drop = erased | _emptied_folders(archive, erased, kept, erasure.named_folders)
        attributes = replace(old.attributes(location), mtime_ns=None)
        with new_file(location, attributes, old.version) as draft:
            pack(draft.file, [], [], EncodeOptions(threads=threads), base=archive, drop=drop)
            with draft.read_back() as written:
                check(Archive(written), threads=threads)


def _still_holds(archive: Archive, planned: Entry) -> bool:
    if archive.is_array:
        return True
    entry = archive.find(planned.name)
    return entry is not None and entry.identifiers == planned.identifiers


def _drafts_in(folder: Path) -> Iterator[Notice]:
    drafts = (draft for draft in folder.glob(f".*{DRAFT_SUFFIX}") if draft.name != LOCK_NAME)
    yield from (_DRAFT.about(str(draft)) for draft in sorted(drafts))


def _remove_archive(file: StoredFile) -> None:
    version = file.version
    if file.source and file.source.path.is_symlink():
        # Removing only the link would erase nothing.
        version = version._replace(location=file.source.path.resolve())
    if remove_version(version):
        raise ConflictError(f"another run has just written {file.location}")


def _emptied_folders(
    archive: Archive, erased: Set[str], kept: Sequence[str], named: Sequence[str]
) -> set[str]:
    """A folder is often named after its patient, so it goes with the last file below it."""
    occupied = set(with_parents(map(parent_name, kept)))
    emptied = {*with_parents(map(parent_name, erased)), *named} - occupied
    paths = (folder.path for folder in archive.folders)
    return {path for path in paths if not emptied.isdisjoint(with_parents([path]))}
