"""Brings the catalog up to date with the archives themselves."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from tsvq_codec.archive.archive import archive_in
from tsvq_codec.archive.report import Failure
from tsvq_codec.catalog.catalog import Catalog, KnownArchive
from tsvq_codec.catalog.contents import describe
from tsvq_codec.catalog.entering import Contents
from tsvq_codec.errors import TsvqError, UsageError, describe_error
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.listing import Skipped
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, REQUESTS_AT_ONCE, Location, Version
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count

_RECORDS_AT_ONCE = 4  # of one archive in an object store
_ARCHIVES_A_COMMIT = 16  # a commit waits for the disk, and an interruption loses no more than one
_GONE_PLACE = Message(
    "this place is not there; if it has gone for good, name it with ",
    option("forget_missing=True", "--forget-missing"),
)
# An archive's version and, if that is new, its contents; or why it cannot be read.
_Outcome = tuple[Version, Contents | None] | Exception


@dataclass
class Refreshed:
    """How many archives a refresh found in each state, and what is wrong."""

    entered: int = 0
    unchanged: int = 0
    forgotten: int = 0
    failures: list[Failure] = field(default_factory=list)
    is_complete: bool = True  # False if there may be archived files that the catalog does not know

    def not_searched(self, location: Location | str, reason: str) -> None:
        self.failures.append(Failure(str(location), reason))
        self.is_complete = False


class _Stale(NamedTuple):
    """An archive that must be read. Its name is below the place, or is empty."""

    place: Location
    name: str
    known: KnownArchive | None

    @property
    def location(self) -> Location:
        return self.place / self.name if self.name else self.place


def refresh(
    catalog: Catalog,
    places: Sequence[Location] = (),
    *,
    forget_missing: bool = False,
    progress: Progress = no_progress,
    threads: int | None = None,
) -> Refreshed:
    """Enter the archives at these places that are new or have changed, and remember the places.

    With no places, it takes all that the catalog knows. An archive that has gone is an error until
    `forget_missing`, and so are files that have gone from one. What lies in a place that cannot be
    listed is left as it is.
    """
    result, unreachable = Refreshed(), []
    stale: list[_Stale] = []
    seen: set[int] = set()
    for place in _outermost(places or [locate(place) for place in catalog.places()]):
        try:
            stale += _stale_in(catalog, place, seen, result)
        except (OSError, TsvqError) as error:
            # A mount may be down, so only a user who names a place can say that it has gone.
            is_gone = isinstance(error, FileNotFoundError)
            was_place = is_gone and str(place) in catalog.places()
            if (was_place and forget_missing and places) or (is_gone and catalog.archive(place)):
                catalog.database.run(
                    "DELETE FROM places WHERE location = ?", os.fsencode(str(place))
                )
            else:
                result.not_searched(place, _GONE_PLACE if was_place else describe_error(error))
                unreachable.append(place)
    untouched = {known.id for known in catalog.archives(within=unreachable)} if unreachable else ()
    # An archive that no listing showed may lie outside every place, or be newer than the listing.
    for known in catalog.archives(within=places):
        if known.id not in seen and known.id not in untouched:
            stale.append(_Stale(locate(known.location), "", known))
    _read_all(catalog, stale, result, progress, threads)
    for known in catalog.troubled(within=places):
        if forget_missing and known.id not in untouched and (known.is_missing or known.lost):
            catalog.forget_missing(known)
            result.forgotten += 1
        elif known.problem != known.fault:
            result.failures.append(
                Failure(known.location, known.problem, catalog.lost_names(known))
            )
        if known.fault and not known.is_missing:
            result.not_searched(known.location, known.fault)
    if result.forgotten:
        catalog.compact()
    return result


def _outermost(places: Sequence[Location]) -> Iterator[Location]:
    """Each place once, as the catalog spells it, and none that lies in another."""
    real = {str(each): each for each in map(_real, places)}
    for name, place in real.items():
        if not any(name[:end] in real for end, letter in enumerate(name) if letter == "/"):
            yield place


def _real(place: Location) -> Location:
    if place.is_stream:
        raise UsageError("a stream cannot be entered in a catalog")
    return place.resolved() if place.is_link() and place.is_folder() else place.real()


def _stale_in(
    catalog: Catalog, place: Location, seen: set[int], result: Refreshed
) -> Iterator[_Stale]:
    """List a place, and add the known archives in it to `seen`."""
    is_folder = True
    for found in place.list():
        if isinstance(found, Skipped):
            if found.hides_files:
                result.not_searched(place / found.name, f"not searched: {found.reason}")
        elif found.name.endswith(ARCHIVE_SUFFIX) or not found.name:
            is_folder, known = bool(found.name), catalog.archive(str(found.location))
            if known:
                seen.add(known.id)
            if known and known.is_up_to_date(found.version):
                result.unchanged += 1
            else:
                yield _Stale(place, found.name, known)
    if is_folder and str(place) not in catalog.places() and not catalog.archive(place):
        catalog.database.run("INSERT OR IGNORE INTO places VALUES (?)", os.fsencode(str(place)))


def _read_all(
    catalog: Catalog,
    stale: Sequence[_Stale],
    result: Refreshed,
    progress: Progress,
    threads: int | None,
) -> None:
    is_remote = any(each.place.is_remote for each in stale)
    threads = REQUESTS_AT_ONCE if is_remote and not threads else thread_count(threads)
    with local_workers(threads, len(stale)) as workers:
        outcomes, done = zip(stale, workers.map(_read, stale), strict=True), 0
        while batch := list(islice(outcomes, _ARCHIVES_A_COMMIT)):
            with catalog.database.writing():
                for each, outcome in batch:
                    _record(catalog, each, outcome, result)
            done += len(batch)
            progress(done / len(stale))


def _read(stale: _Stale) -> _Outcome:
    try:
        if stale.known and not stale.name:  # it was not listed, and may be in cold storage
            found = stale.location.stat()
            if found and stale.known.is_up_to_date(found.version):
                return found.version, None
        with stale.location.open() as file:
            threads = _RECORDS_AT_ONCE if stale.place.is_remote else 1
            return file.version, describe(archive_in(file), file.mtime_ns, threads)
    except (OSError, TsvqError) as error:
        return error


def _record(catalog: Catalog, stale: _Stale, outcome: _Outcome, result: Refreshed) -> None:
    now = catalog.archive(str(stale.location))
    if (now and now.version) != (stale.known and stale.known.version):
        return  # Another command has entered or erased it meanwhile, and may have read it later.
    if isinstance(outcome, FileNotFoundError):
        if now:
            catalog.database.update("archives", now.id, is_missing=True)
    elif isinstance(outcome, Exception):
        result.not_searched(stale.location, describe_error(outcome))
    elif outcome[1] is None:
        result.unchanged += 1
    else:
        catalog.enter(stale.location, outcome[0], outcome[1])
        result.entered += 1
