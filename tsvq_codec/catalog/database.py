"""The catalog's SQLite file: its tables, and a connection that commands and threads may share."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence, Sized
from contextlib import closing, contextmanager, suppress
from typing import Any

from tsvq_codec.errors import FormatError, InputError, NewerFormatError, UsageError
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import Location, StrPath

APPLICATION_ID = int.from_bytes(b"tsvq")
SCHEMA_VERSION = 1
_WAIT_SECONDS = 3600  # for another command, which may be rewriting a large catalog after an erasure
_SCHEMA = """
CREATE TABLE places (location BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE archives (
    id INTEGER PRIMARY KEY AUTOINCREMENT, location BLOB NOT NULL UNIQUE, size INTEGER, version TEXT,
    is_missing INTEGER DEFAULT 0, fault TEXT DEFAULT '', lost INTEGER DEFAULT 0,
    checked_at INTEGER DEFAULT 0, decoded_at INTEGER DEFAULT 0);
CREATE INDEX troubled_archives ON archives (location) WHERE is_missing OR lost OR fault != '';

CREATE TABLE studies (
    id INTEGER PRIMARY KEY, archive_id INTEGER REFERENCES archives ON DELETE CASCADE,
    study TEXT, patient TEXT, issuer TEXT, birth_date TEXT, patient_name TEXT COLLATE NOCASE,
    date TEXT, accession TEXT, time TEXT, study_number TEXT, sex TEXT, timezone TEXT,
    study_description TEXT COLLATE NOCASE, referring_physician TEXT COLLATE NOCASE);
CREATE INDEX studies_by_archive ON studies (archive_id);
CREATE INDEX studies_by_uid ON studies (study);
CREATE INDEX studies_by_date ON studies (date DESC);
CREATE INDEX studies_by_issuer ON studies (issuer);
CREATE INDEX studies_by_accession ON studies (accession, date DESC);
CREATE INDEX studies_by_patient ON studies (patient, date DESC);
CREATE INDEX studies_by_name ON studies (patient_name, date DESC);
CREATE INDEX studies_by_number ON studies (study_number, date DESC);
CREATE INDEX studies_by_physician ON studies (referring_physician, date DESC);
CREATE INDEX studies_by_description ON studies (study_description, date DESC);

CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT, study_id INTEGER REFERENCES studies ON DELETE CASCADE,
    series TEXT, modality TEXT COLLATE NOCASE, files INTEGER, bytes INTEGER, instances INTEGER,
    series_number INTEGER, series_description TEXT, body_part TEXT, step_date TEXT, step_time TEXT,
    scheduled_step TEXT, requested_procedure TEXT);
CREATE INDEX series_by_study ON series (study_id);
CREATE INDEX series_by_uid ON series (series);
CREATE INDEX series_by_modality ON series (modality);

CREATE TABLE kinds (
    id INTEGER PRIMARY KEY, mode TEXT, target TEXT, permissions INTEGER,
    class TEXT, syntax TEXT, height INTEGER, width INTEGER, bits INTEGER,
    UNIQUE (mode, target, permissions, class, syntax, height, width, bits));

CREATE TABLE files (
    id INTEGER PRIMARY KEY, series_id INTEGER REFERENCES series ON DELETE CASCADE, kind_id INTEGER,
    name BLOB, mtime_ns INTEGER, file_bytes INTEGER, sha256 BLOB, source_hash BLOB, instance TEXT,
    instance_key INTEGER, position_um INTEGER, number INTEGER, frames INTEGER,
    is_superseded INTEGER DEFAULT 0);
CREATE INDEX files_by_series ON files (series_id);
CREATE INDEX files_by_instance ON files (instance_key);
CREATE TRIGGER count_instances AFTER UPDATE OF is_superseded ON files BEGIN
    UPDATE series SET instances = instances + old.is_superseded - new.is_superseded
    WHERE id = new.series_id; END;

CREATE TABLE names (
    name_key INTEGER, archive_id INTEGER, PRIMARY KEY (name_key, archive_id)) WITHOUT ROWID;

CREATE TABLE lost_files (
    id INTEGER PRIMARY KEY, archive_id INTEGER REFERENCES archives ON DELETE CASCADE,
    name BLOB, sha256 BLOB, identifiers TEXT);
