"""What commands ask of the catalog, and what they tell it."""

import json
import os
import time
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tsvq_codec.catalog import entering
from tsvq_codec.catalog.database import ANY_OF, SERIES, Database
from tsvq_codec.catalog.entering import Contents, keys_of
from tsvq_codec.container.entries import FOLDER_MODE, Entry, SeriesTotal, series_totals
from tsvq_codec.selection import Selection
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location, StrPath, Version

_SECONDS_A_DAY = 86400
_IS_TROUBLED = "(is_missing OR lost OR fault != '')"
_DROP_IF_EMPTY = "DELETE FROM archives WHERE id = ? AND is_missing AND NOT size AND NOT lost"
_TERMS_A_GROUP = 100  # SQLite limits the depth of an expression to 1,000.


class KnownArchive(NamedTuple):
    id: int
    location: str
    size: int
    version: Version
    is_missing: bool
    fault: str
    lost: int  # files

    @property
    def problem(self) -> str:
        """What is wrong with it as far as the catalog knows, or nothing."""
        if self.is_missing:
            return "missing: the catalog knows this archive, and it has gone"
        if self.lost:
            return f"files have gone from it that were not erased through the catalog: {self.lost}"
        return self.fault

    def is_up_to_date(self, version: Version) -> bool:
        """Whether the catalog has all of the archive at this version."""
        return version == self.version and not (self.is_missing or self.fault)


