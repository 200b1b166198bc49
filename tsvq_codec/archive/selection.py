"""Picks files from an archive, by name or by what their headers say."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tsvq_codec.archive.archive import Archive
from tsvq_codec.container.index import FOLDER_MODE
from tsvq_codec.errors import FormatError, UsageError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.storage.listing import with_parents
from tsvq_codec.storage.location import StrPaths, path_names

Texts = str | Iterable[str]


def _texts(values: Texts) -> list[str]:
    texts = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not all(isinstance(text, str) for text in texts):
        raise UsageError("an identifier must be given as text")
    return texts


class Selected(NamedTuple):
    files: list[str]
    folders: list[str]  # that were named, or lie below one that was
    unmatched: list[str]  # the names and patterns that matched nothing


@dataclass(frozen=True)
class Selection:
    """A file is selected if it matches any value of every field that has values."""

    only: Sequence[str] = ()  # names of files or folders, or shell patterns for them
    patient: Sequence[str] = ()
    accession: Sequence[str] = ()
    study: Sequence[str] = ()
    series: Sequence[str] = ()
    instance: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        only: StrPaths = (),
        patient: Texts = (),
        accession: Texts = (),
        study: Texts = (),
        series: Texts = (),
        instance: Texts = (),
    ) -> "Selection":
        """Each argument may be one value or several."""
        names = path_names(only)
        values = [_texts(each) for each in (patient, accession, study, series, instance)]
        if not all(text.strip() for texts in (names, *values) for text in texts):
            # A shell variable that is not set must not select everything that lacks an identifier.
            raise UsageError("a selector's value is empty")
        stripped = ([text.strip() for text in texts] for texts in values)
        return cls([PurePosixPath(name).as_posix() for name in names], *stripped)

    @classmethod
    def of_given(cls, **selectors: Any) -> "Selection":
        """Like `of`, where None means that a selector is not given, and no values is an error.

        A query that found no instances must not widen an erasure to the whole patient.
        """
        given = {name: values for name, values in selectors.items() if values is not None}
        selection = cls.of(**given)
        if empty := [name for name in given if not getattr(selection, name)]:
            raise UsageError(f"{empty[0]} has no values")
        return selection

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))

    @property
    def by_header(self) -> bool:
        return bool(self.patient or self.accession or self.study or self.series or self.instance)

    def admits_series(self, found: Identifiers) -> bool:
        pairs = (
            (self.patient, found.patient),
            (self.accession, found.accession),
            (self.study, found.study),
            (self.series, found.series),
        )
        return all(value in wanted for wanted, value in pairs if wanted)

    def admits(self, found: Identifiers) -> bool:
        return self.admits_series(found) and (not self.instance or found.instance in self.instance)

    def pick(self, archive: Archive, own_name: str = "") -> Selected:
        """`own_name` stands for the name of the file in an archive of one file."""
        if self.by_header and not any(self.admits_series(s.identifiers) for s in archive.series):
            return Selected([], [], [])
        if self.by_header and not self.only and archive.index:
            of_series = [self.admits_series(each.identifiers) for each in archive.series]
            with suppress(FormatError):
                return Selected(archive.index.file_names(of_series, set(self.instance)), [], [])
        named = self._named(archive, own_name)
        if not self.by_header:
            return named
        entries = (archive.find(name) for name in named.files)
        files = [entry.name for entry in entries if entry and self.admits(entry.identifiers)]
        return Selected(files, [], named.unmatched)

    def pick_name(self, name: str) -> bool:
        """Whether `only` admits a file with this name that lies in no folder."""
        return not self.only or any(name == each or fnmatchcase(name, each) for each in self.only)

    def _named(self, archive: Archive, own_name: str) -> Selected:
        if archive.index and self.only:
            entries = [archive.find(name) for name in self.only]
            if all(entry and entry.mode != FOLDER_MODE for entry in entries):
                return Selected(list(dict.fromkeys(self.only)), [], [])
        files = archive.listed_names
        if not self.only:
            return Selected(files, [], [])
        folders = [folder.path for folder in archive.folders]
        known = set(with_parents([*folders, *(name or own_name for name in files)]))
        tops: set[str] = set()
        unmatched = []
        for pattern in self.only:
            # A name that exists is never taken for a pattern.
            matched = {"" if pattern == "." else pattern} & known
            matched = matched or {name for name in known if name and fnmatchcase(name, pattern)}
            tops |= matched
            if not matched:
                unmatched.append(pattern)
        return Selected(
            [name for name in files if not tops.isdisjoint(with_parents([name or own_name]))],
            [name for name in folders if not tops.isdisjoint(with_parents([name]))],
            unmatched,
        )
