"""What the commands have in common where they are given a catalog.

The catalog's modules are imported only then. Only the command's own process uses the catalog.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, NamedTuple

from tsvq_codec.archive.report import Failure
from tsvq_codec.batch.inputs import Destination, Input, mirror_of
from tsvq_codec.storage.listing import parent_name
from tsvq_codec.storage.locate import locate, path_names
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location, StrPath, StrPaths
from tsvq_codec.threads import Progress, no_progress

if TYPE_CHECKING:
    from tsvq_codec.archive.archive import Archive
    from tsvq_codec.catalog.catalog import Catalog, KnownArchive
    from tsvq_codec.catalog.entering import Contents
    from tsvq_codec.catalog.refresh import Refreshed


def opened(path: StrPath | None, create: bool = False) -> AbstractContextManager["Catalog | None"]:
    if path is None:
        return nullcontext()
    from tsvq_codec.catalog.catalog import Catalog

    return Catalog(path, create)


class Scope(NamedTuple):
    """The archives that a command works on.

    Attributes
    ----------
    catalog : Catalog, optional
        None if it has no part in finding them.
    within : list of Location
        The arguments that the catalog answers for. With no arguments it answers for all it knows.
    others : list of str
        The arguments that the catalog does not know, which are looked up in their stores.
    """

    catalog: "Catalog | None"
    within: list[Location]
    others: list[str]

    @classmethod
    def of(cls, names: Sequence[str], catalog: "Catalog | None") -> "Scope":
        if catalog is None:
            return cls(None, [], list(names))
        places = tuple(f"{place.rstrip('/')}/" for place in catalog.places())
        within, others = [], []
        for name, location in zip(names, map(locate, names), strict=True):
            is_in_place = not name.endswith(
                ARCHIVE_SUFFIX
            ) and f"{location.resolved()}/".startswith(places)
            if not location.is_stream and (is_in_place or catalog.archive(location)):
                within.append(location)
            else:
                others.append(name)
        return cls(catalog if within or not names else None, within, others)

    def refresh(self, threads: int | None, progress: Progress = no_progress) -> list[Failure]:
        """Bring the catalog up to date, and say what is missing or could not be searched."""
        if self.catalog is None:
            return []
        from tsvq_codec.catalog.refresh import refresh

        return refresh(self.catalog, self.within, threads=threads, progress=progress).failures

    def inputs(
        self, archives: "Iterable[KnownArchive]", output_dir: StrPath | None = None
    ) -> Iterator[Input]:
        """Their output goes where it would if the argument or the place above each were named."""
        assert self.catalog
        top = None if output_dir is None else Destination.of(output_dir)
        folders = [each.resolved() for each in self.within or map(locate, self.catalog.places())]
        for known in archives:
            location, destination, name = locate(known.location), top, ""
            above = [each for each in folders if known.location.startswith(f"{each}/")]
            if top and above:
                name = known.location.removeprefix(f"{above[0]}/")
                with suppress(FileNotFoundError):  # The archive's own task reports that.
                    destination = mirror_of(above[0], top)(parent_name(name))
            yield Input(known.location, location, destination, name, known.size)


def refresh_catalog(
    catalog: StrPath,
    archives: StrPaths = (),
    *,
    forget_missing: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> "Refreshed":
    """Enter the archives below these folders or URLs, or with none, at all remembered places.

    The catalog is made if there is none. An archive that has gone is a failure until
    `forget_missing`.

    Returns
    -------
    Refreshed
        The numbers of archives `entered`, `unchanged` and `forgotten`, and the `failures`.
    """
    from tsvq_codec.catalog.catalog import Catalog
    from tsvq_codec.catalog.refresh import refresh

    places = list(map(locate, path_names(archives)))
    with Catalog(catalog, create=bool(places)) as known:
        return refresh(
            known, places, forget_missing=forget_missing, threads=threads, progress=progress
        )


def refresh_output_dir(catalog: "Catalog", output_dir: StrPath, threads: int | None) -> bool:
    """Remember the place, and enter what earlier runs left there. Returns whether all is known."""
    from tsvq_codec.catalog.refresh import refresh

    place = locate(output_dir)
    place.make_folder()
    return refresh(catalog, [place], threads=threads).is_complete


def contents_of(archive: "Archive", mtime_ns: int | None = None) -> "Contents":
    """What a worker hands back, for the command to enter.

    An archive of one file does not record that file's time, but has it as its own, if on a disk.
    """
    from tsvq_codec.catalog.contents import describe

    return describe(archive, mtime_ns or 0)
