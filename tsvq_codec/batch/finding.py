"""Finds studies and files in one archive or in thousands, from their indexes alone."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.opening import archive_in, own_name
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.archive.selection import Selection, Texts
from tsvq_codec.batch.inputs import Input, check_destination, find_archives
from tsvq_codec.batch.running import failure
from tsvq_codec.container.index import Entry, SeriesTotal, series_totals
from tsvq_codec.container.pieces import size_and_hash
from tsvq_codec.errors import TsvqError
from tsvq_codec.storage.location import StrPaths, Url, path_names, shown
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.threads import local_workers

Found = TypeVar("Found")
_REQUESTS_AT_ONCE = 16  # to an object store, where each takes far longer than its work


@dataclass(frozen=True)
class ListedFile:
    """One archived file. Its fields are those of ``tsvq list --json``.

    Attributes
    ----------
    bytes, sha256
        Of the whole file as it will be restored.
    patient, accession, study, series, instance : str or None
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

    @classmethod
    def of(cls, found: Input, entry: Entry) -> "ListedFile":
        known = entry.identifiers
        texts = (known.patient, known.accession, known.study, known.series, known.instance)
        name, sha256 = entry.name or own_name(found.location), entry.sha256.hex() or None
        return cls(found.name, name, entry.size, sha256, entry.mode, *(t or None for t in texts))

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass
class ListedStudy:
    """What the archives hold of one study. Files of no study are counted as one with no UID."""

    patient: str
    date: str
    accession: str
    study: str
    modalities: set[str] = field(default_factory=set)
    series: set[str] = field(default_factory=set)
    files: int = 0
    bytes: int = 0
    archives: dict[str, None] = field(default_factory=dict)  # in order

    def add(self, archive: str, total: SeriesTotal) -> None:
        self.date = self.date or total.identifiers.date
        self.accession = self.accession or total.identifiers.accession
        self.modalities.update(filter(None, [total.identifiers.modality]))
        self.series.update(filter(None, [total.identifiers.series]))
        self.files += total.files
        self.bytes += total.size
        self.archives[archive] = None


def list_files(
    archives: StrPaths,
    *,
    only: StrPaths | None = None,
    patient: Texts | None = None,
    accession: Texts | None = None,
    study: Texts | None = None,
    series: Texts | None = None,
    instance: Texts | None = None,
) -> Iterator[ListedFile | Failure]:
    """Each selected file of these archives, and a `Failure` for each archive that is not whole.

    A folder or a URL prefix stands for the .tsvq files below it. The selectors are those of
    `DecodeOptions`, but an empty list is an error. If they select nothing anywhere, the last result
    is a `Failure`.
    """
    selection = Selection.of_given(
        only=only,
        patient=patient,
        accession=accession,
        study=study,
        series=series,
        instance=instance,
    )

    def files_of(found: Input, archive: Archive) -> list[ListedFile]:
        from tsvq_codec.archive.read.scanning import with_hashes

        entries = selected_entries(archive, selection, own_name(found.location))
        return [ListedFile.of(found, entry) for entry in with_hashes(archive, entries)]

    return search(archives, selection, files_of)


def list_studies(archives: StrPaths, selection: Selection) -> Iterator[ListedStudy | Failure]:
    """The failures as they occur, and then the studies, by patient and date."""

    def totals_of(found: Input, archive: Archive) -> list[tuple[str, SeriesTotal]]:
        if selection.only or selection.instance or archive.is_array:
            totals = series_totals(selected_entries(archive, selection, own_name(found.location)))
        else:
            totals = [each for each in archive.series if selection.admits_series(each.identifiers)]
        return [(found.name, total) for total in totals]

    studies: dict[tuple[str, str], ListedStudy] = {}
    for result in search(archives, selection, totals_of):
        if isinstance(result, Failure):
            yield result
            continue
        name, total = result
        patient, study = total.identifiers.patient, total.identifiers.study
        studies.setdefault((patient, study), ListedStudy(patient, "", "", study)).add(name, total)
    yield from sorted(studies.values(), key=lambda each: (each.patient, each.date, each.study))


def selected_entries(archive: Archive, selection: Selection, name: str) -> list[Entry]:
    """`name` is that of the file, if the archive is of one file."""
    if archive.is_array:
        is_named = selection.pick_name(name) and not selection.by_header
        return [_entry_of_array(archive)] if is_named else []
    if not selection:
        return sorted(archive.entries.values(), key=lambda entry: entry.name)
    return entries_named(archive, selection.pick(archive, name).files)


def entries_named(archive: Archive, names: Sequence[str]) -> list[Entry]:
    return [entry for entry in map(archive.find, sorted(names)) if entry]


def _entry_of_array(archive: Archive) -> Entry:
    """An array records nothing of the .npy file that it is restored as, so it is decoded."""
    from tsvq_codec.archive.arrays.coding import decode_array
    from tsvq_codec.archive.check import tally_array

    file = io.BytesIO()
    np.save(file, decode_array(archive.reader, archive.find_model, threads=1))
    mode = tally_array(archive, 0).modes[""]
    return Entry("", 0, 0, mode, *size_and_hash([file.getbuffer()]))


def search(
    archives: StrPaths, selection: Selection, look: Callable[[Input, Archive], list[Found]]
) -> Iterator[Found | Failure]:
    """What `look` finds in each archive, in order. A damaged one gives what it can, and fails."""
    names = path_names(archives)
    check_destination(names, None, None)
    entries = [entry for entry in find_archives(names, None) if not isinstance(entry, Report)]

    def look_in(entry: Input | Failure) -> Sequence[Found | Failure]:
        if isinstance(entry, Failure):
            return [entry]
        try:
            with StoredFile(entry.location) as file:
                archive = archive_in(file)
                found = look(entry, archive)
                faults = archive.faults if archive.has_scanned and not archive.is_array else []
        except (OSError, TsvqError) as error:
            return [failure(entry.name, error)]
        return [*found, *(Failure(entry.name, fault) for fault in faults[:1])]

    is_remote = any(isinstance(e, Input) and isinstance(e.location, Url) for e in entries)
    is_empty = True
    with local_workers(_REQUESTS_AT_ONCE if is_remote else 1, len(entries)) as workers:
        for results in workers.map(look_in, entries):
            is_empty = is_empty and not results
            yield from results
    if is_empty and selection:
        yield nothing_selected(names)


def nothing_selected(names: Sequence[str]) -> Failure:
    where = shown(names[0]) if len(names) == 1 else f"{len(names)} inputs"
    return Failure(where, "no archived file matches the selection")
