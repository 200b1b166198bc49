"""Finds archived instances, and sees to it that no answer rests on an archive's earlier state."""

import gzip
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from sqlite3 import Row
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from starlette.exceptions import HTTPException

from tsvq_codec.archive.archive import own_name
from tsvq_codec.archive.open import OpenArchive
from tsvq_codec.archive.read.cache import GroupCache
from tsvq_codec.catalog.catalog import Catalog, restricted
from tsvq_codec.catalog.database import FILES, STUDIES, Database
from tsvq_codec.catalog.entering import key_of
from tsvq_codec.catalog.refresh import REQUESTS_AT_ONCE, Refreshed, refresh, refresh_archive
from tsvq_codec.errors import TsvqError
from tsvq_codec.formats import gzipped
from tsvq_codec.formats.dicom.header import has_preamble
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import Location, ObjectChangedError, Version
from tsvq_codec.threads import Progress, no_progress, thread_map

Found = TypeVar("Found")

CACHE_BYTES = 1 << 28
_PREAMBLE_BYTES = 132
_MOST_OPEN_ARCHIVES = 128
_MOST_ATTEMPTS = 8  # at an answer, while the archives behind it turn out to have changed
_REST_A_LISTING = (
    10  # After the places are listed, they are left alone for this many times as long.
)
_LISTING_WAIT_SECONDS = 2  # A longer listing goes on in the background.


class Instance(NamedTuple):
    """A file as the catalog knows it."""

    study: str
    series: str
    instance: str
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


class _Opening:
    """An archive is closed, and its groups leave the cache, once no response uses this."""

    def __init__(self, location: Location, cache: GroupCache, threads: int | None) -> None:
        file = location.open()
        self.version, self.own_name = file.version, own_name(location)
        self.archive = OpenArchive(file, True, None, cache, threads)
        weakref.finalize(self, self.archive.close)


class Holdings:
    """What the server offers: the archives at `places`, or else all that the catalog knows."""

    def __init__(self, catalog: Catalog, places: Sequence[Location], threads: int | None) -> None:
        self._catalog, self._places, self._threads = catalog, places, threads
        # A slow search must not hold up the frames that viewers wait for.
        path = catalog.database.path
        self.searches = Database(path, create=False) if path else catalog.database
        self.condition, self.values = restricted("NOT is_missing AND study != ''", [], places)
        self._cache, self._lock = GroupCache(CACHE_BYTES), threading.Lock()
        self._open: OrderedDict[bytes, _Opening] = OrderedDict()
        self._listing: threading.Thread | None = None
        self._next_listing = self._listing_deadline = 0.0

    def refresh(self, progress: Progress = no_progress) -> Refreshed:
        """List the places. A catalog in memory is nobody's audit, so it forgets what has gone."""
        start, forget = time.monotonic(), self._catalog.database.path is None
        result = refresh(self._catalog, self._places, forget_missing=forget, progress=progress)
        if not result.entered:
            self._next_listing = start + (time.monotonic() - start) * _REST_A_LISTING
        return result

    def look_for_new_archives(self) -> None:
        def list_places() -> None:
            with suppress(OSError, TsvqError):  # A request that needs an archive reports its error.
                self.refresh()

        with self._lock:
            is_idle = not (self._listing and self._listing.is_alive())
            if self._places and is_idle and time.monotonic() > self._next_listing:
                self._listing_deadline = time.monotonic() + _LISTING_WAIT_SECONDS
                self._listing = threading.Thread(target=list_places, daemon=True)
                self._listing.start()
        if self._listing:
            self._listing.join(max(0, self._listing_deadline - time.monotonic()))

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
        found = locate(os.fsdecode(location)).stat()
        if found and found.version == version:
            return True
        with self._lock:
            self._open.pop(location, None)
        if known := self._catalog.archive(os.fsdecode(location)):
            refresh_archive(self._catalog, known)
        return False

    def instances(self, study: str, series: str = "", instance: str = "") -> list[Instance]:
        """The newest file of each instance in a study, in a series, or of the one instance."""
        terms, values = "+study = ?", list[Any]([study])
        if instance:
            terms += " AND +series = ? AND instance_key = ? AND instance = ?"
            values += [series, key_of(instance), instance]
        else:
            terms = "study = ? AND instance != '' AND ? IN ('', series)"
            values.append(series)
        query = f"""SELECT {", ".join(Instance._fields)} FROM {FILES}
            WHERE {terms} AND NOT is_superseded AND {self.condition}
            ORDER BY series_number, series, number, position_um, instance"""
        holders = f"SELECT location, version FROM {STUDIES} WHERE study = ? AND {self.condition}"
        run = self._catalog.database.run

        def ask() -> tuple[list[Row], list[Row]]:
            rows = run(query, *values, *self.values)
            if instance and rows:
                return rows, rows
            return rows, [*rows, *run(holders, study, *self.values)]

        if not (instance and (rows := self.up_to_date(ask))):
            self.look_for_new_archives()
            rows = self.up_to_date(ask)
        if not rows:
            raise HTTPException(404, "no such study, series or instance")
        return [Instance(*row) for row in rows]

    def file(self, instance: Instance) -> File:
        """It must still be the catalog's file, though its archive may have been updated since."""
        with self._lock:
            opening = self._open.get(instance.location)
        if opening is None or opening.version != instance.version:
            opening = _Opening(locate(os.fsdecode(instance.location)), self._cache, self._threads)
        with self._lock:
            held = self._open.get(instance.location)
            if held and held.version == opening.version:
                opening = held  # Threads that opened it at once must share its decoded groups.
            self._open[instance.location] = opening
            self._open.move_to_end(instance.location)
            if len(self._open) > _MOST_OPEN_ARCHIVES:
                self._open.popitem(last=False)
        name = os.fsdecode(instance.name) or opening.own_name
        if opening.version != instance.version:
            entry = opening.archive.entry(name)
            if not entry.sha256 or entry.sha256 != instance.sha256:
                raise ObjectChangedError
        return File(opening.archive, name, instance.mode == "stored", opening)
