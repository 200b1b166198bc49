"""Finds what the files of an archive have in common: whole contents, and parts of headers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from tsvq_codec.container.names import Name
from tsvq_codec.container.packed import Dictionary, quick_size
from tsvq_codec.container.pieces import hash_of
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.limits import MAX_GROUP_SLICES, MAX_NAMES
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Bytes

_BLOCK_BYTES = 1 << 22
_MOST_DICTIONARY_BYTES = 1 << 18
# A dictionary is written twice, so that no damage to one record costs more than a group. It pays
# for that once this many records use it.
_LEAST_RECORDS_A_DICTIONARY = 4
# Bytes that do not compress by this much are not text or a header, and other files will differ.
_MOST_PACKED_SHARE = 0.7


@dataclass(eq=False, slots=True)
class InputFile:
    """One content to be archived, and every name that it has."""

    info: FileInfo
    names: tuple[Name, ...]
    dictionary: Dictionary | None = None  # against which its header is compressed

    @property
    def source(self) -> Source:
        return self.info.source


def name_of(source: Source) -> Name:
    return Name(source.name, source.mode & 0o777, source.mtime_ns)


def blocks_of(source: Source, block_bytes: int = _BLOCK_BYTES) -> Iterator[bytes]:
    return (source.read(start, block_bytes) for start in range(0, source.size, block_bytes))


def source_hash(source: Source) -> bytes:
    return hash_of(blocks_of(source))


def distinct_files(files: Sequence[FileInfo]) -> list[InputFile]:
    """Identical files become one. Only files of the same size and instance are read for this."""
    alike: dict[tuple[int, str], list[FileInfo]] = defaultdict(list)
    for file in files:
        alike[file.source.size, file.identifiers.instance].append(file)
    distinct = []
    for candidates in alike.values():
        same: dict[bytes, list[FileInfo]] = defaultdict(list)
        for file in candidates:
            same[source_hash(file.source) if len(candidates) > 1 else b""].append(file)
        for copies in same.values():
            for first in range(0, len(copies), MAX_NAMES):
                names = tuple(name_of(copy.source) for copy in copies[first : first + MAX_NAMES])
                distinct.append(InputFile(copies[first], names))
    return sorted(distinct, key=lambda file: file.source.name)


def kind_of(file: InputFile) -> tuple[str, str]:
    """Files of one kind have similar headers: those of a series, or else those with one suffix."""
    series = file.info.identifiers.series
    return (series, "") if series else ("", PurePosixPath(file.source.name).suffix)


def assign_dictionaries(files: Sequence[InputFile], files_a_record: int | None) -> None:
    """Give each long series a dictionary, and the short series of a study one between them."""
    files_a_record = min(files_a_record or MAX_GROUP_SLICES, MAX_GROUP_SLICES)
    kinds: dict[tuple[str, str], list[InputFile]] = defaultdict(list)
    for file in files:
        kinds[kind_of(file)].append(file)
    short_series: dict[tuple[str, str], list[list[InputFile]]] = defaultdict(list)
    for members in kinds.values():
        identifiers = members[0].info.identifiers
        if len(members) > (_LEAST_RECORDS_A_DICTIONARY - 1) * files_a_record:
            _share(members)
        elif identifiers.study:
            short_series[identifiers.study, identifiers.modality].append(members)
    for study in short_series.values():
        if len(study) >= _LEAST_RECORDS_A_DICTIONARY:
            _share([file for members in study for file in members])


def _share(files: Sequence[InputFile]) -> None:
    head_bytes = min(_head_bytes(files[0].info), _MOST_DICTIONARY_BYTES)
    dictionary = dictionary_from(files[0].source.read(0, head_bytes))
    for file in files:
        file.dictionary = dictionary


def _head_bytes(file: FileInfo) -> int:
    """Where the pixels start, or the size of a file that will be stored whole."""
    if file.image and file.image.rebuildable:
        from tsvq_codec.formats.dicom.rebuilding import frame_bounds

        with suppress(Unmodelled):
            return frame_bounds(file.image)[0]
    return (file.image and file.image.pixel_start) or file.source.size


def dictionary_from(head: Bytes) -> Dictionary | None:
    """A dictionary is always the start of one file, so erasing that file can replace it."""
    content = head[:_MOST_DICTIONARY_BYTES]
    worthwhile = quick_size(content) < _MOST_PACKED_SHARE * len(content)
    return Dictionary(content) if worthwhile else None