CREATE INDEX lost_files_by_archive ON lost_files (archive_id);
"""

# The columns that only a DICOMweb search needs, each with its attribute's tag.
STUDY_DETAILS = {
    "time": 0x00080030,
    "study_number": 0x00200010,
    "study_description": 0x00081030,
    "referring_physician": 0x00080090,
    "sex": 0x00100040,
    "timezone": 0x00080201,
}
SERIES_DETAILS = {
    "series_number": 0x00200011,
    "series_description": 0x0008103E,
    "body_part": 0x00180015,
    "step_date": 0x00400244,
    "step_time": 0x00400245,
}
REQUEST_ATTRIBUTES = 0x00400275  # the sequence that holds the next two
STEP_DETAILS = {"scheduled_step": 0x00400009, "requested_procedure": 0x00401001}
ANY_OF = "IN (SELECT value FROM json_each(?))"  # There may be more values than SQLite has marks.
# No two tables share a column's name, but for `id`.
STUDIES = "studies JOIN archives ON archives.id = archive_id"
SERIES = f"{STUDIES} JOIN series ON study_id = studies.id"
FILES = f"{SERIES} JOIN files ON series_id = series.id JOIN kinds ON kinds.id = kind_id"


class Database:
    """Each statement outside `writing` holds the file's lock only while it runs."""

    def __init__(self, path: StrPath | None, create: bool) -> None:
        self.path, self._lock = path, threading.RLock()
        address = ":memory:" if path is None else _address(locate(path), create)
        with self._one_line_errors():
            self.connection = sqlite3.connect(
                address, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        self.connection.row_factory = sqlite3.Row
        try:
            self._prepare(create or path is None)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        self.run("PRAGMA foreign_keys = ON")
        self.run("PRAGMA secure_delete = ON")
        if create and not self.value("PRAGMA schema_version"):
            with self.writing():
                if not self.value("PRAGMA schema_version"):  # another command may have come first
                    for statement in _SCHEMA.split(";\n"):
                        self.run(statement)
                    self.run(f"PRAGMA application_id = {APPLICATION_ID}")
                    self.run(f"PRAGMA user_version = {SCHEMA_VERSION}")
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise FormatError(f"{self.path}: not a catalog")
        if self.value("PRAGMA user_version") > SCHEMA_VERSION:
            raise NewerFormatError(f"{self.path}: this catalog needs a newer tsvq")

    @contextmanager
    def _one_line_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise FormatError(f"{self.path}: not a catalog") from None
            raise InputError(f"the catalog {self.path}: {error}") from None

    @contextmanager
    def cursor(self, statement: str, values: Sequence[Any] = ()) -> Iterator[sqlite3.Cursor]:
        """Writers wait until the block ends, so it must not wait for a user."""
        with self._lock, self._one_line_errors(), closing(self.connection.cursor()) as cursor:
            yield cursor.execute(statement, values)

    def run(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self.cursor(statement, values) as cursor:
            return cursor.fetchall()

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.run(statement, *values)), None)

    def run_for_each(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._lock, self._one_line_errors():
            self.connection.executemany(statement, rows)

    def insert(self, table: str, **columns: Any) -> int:
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)})"
        with self.cursor(statement, list(columns.values())) as cursor:
            return cursor.lastrowid or 0

    def update(self, table: str, number: int, **columns: Any) -> None:
        changes = f"({', '.join(columns)}) = ({marks(columns)})"
        self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), number)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. Within another, it is part of that one."""
        with self._lock:
            if self.connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            with self._one_line_errors(), self.connection:
                yield

    def close(self) -> None:
        with self._lock:
            self.connection.close()


def _address(location: Location, create: bool) -> str:
    if location.is_stream or not (path := location.local_path):
        raise UsageError(f"{location}: a catalog must be a file on a disk")
    if create:
        with suppress(FileExistsError):  # SQLite gives its journal the same permissions.
            path.touch(0o600, exist_ok=False)
    path.stat()  # SQLite's own error would not say what is wrong.
    return f"{path.absolute().as_uri()}?mode=rw"


def marks(values: Sized) -> str:
    """A question mark for each of these values, to be bound in a statement."""
    return ", ".join("?" * len(values))