class Catalog:
    """The archives that a site has, and what they hold. Threads and other commands may share it.

    Results stream, and hold no lock while they wait to be taken. Where a query takes `within`, it
    looks only at those archives and folders.

    Parameters
    ----------
    path : path or None
        None makes a catalog in memory.
    create : bool
        Make the file if there is none, private to its owner.
    """

    def __init__(self, path: StrPath | None, create: bool = False) -> None:
        self.database = Database(path, create)

    def __enter__(self) -> "Catalog":
        return self

    def __exit__(self, *exception: object) -> None:
        self.database.close()

    def places(self) -> list[str]:
        return [os.fsdecode(row[0]) for row in self.database.run("SELECT * FROM places ORDER BY 1")]

    def archive(self, location: Location | str) -> KnownArchive | None:
        """Text must be spelled as the catalog gives it."""
        return next(iter(self._known("location = ?", _key(location))), None)

    def entries(self, location: Location, version: Version) -> list[Entry] | None:
        """Those of an archive's files and folders, if it is known at this version and is whole."""
        known = self.archive(location)
        if not known or not known.is_up_to_date(version):
            return None
        entries = entering.read_entries(self.database, known.id)
        return entries if self.archive(location) == known else None

    def lost_names(self, known: KnownArchive) -> tuple[str, ...]:
        return tuple(entry.name for entry in entering.read_lost(self.database, known.id))

    def enter(
        self,
        location: Location | str,
        version: Version,
        contents: Contents,
        erased: Collection[str] = (),
    ) -> None:
        """Files that the archive held before, and that are not `erased`, are remembered as lost."""
        database, key = self.database, _key(location)
        with database.writing():
            state = {"size": contents.size, "version": version, "fault": contents.fault}
            old: list[Entry] = []
            if known := self.archive(location):
                number, old = known.id, entering.read_entries(database, known.id)
                audits = {} if version == known.version else {"checked_at": 0, "decoded_at": 0}
                database.update("archives", number, is_missing=False, **state, **audits)
                contents = entering.with_earlier_time(contents, old)
                earlier = [*entering.read_lost(database, number), *old]
                lost = entering.lost_among(earlier, contents.entries, set(erased))
                entering.write_lost(database, number, lost)
            else:
                number = database.insert("archives", location=key, **state)
            entering.replace_entries(database, number, _own_name(os.fsdecode(key)), old, contents)

    def forget(self, location: Location | str) -> None:
        """Drop an archive that was erased. If it had lost files before, it stays, as missing."""
        with self.database.writing():
            if known := self.archive(location):
                held = {entry.name for entry in entering.read_entries(self.database, known.id)}
                self.enter(location, "", Contents(0, [], {}, {}), erased=held)
                self.database.update("archives", known.id, is_missing=True)
                self.database.run(_DROP_IF_EMPTY, known.id)

    def forget_missing(self, known: KnownArchive) -> None:
        """Accept that an archive has gone, or that files have gone from it."""
        with self.database.writing():
            if self.archive(known.location) == known:
                entering.write_lost(self.database, known.id, [])
                if known.is_missing:
                    self.forget(known.location)

    def finish_erasure(self, selection: Selection, within: Sequence[Location] = ()) -> None:
        """Drop the selected files from the memory of losses, and leave no trace of dropped rows.

        A selection by name, date or modality alone is about nobody, and so silences no alarm.
        """
        fields = ("patient", "accession", "study", "series", "instance")
        is_personal = any(getattr(selection, field) for field in fields)
        for known in filter(lambda known: is_personal and known.lost, self.troubled(within)):
            with self.database.writing():
                lost = entering.read_lost(self.database, known.id)
                kept = [entry for entry in lost if not _admits(selection, entry, known.location)]
                entering.write_lost(self.database, known.id, kept)
                self.database.run(_DROP_IF_EMPTY, known.id)
        self.compact()

    def compact(self) -> None:
        """SQLite zeroes what it deletes, but not the copies that it left when it moved rows."""
        self.database.run("VACUUM")

    def troubled(self, within: Sequence[Location] = ()) -> Iterator[KnownArchive]:
        """The archives that have a `problem`."""
        return self._archives(_IS_TROUBLED, [], within)

    def due(
        self, days: float | None, quick: bool, within: Sequence[Location] = ()
    ) -> Iterator[KnownArchive]:
        """The archives that have a problem, or have not passed for so long, oldest first."""
        passed = "checked_at" if quick else "decoded_at"
        before = time.time() - days * _SECONDS_A_DAY if days else float("inf")
        condition = f"({passed} = 0 OR {passed} <= ? OR {_IS_TROUBLED})"
        return self._archives(condition, [before], within, order=f"{passed}, id")

    def record_pass(self, location: Location, version: Version, quick: bool) -> None:
        """A quick audit has checked the checksums, and any other has decoded too."""
        columns = "checked_at = ?1" if quick else "checked_at = ?1, decoded_at = ?1"
        update = f"UPDATE archives SET {columns} WHERE location = ?2 AND version = ?3"
        self.database.run(update, int(time.time()), _key(location), version)

    def record_failure(self, location: Location) -> None:
        """It is then due at every audit, until it passes again."""
        update = "UPDATE archives SET checked_at = 0, decoded_at = 0 WHERE location = ?"
        self.database.run(update, _key(location))

    def archives(
        self, selection: Selection | None = None, within: Sequence[Location] = ()
    ) -> Iterator[KnownArchive]:
        """Those that hold a selected file, by location."""
        if not selection:
            return self._archives("1", [], within)
        candidates = self._candidates(selection, within)
        if selection.by_name:
            return (known for known in candidates if self._selected(known, selection))
        return candidates

    def files(
        self, selection: Selection, within: Sequence[Location] = ()
    ) -> Iterator[tuple[str, Entry]]:
        """Each selected file after its archive's location, by location and name."""
        for known in self._candidates(selection, within):
            yield from ((known.location, entry) for entry in self._selected(known, selection))

    def studies(
        self, selection: Selection, within: Sequence[Location] = ()
    ) -> Iterator[list[tuple[str, SeriesTotal]]]:
        """For each study, by patient and date: what is selected of its series in each archive."""
        totals = self._series(selection, within)
        for _, of_study in groupby(totals, key=lambda each: _study_of(each[1])):
            yield list(of_study)

    def _series(
        self, selection: Selection, within: Sequence[Location]
    ) -> Iterator[tuple[str, SeriesTotal]]:
        condition, values = restricted(*_condition(selection), within)
        day = "max(date) OVER (PARTITION BY patient, issuer, study)"  # A late file may lack it.
        order = f"patient, {day}, study, issuer, location"
        query = f"SELECT series.id FROM {SERIES} WHERE {condition} ORDER BY {order}"
        for number in self._numbers(query, values):
            for row in self.database.run(f"SELECT * FROM {SERIES} WHERE series.id = ?", number):
                location = os.fsdecode(row["location"])
                totals = [SeriesTotal(entering.series_in(row), row["files"], row["bytes"])]
                if selection.by_name or selection.instance:
                    entries = entering.read_entries(self.database, number, of="series_id")
                    totals = series_totals(e for e in entries if _admits(selection, e, location))
                yield from ((location, total) for total in totals)

    def _selected(self, known: KnownArchive, selection: Selection) -> list[Entry]:
        entries = entering.read_entries(self.database, known.id)
        return [entry for entry in entries if _admits(selection, entry, known.location)]

    def _candidates(
        self, selection: Selection, within: Sequence[Location]
    ) -> Iterator[KnownArchive]:
        condition, values = _condition(selection)
        holders = f"id IN (SELECT archive_id FROM {SERIES} WHERE {condition})"
        return self._archives(holders, values, within)

    def _archives(
        self, condition: str, values: list[Any], within: Sequence[Location], order: str = "location"
    ) -> Iterator[KnownArchive]:
        condition, values = restricted(condition, values, within)
        query = f"SELECT id FROM archives WHERE {condition} ORDER BY {order}"
        for number in self._numbers(query, values):
            yield from self._known("id = ?", number)

    def _known(self, condition: str, value: object) -> list[KnownArchive]:
        query = f"SELECT {', '.join(KnownArchive._fields)} FROM archives WHERE {condition}"
        rows = self.database.run(query, value)
        return [KnownArchive(row[0], os.fsdecode(row[1]), *row[2:]) for row in rows]

    def _numbers(self, query: str, values: Sequence[Any]) -> "array[int]":
        """The rows' numbers are taken at once, so that no lock is held while the rows are used."""
        with self.database.cursor(query, values) as rows:
            return array("q", (row[0] for row in rows))


