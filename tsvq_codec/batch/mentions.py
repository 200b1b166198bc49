"""Finds the files that still name a patient, although their identifiers did not select them.

Such a file may be a DICOMDIR, a PACS's database, a letter, or an image with no PatientID.
"""

import bz2
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, permutations, product

from tsvq_codec.archive.archive import Archive, archive_in
from tsvq_codec.archive.read.files import completed
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.errors import InputError, TsvqError
from tsvq_codec.formats.gzipped import first_bytes, inflated
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.image import parts_of
from tsvq_codec.selection import Selection
from tsvq_codec.storage.locate import scratch_folder
from tsvq_codec.storage.zip_tar import unpacked
from tsvq_codec.wire import Bytes

_GZIP, _ZIP, _XZ, _BZIP2 = b"\x1f\x8b\x08", b"PK\x03\x04", b"\xfd7zXZ\0", b"BZh"
# Orthanc's StorageCompression writes a size of eight bytes, and then a zlib stream.
_SIZE_AND_ZLIB = re.compile(rb".{5}\0\0\0(?=\x78[\x01\x5e\x9c\xda])", re.DOTALL)
_SIGNATURE_BYTES, _PART_BYTES = 10, 1 << 20
_DEEPEST_NESTING = 4
_SHORTEST_NAME_BYTES = 5  # anything shorter occurs by chance in compressed data
_SEPARATORS = ("^", " ", ", ", ",", "_")


def may_hide_patient(found: Identifiers, selection: Selection) -> bool:
    """Whether files with these identifiers may be of a selected patient without being selected."""
    lacks_issuer = bool(selection.issuer) and not found.issuer
    return not found.patient or (lacks_issuer and found.patient in selection.patient)


class Traces:
    """What must be gone after an erasure: the UIDs of whole studies, and whole patients' names."""

    def __init__(self, erased: Iterable[Identifiers], selection: Selection) -> None:
        takes_parts = (
            selection.by_name or selection.series or selection.instance or selection.modality
        )
        takes_studies = selection.study or selection.accession or selection.date
        erased = [] if takes_parts else list(erased)
        self._selection = selection
        self._studies = {each.study for each in erased} - {""}
        self._names = set() if takes_studies else {each.name for each in erased} - {""}
        self._spellings = {text for name in self._names for text in _spellings(name)}
        self._uids = [uid.encode(each) for uid in self._studies for each in ("utf-8", "utf-16-le")]
        self._longest = max(map(len, [*self._spellings, *self._uids]), default=0)

    def __bool__(self) -> bool:
        return bool(self._studies or self._names)

    def files_in(
        self, archive: Archive, erased: Sequence[str], threads: int = 1, depth: int = 0
    ) -> list[str]:
        """The names of the files that have any of them, apart from those that are `erased`."""
        names = archive.names_in_series(lambda found: may_hide_patient(found, self._selection))
        left = [archive.entries[name] for name in set(names).difference(erased)]
        found, unidentified = [], []
        for entry in completed(archive, left, hashes=False):
            if not may_hide_patient(entry.identifiers, self._selection):
                continue
            if self._is_of(entry.identifiers) or self._is_in_name(entry.name):
                found.append(entry.name)
            elif not entry.identifiers.study:
                unidentified.append(entry.name)
        if unidentified:
            restoration = Restoration(archive, threads, unidentified)
            with closing(restoration.files()) as files:
                for own_names, parts in files:
                    try:
                        is_found = self.is_in_file(parts, depth)
                    except TsvqError as error:
                        raise InputError(f"{own_names[0].path}: not searched: {error}") from None
                    found += [name.path for name in own_names if is_found]
            restoration.raise_if_damaged()
        return sorted(found)

    def is_in_file(self, parts: Iterable[Bytes], depth: int = 0) -> bool:
        """It looks into compressed files, .tsvq files and zips, such as word processors' files."""
        start, rest = first_bytes(parts, _SIGNATURE_BYTES)
        parts = chain([start], rest)
        if depth == _DEEPEST_NESTING:
            return self._is_in(parts)
        if start.startswith(_GZIP):
            return self.is_in_file(inflated(parts), depth + 1)
        if found := _SIZE_AND_ZLIB.match(start):
            stream = chain([start[found.end() :]], rest)
            return self.is_in_file(inflated(stream, zlib.MAX_WBITS), depth + 1)
        if not start.startswith((_ZIP, _XZ, _BZIP2, MAGIC)):
            return self._is_in(parts)
        with scratch_folder() as folder:
            with folder.create("inner") as file:
                file.writelines(parts)
            if start.startswith(_ZIP):
                with unpacked(folder.source("inner")) as listing:
                    return any(
                        self._is_in_name(each.name) or self.is_in_file(parts_of(each), depth + 1)
                        for each in listing.files
                    )
            with (folder.location / "inner").open() as inner:
                if start.startswith(MAGIC):
                    return self._is_in_archive(archive_in(inner), depth + 1)
                opener = lzma.LZMAFile if start.startswith(_XZ) else bz2.BZ2File
                try:
                    with opener(inner) as content:
                        unpacked_parts = iter(lambda: content.read(_PART_BYTES), b"")
                        return self.is_in_file(unpacked_parts, depth + 1)
                except (EOFError, OSError, lzma.LZMAError) as error:
                    raise InputError(f"it is damaged ({error})") from None

    def _is_in_archive(self, archive: Archive, depth: int) -> bool:
        if archive.is_array:
            return False
        is_selected = any(self._selection.admits_series(s.identifiers) for s in archive.series)
        return is_selected or bool(self.files_in(archive, [], depth=depth))

    def _is_of(self, found: Identifiers) -> bool:
        return found.study in self._studies or found.name in self._names

    def _is_in_name(self, name: str) -> bool:
        return self._is_in([os.fsencode(name)])

    def _is_in(self, parts: Iterable[Bytes]) -> bool:
        for text, is_last in _overlapping(parts, self._longest):
            if any(spelling in text for spelling in self._spellings):
                return True
            # With one more digit it would be another UID.
            end = rb"(?!\d)" if is_last else rb"\D"
            if any(uid in text and re.search(re.escape(uid) + end, text) for uid in self._uids):
                return True
        return False


def _overlapping(parts: Iterable[Bytes], count: int) -> Iterator[tuple[bytes, bool]]:
    """Each part in lower case, after the `count` bytes before it; and whether it ends the file."""
    before = b""
    for part in parts:
        text = before + bytes(part).lower()
        yield text, False
        before = text[-count:]
    yield before, True


def _spellings(name: str) -> Iterator[bytes]:
    """A DICOM name as it may stand in a file, with ASCII letters in lower case."""
    for group in name.split("="):
        family_and_given = [part for part in group.split("^") if part][:2]
        for parts, separator in product(permutations(family_and_given), _SEPARATORS):
            text = separator.join(parts)
            for spelled, encoding in product(
                (text, text.upper(), text.title()), ("utf-8", "latin-1", "utf-16-le")
            ):
                data = spelled.encode(encoding, errors="ignore")
                if len(data.replace(b"\0", b"")) >= max(len(spelled), _SHORTEST_NAME_BYTES):
                    yield data.lower()
