"""Writes what an archive holds into the catalog's tables, and reads it back."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from sqlite3 import Row
from typing import NamedTuple
from zlib import crc32

from tsvq_codec.catalog.database import ANY_OF, FILES, STUDY_DETAILS, Database, marks
from tsvq_codec.container.entries import FOLDER_MODE, Entry, Target, series_of
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.storage.listing import with_parents

_LATEST_NS = (1 << 63) - 1  # the most that SQLite's integers hold: the year 2262
_INSERT_FILE = """
INSERT INTO files (series_id, kind_id, name, mtime_ns, file_bytes, sha256, source_hash, instance,
    instance_key, position_um, number, frames) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_KIND_COLUMNS = ("mode", "target", "permissions", "class", "syntax", "height", "width", "bits")


class Picture(NamedTuple):
    """What a DICOM file's header says of its pixels. A number that it lacks is 0."""

    class_uid: str = ""
    syntax: str = ""
    rows: int = 0
    columns: int = 0
    bits_allocated: int = 0
    frames: int = 0


class Contents(NamedTuple):
    """All that the catalog keeps of one archive. It can be pickled."""

    size: int
    entries: list[Entry]  # of files and folders
    pictures: dict[str, Picture]  # by the file's name
    details: dict[Identifiers, dict[str, str]]  # what a search needs of each series, by column
    fault: str = ""  # why this may be incomplete


def key_of(text: str) -> int:
    """A short stand-in for a name or a UID, which keeps an index of them small."""
    return crc32(os.fsencode(text)) - (1 << 31)


def keys_of(texts: Collection[str]) -> str:
    """The value to bind to `ANY_OF`."""
    return json.dumps([key_of(text) for text in texts])


def series_in(row: Row) -> Identifiers:
    fields = ("patient", "date", "accession", "modality", "study", "series", "issuer", "birth_date")
    return Identifiers(**{field: row[field] for field in fields}, name=row["patient_name"])


def read_entries(database: Database, number: int, of: str = "archive_id") -> list[Entry]:
    """Those of the files and folders of an archive, or of a series, by name."""
    rows = database.run(f"SELECT * FROM {FILES} WHERE {of} = ? ORDER BY name", number)
    examples = {row["series_id"]: row for row in rows}
    series = {series_id: series_in(row) for series_id, row in examples.items()}
    return [_entry(row, series[row["series_id"]]) for row in rows]


def _entry(row: Row, series: Identifiers) -> Entry:
    return Entry(
        os.fsdecode(row["name"]),
        row["permissions"],
        row["mtime_ns"],
        row["mode"],
        row["file_bytes"],
        row["sha256"],
        row["source_hash"],
        series._replace(
            instance=row["instance"], position_um=row["position_um"], number=row["number"]
        ),
        target=Target.read(bytes.fromhex(row["target"])) if row["target"] else None,
    )


def read_lost(database: Database, archive_id: int) -> list[Entry]:
    """The files that an archive has lost. Only their names, hashes and identifiers are known."""
    query = "SELECT name, sha256, identifiers FROM lost_files WHERE archive_id = ? ORDER BY name"
    return [
        Entry(os.fsdecode(name), 0, 0, "", 0, sha256, b"", Identifiers(**json.loads(identifiers)))
        for name, sha256, identifiers in database.run(query, archive_id)
    ]


def write_lost(database: Database, archive_id: int, lost: Sequence[Entry]) -> None:
    database.run("DELETE FROM lost_files WHERE archive_id = ?", archive_id)
    database.run_for_each(
        "INSERT INTO lost_files (archive_id, name, sha256, identifiers) VALUES (?, ?, ?, ?)",
        [
            (
                archive_id,
                os.fsencode(each.name),
                each.sha256,
                json.dumps(each.identifiers._asdict()),
            )
            for each in lost
        ],
    )
    database.update("archives", archive_id, lost=len(lost))


def lost_among(old: Sequence[Entry], new: Sequence[Entry], erased: Collection[str]) -> list[Entry]:
    """The old files that the new ones lack. One that was renamed or corrected is not lost."""
    hashes, old_hashes = ({each.sha256 for each in files if each.sha256} for files in (new, old))
    changed = (entry for entry in new if entry.sha256 not in old_hashes)
    identities = {entry.identifiers.instance or entry.name for entry in changed}
    return [
        entry
        for entry in old
        if entry.mode != FOLDER_MODE
        and entry.name not in erased
        and entry.sha256 not in hashes
        and (entry.identifiers.instance or entry.name) not in identities
    ]


