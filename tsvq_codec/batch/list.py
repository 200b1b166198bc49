"""`list`: finds studies and files, in a catalog or in the archives' own indexes.

A question to a catalog must be answered quickly, so the code that reads archives is imported only
where one is opened.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import (
    Input,
    check_arguments,
    failure,
    find_archives,
    nothing_selected,
)
from tsvq_codec.container.entries import Entry, SeriesTotal, series_totals
from tsvq_codec.errors import TsvqError
from tsvq_codec.selection import Selection
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, REQUESTS_AT_ONCE, StrPath
from tsvq_codec.threads import local_workers

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive
    from tsvq_codec.archive.selection import Selected

Found = TypeVar("Found")
_IDENTIFIERS = ("patient", "accession", "study", "series", "instance", "date", "modality", "issuer")


@dataclass(frozen=True)
class ListedFile:
    """One archived file. Its fields are those of ``tsvq list --json``.

    Attributes
    ----------
    bytes, sha256
        Of the whole file as it will be restored.
    patient, accession, study, series, instance, date, modality, issuer : str or None
        None where the file has no such identifier.
    """

    archive: str
    name: str
    bytes: int
    sha256: str | None
    mode: str
    patient: str | None
    accession: str | None
    study: str | None
    series: str | None
    instance: str | None
    date: str | None
    modality: str | None
    issuer: str | None

    @classmethod
    def of(cls, archive: str, entry: Entry) -> "ListedFile":
        texts = {name: getattr(entry.identifiers, name) or None for name in _IDENTIFIERS}
        own_name = "" if archive == "-" else archive.rpartition("/")[2].removesuffix(ARCHIVE_SUFFIX)
        sha256 = entry.sha256.hex() or None
        return cls(archive, entry.name or own_name, entry.size, sha256, entry.mode, **texts)

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass
class ListedStudy:
    """What the archives hold of one study. Files of no study are counted as one with no UID."""

    patient: str = ""
    date: str = ""
    accession: str = ""
    study: str = ""
    modalities: set[str] = field(default_factory=set)
    series: set[str] = field(default_factory=set)
    files: int = 0
    bytes: int = 0
    archives: dict[str, None] = field(default_factory=dict)  # in order

    @classmethod
    def of(cls, parts: Iterable[tuple[str, SeriesTotal]]) -> "ListedStudy":
        """From what each archive has of each of its series."""
        study = cls()
        for archive, (found, files, size) in parts:
            study.patient, study.study = found.patient, found.study
            study.date, study.accession = (
                study.date or found.date,
                study.accession or found.accession,
            )
            study.modalities.update(filter(None, [found.modality]))
            study.series.update(filter(None, [found.series]))
            study.files += files
            study.bytes += size
            study.archives[archive] = None
        return study


def list_archived(
    names: Sequence[str], selection: Selection, catalog_path: StrPath | None, by_study: bool
) -> Iterator[ListedFile | ListedStudy | Failure]:
    """The selected files, or the studies by patient and date. Finding nothing is a failure."""
    check_arguments(names)
    is_empty = True
    with cataloguing.opened(catalog_path) as catalog:
        scope = cataloguing.Scope.of(names, catalog)
        in_archives = _studies_in if by_study else _files_in
        for results in (
            _ask_catalog(scope, selection, by_study),
            in_archives(scope.others, selection),
        ):
            for result in results:
                is_empty = False
                yield result
    if is_empty and selection:
        yield nothing_selected(names or [catalog_path or ""])


def _ask_catalog(
    scope: cataloguing.Scope, selection: Selection, by_study: bool
) -> Iterator[ListedFile | ListedStudy | Failure]:
    """An archive that is known to be missing, or to have lost files, fails where it is listed."""
    if scope.catalog is None:
        return
    problems = {known.location: known.problem for known in scope.catalog.troubled(scope.within)}
    results: Iterable[ListedFile | ListedStudy]
    if by_study:
        results = map(ListedStudy.of, scope.catalog.studies(selection, scope.within))
    else:
        results = (ListedFile.of(*each) for each in scope.catalog.files(selection, scope.within))
    for result in results:
        yield result
        archives = result.archives if isinstance(result, ListedStudy) else [result.archive]
        yield from (Failure(each, problems.pop(each)) for each in archives if each in problems)


def _files_in(names: Sequence[str], selection: Selection) -> Iterator[ListedFile | Failure]:
    def files_of(found: Input, archive: "Archive") -> list[ListedFile]:
        entries = select(found, archive, selection, hashes=True)[0]
        return [ListedFile.of(found.name, entry) for entry in entries]

    return search(archives_to_search(names), files_of)


def _studies_in(names: Sequence[str], selection: Selection) -> Iterator[ListedStudy | Failure]:
    def totals_of(found: Input, archive: "Archive") -> list[tuple[str, SeriesTotal]]:
        needs_entries = selection.by_name or selection.instance or archive.is_array
        if not (needs_entries or archive.lists_people):
            # An older index has no issuers, and lacks the identifiers of some odd files.
            needs_entries = selection.issuer or not all(
                s.identifiers.patient for s in archive.series
            )
        if needs_entries:
            totals = series_totals(select(found, archive, selection)[0])
        else:
            totals = [each for each in archive.series if selection.admits_series(each.identifiers)]
        return [(found.name, total) for total in totals]

    parts: dict[tuple[str, str], list[tuple[str, SeriesTotal]]] = {}
    for result in search(archives_to_search(names), totals_of):
        if isinstance(result, Failure):
            yield result
        else:
            found = result[1].identifiers
            parts.setdefault((found.patient, found.study), []).append(result)
    studies = map(ListedStudy.of, parts.values())
    yield from sorted(studies, key=lambda each: (each.patient, each.date, each.study))


def select(
    found: Input, archive: "Archive", selection: Selection, hashes: bool = False
) -> tuple[list[Entry], "Selected"]:
    """The selected files by name, with all their identifiers; and what else the names matched."""
    from tsvq_codec.archive.archive import own_name
    from tsvq_codec.archive.read.files import completed
    from tsvq_codec.archive.selection import Selected, pick

    name = own_name(found.location)
    if archive.is_array:
        from tsvq_codec.archive.arrays import entry_of_array

        is_named = selection.admits_name(name) and not selection.by_header
        return [entry_of_array(archive)] if is_named else [], Selected([], [], [])
    selected = pick(archive, selection, name, reread=True)
    entries = filter(None, map(archive.find, sorted(selected.files)))
    return completed(archive, entries, hashes=hashes), selected


def archives_to_search(names: Sequence[str]) -> list[Input | Failure]:
    """Whatever could hide an archive, such as a link to a folder, is a failure."""
    found = find_archives(names, must_search_all=True)
    return [entry for entry in found if not isinstance(entry, Report)]


def search(
    entries: Sequence[Input | Failure], look: Callable[[Input, "Archive"], list[Found]]
) -> Iterator[Found | Failure]:
    """What `look` finds in each archive, in order. A damaged one gives what it can, and fails."""

    def look_in(entry: Input | Failure) -> Sequence[Found | Failure]:
        from tsvq_codec.archive.archive import open_archive

        if isinstance(entry, Failure):
            return [entry]
        try:
            with open_archive(entry.location) as archive:
                found = look(entry, archive)
                faults = [] if archive.is_array else archive.known_faults
        except (OSError, TsvqError) as error:
            return [failure(entry.name, error)]
        return [*found, *(Failure(entry.name, fault) for fault in faults[:1])]

    is_remote = any(isinstance(entry, Input) and entry.location.is_remote for entry in entries)
    with local_workers(REQUESTS_AT_ONCE if is_remote else 1, len(entries)) as workers:
        for results in workers.map(look_in, entries):
            yield from results