def _key(location: Location | str) -> bytes:
    """A file's name need not be valid text."""
    return os.fsencode(location if isinstance(location, str) else str(location.real()))


def _own_name(location: str) -> str:
    return location.rpartition("/")[2].removesuffix(ARCHIVE_SUFFIX)


def _study_of(total: SeriesTotal) -> tuple[str, str, str]:
    return total.identifiers.patient, total.identifiers.issuer, total.identifiers.study


def _admits(selection: Selection, entry: Entry, location: str) -> bool:
    is_admitted = entry.mode != FOLDER_MODE and selection.admits(entry.identifiers)
    return is_admitted and selection.admits_name(entry.name or _own_name(location))


def restricted(
    condition: str, values: list[Any], within: Sequence[Location]
) -> tuple[str, list[Any]]:
    """The condition, for only these archives and those below these folders."""
    terms, values = [], list(values)
    for location in within:
        folder = _key(location.resolved()).rstrip(b"/")
        terms.append("location IN (?, ?) OR location > ? AND location < ?")
        values += [_key(location), folder, folder + b"/", folder + b"0"]  # "0" follows "/"
    starts = range(0, len(terms), _TERMS_A_GROUP)
    groups = [f"({' OR '.join(terms[start : start + _TERMS_A_GROUP])})" for start in starts]
    return f"{condition} AND ({' OR '.join(groups) or 1})", values


def _condition(selection: Selection) -> tuple[str, list[Any]]:
    """Which series hold a selected file. Where names are selected, it admits some others too."""
    terms: list[tuple[str, list[Any]]] = []  # from the one that is likely to match the fewest
    if uids := selection.instance:
        files = f"SELECT series_id FROM files WHERE instance_key {ANY_OF} AND instance {ANY_OF}"
        terms.append((f"series.id IN ({files})", [keys_of(uids), json.dumps(uids)]))
    for column in ("series", "study", "accession", "patient"):
        if wanted := getattr(selection, column):
            terms.append((f"{column} {ANY_OF}", [json.dumps(wanted)]))
    may_be_pattern = any(name == "." or set(name) & set("*?[") for name in selection.only)
    if selection.only and not selection.glob and not may_be_pattern:
        holders = f"SELECT archive_id FROM names WHERE name_key {ANY_OF}"
        terms.append((f"archive_id IN ({holders})", [keys_of(selection.only)]))
    if selection.date:
        ranges = " OR ".join(["date BETWEEN ? AND ?"] * len(selection.date))
        if not terms:  # Otherwise SQLite would not use the index for several ranges.
            ranges = f"studies.id IN (SELECT id FROM studies WHERE {ranges})"
        terms.append((ranges, [day for days in selection.date for day in days]))
    for column in ("modality", "issuer"):
        if wanted := getattr(selection, column):
            terms.append((f"{column} {ANY_OF}", [json.dumps(wanted)]))
    # SQLite uses no index for a term with a plus sign, so the first term leads the search.
    condition = " AND +".join([*(f"({term})" for term, _ in terms), "files"])
    return condition, [value for _, values in terms for value in values]