def with_earlier_time(contents: Contents, old: Sequence[Entry]) -> Contents:
    """An archive of one file lends it its own time, but repacking makes the file no newer."""
    for entry, before in zip(contents.entries, old, strict=False):
        if not entry.name and entry.sha256 and entry.sha256 == before.sha256:
            return contents._replace(entries=[entry._replace(mtime_ns=before.mtime_ns)])
    return contents


def replace_entries(
    database: Database, archive_id: int, own_name: str, old: Sequence[Entry], contents: Contents
) -> None:
    """`own_name` is that of the file in an archive of one file."""

    def name_rows(entries: Sequence[Entry]) -> list[tuple[int, int]]:
        names = with_parents(entry.name or own_name for entry in entries)
        return [(key_of(name), archive_id) for name in names if name]

    database.run("DELETE FROM studies WHERE archive_id = ?", archive_id)
    database.run_for_each("DELETE FROM names WHERE name_key = ? AND archive_id = ?", name_rows(old))
    database.run_for_each("INSERT OR IGNORE INTO names VALUES (?, ?)", name_rows(contents.entries))
    _insert_entries(database, archive_id, contents)
    instances = {entry.identifiers.instance for entry in (*old, *contents.entries)}
    _rank_files(database, instances - {""})


def _rank_files(database: Database, instances: Collection[str]) -> None:
    """The newest file with a UID supersedes the others, but for one copy of it in each series."""
    query = f"""SELECT files.id, instance, sha256, series_id, is_superseded FROM {FILES}
        WHERE instance_key {ANY_OF} ORDER BY mtime_ns DESC, archive_id DESC, name DESC"""
    newest: dict[str, bytes] = {}
    served: set[tuple[str, int]] = set()
    for number, uid, sha256, series, was_superseded in database.run(query, keys_of(instances)):
        is_copy = sha256 and sha256 == newest.get(uid) and (uid, series) not in served
        is_superseded = uid in newest and not is_copy
        newest.setdefault(uid, sha256)
        if not is_superseded:
            served.add((uid, series))
        if is_superseded != was_superseded:
            database.update("files", number, is_superseded=is_superseded)


def _insert_entries(database: Database, archive_id: int, contents: Contents) -> None:
    by_series: dict[Identifiers, list[Entry]] = defaultdict(list)
    for entry in contents.entries:
        by_series[series_of(entry.identifiers)].append(entry)
    study_ids: dict[Identifiers, int] = {}
    for series, entries in by_series.items():
        details = dict(contents.details.get(series, {}))
        of_study = {column: details.pop(column, None) for column in STUDY_DETAILS}
        study = series._replace(series="", modality="")
        if study not in study_ids:
            fields = ("study", "patient", "issuer", "birth_date", "date", "accession")
            columns = {field: getattr(study, field) for field in fields} | of_study
            study_ids[study] = database.insert(
                "studies", archive_id=archive_id, patient_name=study.name, **columns
            )
        files = [entry for entry in entries if entry.mode != FOLDER_MODE]
        series_id = database.insert(
            "series",
            study_id=study_ids[study],
            series=series.series,
            modality=series.modality,
            files=len(files),
            bytes=sum(entry.size for entry in files),
            instances=sum(bool(entry.identifiers.instance) for entry in files),
            **details,
        )
        _insert_files(database, series_id, entries, contents.pictures)


def _insert_files(
    database: Database, series_id: int, entries: Sequence[Entry], pictures: dict[str, Picture]
) -> None:
    rows = []
    kind_ids: dict[tuple[object, ...], int] = {}
    for entry in entries:
        *form, frames = pictures.get(entry.name, Picture())
        kind = (entry.mode, entry.target.write().hex() if entry.target else "", entry.permissions)
        if (key := (*kind, *form)) not in kind_ids:
            kind_ids[key] = _kind_id(database, key)
        mtime_ns = max(-_LATEST_NS, min(entry.mtime_ns, _LATEST_NS))
        file = (os.fsencode(entry.name), mtime_ns, entry.size, entry.sha256, entry.source_hash)
        found = entry.identifiers
        instance = (found.instance, key_of(found.instance), found.position_um, found.number, frames)
        rows.append((series_id, kind_ids[key], *file, *instance))
    database.run_for_each(_INSERT_FILE, rows)


def _kind_id(database: Database, kind: Sequence[object]) -> int:
    query = f"SELECT id FROM kinds WHERE ({', '.join(_KIND_COLUMNS)}) = ({marks(kind)})"
    known: int | None = database.value(query, *kind)
    return known or database.insert("kinds", **dict(zip(_KIND_COLUMNS, kind, strict=True)))
