"""Finds archived instances, and sees to it that no answer rests on an archive's earlier state."""

import gzip
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from sqlite3 import Row
from typing import BinaryIO, NamedTuple, TypeVar, cast

from starlette.exceptions import HTTPException

from tsvq_codec.archive.archive import own_name
from tsvq_codec.archive.open import OpenArchive
from tsvq_codec.archive.read.cache import GroupCache
from tsvq_codec.catalog.catalog import Catalog, restricted
from tsvq_codec.catalog.database import FILES, STUDIES, Database
from tsvq_codec.catalog.entering import key_of
from tsvq_codec.catalog.refresh import Refreshed, refresh
from tsvq_codec.formats import gzipped
from tsvq_codec.formats.dicom.header import has_preamble
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import REQUESTS_AT_ONCE, Location, ObjectChangedError, Version
from tsvq_codec.threads import Progress, no_progress, thread_map

Found = TypeVar("Found")

CACHE_BYTES = 1 << 28
_PREAMBLE_BYTES = 132
_MOST_OPEN_ARCHIVES = 128
_MOST_ATTEMPTS = 8  # at an answer, while the archives behind it turn out to have changed
# The places are listed before each search. If that is slow, it gets only a tenth of the time.
_QUICK_LISTING_SECONDS, _REST_A_LISTING = 0.25, 10
_IDLE_SECONDS = 60


class Instance(NamedTuple):
    """A file as the catalog knows it."""

    study: str
    series: str
    instance: str
    patient: str
    location: bytes
    version: Version
    name: bytes
    sha256: bytes
    syntax: str
    mode: str


class File(NamedTuple):
    """An instance in its open archive."""

    archive: OpenArchive
    name: str
    is_stored: bool  # as bytes, so that reading any part of it decodes no group
    opening: object  # keeps the archive open

    def stream(self) -> BinaryIO:
        """The DICOM file, which may have been archived in a gzip file."""
        stream = self.archive.stream(self.name)
        start = stream.read(_PREAMBLE_BYTES)
        stream.seek(0)
        is_gzipped = start.startswith(gzipped.SIGNATURE) and not has_preamble(start)
        return cast(BinaryIO, gzip.open(stream)) if is_gzipped else stream


@dataclass
class _Opening:
    """Its archive is closed, and its groups leave the cache, once nothing refers to this."""

    archive: OpenArchive
    version: Version
    own_name: str
    used_at: float = 0


class Holdings:
    """What the server offers: the archives at `places`, or else all that the catalog knows."""

    def __init__(self, catalog: Catalog, places: Sequence[Location], threads: int | None) -> None:
        self._catalog, self._places, self._threads = catalog, places, threads
        # A slow search must not hold up the frames that viewers wait for.
        path = catalog.database.path
        self.searches = Database(path, create=False) if path else catalog.database
        self._scope, self.values = restricted("study != ''", [], places if path else [])
        self.condition = f"{self._scope} AND NOT is_missing AND NOT has_gone(location, version)"
        self._cache, self._lock = GroupCache(CACHE_BYTES), threading.Lock()
        self._open: dict[bytes, _Opening] = {}  # The one that was used last comes last.
        self._unused: SimpleQueue[OpenArchive] = SimpleQueue()
        # A mount may be down, so the catalog is not told of these, and they are looked for again.
        self._gone: dict[tuple[bytes, Version], bool] = {}  # True if it is there, but unreadable
        for database in (self.searches, catalog.database):
            database.connection.create_function("has_gone", 2, lambda *key: key in self._gone)
        self._listing, self._next_listing = threading.Lock(), 0.0
        threading.Thread(target=self._tidy, daemon=True).start()

    def refresh(self, progress: Progress = no_progress) -> Refreshed:
        """List the places."""
        start = time.monotonic()
        result = self._refresh(self._places, progress)
        seconds = time.monotonic() - start
        if seconds > _QUICK_LISTING_SECONDS and not (result.entered or result.forgotten):
            self._next_listing = start + seconds * _REST_A_LISTING
        return result

    def _refresh(self, places: Sequence[Location], progress: Progress = no_progress) -> Refreshed:
        """A catalog in memory is nobody's audit, so it forgets what has gone."""
        is_in_memory = self._catalog.database.path is None
        return refresh(self._catalog, places, forget_missing=is_in_memory, progress=progress)

    def look_for_new_archives(self) -> None:
        is_due = self._places and time.monotonic() > self._next_listing
        if is_due and self._listing.acquire(blocking=False):
            try:
                self.refresh()
            finally:
                self._listing.release()

    def _tidy(self) -> None:
        """Close idle archives, since an open file keeps its bytes on the disk once it is erased."""
        while True:
            start = time.monotonic()
            while time.monotonic() < start + _IDLE_SECONDS:
                with suppress(Empty):
                    self._unused.get(timeout=1).close()
            with self._lock:
                self._open = {key: each for key, each in self._open.items() if each.used_at > start}
            self._gone.clear()

    def up_to_date(self, ask: Callable[[], tuple[Found, Iterable[Row]]]) -> Found:
        """`ask` gives an answer, and the location and version of each archive that it rests on."""
        for _ in range(_MOST_ATTEMPTS):
            answer, rows = ask()
            archives = list({(row["location"], row["version"]) for row in rows})
            is_remote = any(b"://" in location for location, _ in archives)
            if all(thread_map(self._is_current, archives, REQUESTS_AT_ONCE if is_remote else 1)):
                return answer
        raise HTTPException(503, "the catalog is out of date: run tsvq catalog")

    def _is_current(self, archive: tuple[bytes, Version]) -> bool:
        """If it is not, the catalog is mended."""
        location, version = archive
        found = (place := locate(os.fsdecode(location))).stat()
        if found and found.version == version:
            return True
        with self._lock:
            self._open.pop(location, None)
        if found:
            self._refresh([place])
        self._gone[archive] = bool(found)  # If it has been entered again, it has another version.
        return False

    def instances(self, study: str, series: str = "", instance: str = "") -> list[Instance]:
        """The newest file of each instance in a study, in a series, or of the one instance."""
        terms, values = "study = ? AND ? IN ('', series) AND instance != ''", [study, series]
        if instance:  # SQLite uses no index for a term with a plus sign.
            terms = "+study = ? AND +series = ? AND instance = ? AND instance_key = ?"
            values += [instance, str(key_of(instance))]
        query = f"""SELECT {", ".join(Instance._fields)} FROM {FILES}
            WHERE {terms} AND NOT is_superseded AND {self.condition}
            ORDER BY series_number, series, number, position_um, instance"""

        def ask() -> tuple[list[Row], list[Row]]:
            rows = self._catalog.database.run(query, *values, *self.values)
            if instance and rows:
                return rows, rows
            # Any other archive of the study may have got a late file.
            holders = (row for row in self._holders(study) if not row["is_missing"])
            return rows, [*rows, *(row for row in holders if row[:2] not in self._gone)]

        if not (instance and (rows := self.up_to_date(ask))):
            self.look_for_new_archives()
            rows = self.up_to_date(ask)
        if not rows and any(self._gone.get(row[:2]) for row in self._holders(study)):
            raise HTTPException(503, "its archive has changed, and cannot be read")
        if not rows:
            raise HTTPException(404, "no such study, series or instance")
        return list({row["instance"]: Instance(*row) for row in rows}.values())  # one of the copies

    def _holders(self, study: str) -> list[Row]:
        query = f"SELECT location, version, fault, is_missing FROM {STUDIES} WHERE study = ? AND "
        return self._catalog.database.run(query + self._scope, study, *self.values)

    def may_be_incomplete(self, study: str) -> bool:
        rows = self._holders(study)
        return any(row["fault"] or row["is_missing"] or row[:2] in self._gone for row in rows)

    def file(self, instance: Instance) -> File:
        """It must still be the catalog's file, though its archive may have been updated since."""
        opening = self._open.get(instance.location)
        if opening is None or opening.version != instance.version:
            stored = locate(os.fsdecode(instance.location)).open()
            archive = OpenArchive(stored, True, None, self._cache, self._threads)
            opening = _Opening(archive, stored.version, own_name(stored.location))
            # Closing takes the cache's lock, which the thread that collects garbage may hold.
            weakref.finalize(opening, self._unused.put, archive)
        with self._lock:
            held = self._open.pop(instance.location, None)
            if held and held.version == opening.version:
                opening = held  # Threads that opened it at once must share its decoded groups.
            self._open[instance.location], opening.used_at = opening, time.monotonic()
            if len(self._open) > _MOST_OPEN_ARCHIVES:
                del self._open[next(iter(self._open))]
        name = os.fsdecode(instance.name) or opening.own_name
        if opening.version != instance.version:
            entry = opening.archive.entry(name)
            if not entry.sha256 or entry.sha256 != instance.sha256:
                raise ObjectChangedError
        return File(opening.archive, name, instance.mode == "stored", opening)
