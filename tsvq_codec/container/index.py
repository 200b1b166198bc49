"""The index at the end of a folder archive: a small root, and pages of entries sorted by name.

The root alone lists the studies. One page more finds a file. Everything here can be worked out
again from the other records, so a damaged index loses nothing.
"""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from tsvq_codec.container.entries import (
    FOLDER_MODE,
    MODES,
    Entry,
    SeriesTotal,
    Target,
    series_of,
    series_totals,
)
from tsvq_codec.container.framing import RecordType
from tsvq_codec.container.names import MOST_SECONDS, NANOSECONDS, decode_paths, encode_path
from tsvq_codec.container.packed import pack, unpack
from tsvq_codec.container.pieces import HASH_BYTES, SHORT_HASH_BYTES
from tsvq_codec.container.reader import Record, RecordReader
from tsvq_codec.container.writer import RecordWriter
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.wire import Bytes, Reader, Writer

PAGE_ENTRIES = 1024
_ENTRY_MODES = (*MODES, FOLDER_MODE)
# By version: how many numbers an entry has, and which fields of Identifiers a series has.
_NUMBERS = {2: 11, 3: 12}
_STUDY_FIELDS = ("patient", "date", "accession", "modality", "study", "series")
_SERIES_FIELDS = {2: _STUDY_FIELDS, 3: (*_STUDY_FIELDS, "issuer", "birth_date", "name")}
_SERIES_COLUMN, _TARGET_COLUMN = 7, 11
_SHARED_ID_BYTES = 8


class SharedPlace(NamedTuple):
    """Where a record lies that data records refer to by its hash: a model or a dictionary."""

    type: int
    id: bytes
    start: int
    end: int


def write_index(
    writer: RecordWriter, entries: Iterable[Entry], shared: Sequence[SharedPlace]
) -> None:
    """Write the pages and the root, and so end the file."""
    ordered = sorted(entries, key=lambda entry: os.fsencode(entry.name))
    series = series_totals(entry for entry in ordered if entry.mode != FOLDER_MODE)
    numbers = {total.identifiers: number for number, total in enumerate(series)}
    targets = list(dict.fromkeys(entry.target for entry in ordered if entry.target))
    root = Writer()
    root.unsigned(-(-len(ordered) // PAGE_ENTRIES))
    for first in range(0, len(ordered), PAGE_ENTRIES):
        page = _write_page(ordered[first : first + PAGE_ENTRIES], numbers, [None, *targets])
        root.counted(encode_path(ordered[first].name))
        root.unsigned(writer.write(RecordType.INDEX_PAGE, page, b"\0").start)
    root.unsigned(len(shared))
    for place in shared:
        root.unsigned(place.type, place.start, place.end - place.start)
        root.raw(place.id)
    root.unsigned(len(series))
    for total in series:
        fields = _SERIES_FIELDS[writer.header.version]
        _write_texts(root, [getattr(total.identifiers, field) for field in fields])
        root.unsigned(total.files, total.size)
    root.unsigned(len(targets))
    for target in targets:
        root.counted(target.write())
    writer.close(pack(root.data))


def _write_page(
    entries: Sequence[Entry], series_numbers: dict[Identifiers, int], targets: list[Target | None]
) -> bytes:
    rows = [
        (
            _ENTRY_MODES.index(entry.mode),
            entry.permissions & 0o777,
            *divmod(entry.mtime_ns, NANOSECONDS),
            entry.size,
            entry.start,
            entry.end - entry.start,
            series_numbers.get(series_of(entry.identifiers), 0),
            entry.identifiers.position_um,
            entry.identifiers.number,
            int.from_bytes(entry.source_hash, "little", signed=True),
            targets.index(entry.target),
        )
        for entry in entries
    ]
    page = Writer()
    page.counted(b"\0".join(encode_path(entry.name) for entry in entries))
    _write_texts(page, [entry.identifiers.instance for entry in entries])
    # Each byte of each number becomes a row, so that the many constant rows compress to nothing.
    page.raw(np.array(rows, "<i8").view(np.uint8).T.tobytes())
    body = Writer()
    body.counted(pack(page.data))
    body.raw(b"".join(entry.sha256 for entry in entries))
    return bytes(body.data)


def _write_texts(writer: Writer, texts: Sequence[str]) -> None:
    writer.counted("\0".join(texts).encode(errors="replace"))


def _read_texts(reader: Reader, count: int) -> list[str]:
    texts = str(reader.counted(), errors="replace").split("\0", count)
    if len(texts) != count:
        raise FormatError("damaged: the index does not add up")
    return texts


class Index:
    """Reads the root at once, and each page when it is first needed. Faults are FormatErrors."""

    def __init__(self, reader: RecordReader, root: Record, content: Bytes) -> None:
        self._reader = reader
        fields = unpack(content)
        self._first_names: list[bytes] = []
        self._page_starts: list[int] = []
        for _ in range(fields.unsigned(MAX_FILES // PAGE_ENTRIES, least=1)):
            self._first_names.append(bytes(fields.counted()))
            least = self._page_starts[-1] + 1 if self._page_starts else 0
            self._page_starts.append(fields.unsigned(root.start, least))
        self._page_starts.append(root.start)
        self.shared: dict[tuple[int, bytes], list[SharedPlace]] = {}
        for _ in range(fields.unsigned(MAX_FILES)):
            record_type, start = fields.unsigned(), fields.unsigned(root.start)
            end = start + fields.unsigned(root.start - start)
            shared_id = bytes(fields.raw(_SHARED_ID_BYTES))
            copies = self.shared.setdefault((record_type, shared_id), [])
            copies.append(SharedPlace(record_type, shared_id, start, end))
        self.version = reader.header.version
        self.series, names = [], _SERIES_FIELDS[self.version]
        for _ in range(fields.unsigned(MAX_FILES)):
            texts: dict[str, Any] = dict(zip(names, _read_texts(fields, len(names)), strict=True))
            totals = fields.unsigned(), fields.unsigned()
            self.series.append(SeriesTotal(Identifiers(**texts), *totals))
        self.targets: list[Target | None] = [None]
        if self.version > 2:
            count = fields.unsigned(MAX_FILES)
            self.targets += (Target.read(fields.counted()) for _ in range(count))
        fields.end()
        self._pages: dict[int, _Page] = {}

    @classmethod
    def of(cls, reader: RecordReader) -> "Index | None":
        """None where the archive has no index, or its root is damaged."""
        found = reader.index()
        try:
            return cls(*found) if found else None
        except FormatError:
            return None

    def find(self, name: str) -> Entry | None:
        number = max(0, bisect_right(self._first_names, os.fsencode(name)) - 1)
        [page] = self._load(range(number, number + 1))
        row = page.rows_by_name.get(name)
        return None if row is None else page.entry(row)

    def entries(self) -> Iterator[Entry]:
        """Those of all files and folders."""
        for page in self._load(range(len(self._first_names))):
            yield from map(page.entry, range(len(page.names)))

    def file_names(
        self, of_series: Sequence[bool] | None = None, instances: Collection[str] = ()
    ) -> list[str]:
        """Those of all files, or of these series and instances. No entry is made for this."""
        pages = self._load(range(len(self._first_names)))
        return [name for page in pages for name in page.file_names(of_series, instances)]

    def _load(self, numbers: range) -> list["_Page"]:
        if not all(number in self._pages for number in numbers):
            self._read_pages(numbers)
        return [self._pages[number] for number in numbers]

    def _read_pages(self, numbers: range) -> None:
        starts = self._page_starts
        reader = self._reader.buffered(starts[numbers.start], starts[numbers.stop])
        for number in numbers:
            record = reader.record_at(starts[number], starts[number + 1] - starts[number])
            if record.type != RecordType.INDEX_PAGE:
                raise FormatError("damaged: the index does not add up")
            self._pages[number] = _Page(Reader(reader.body(record)), self, starts[0])


class _Page:
    """Up to PAGE_ENTRIES entries, as columns. `data_end` is where the data records end."""

    def __init__(self, body: Reader, index: Index, data_end: int) -> None:
        self._series, self._targets = index.series, index.targets
        fields = unpack(body.counted())
        self.names = decode_paths(fields.counted(), PAGE_ENTRIES)
        self.rows_by_name = {name: row for row, name in enumerate(self.names)}
        self._instances = _read_texts(fields, len(self.names))
        planes = np.frombuffer(fields.raw(8 * _NUMBERS[index.version] * len(self.names)), np.uint8)
        self._numbers = planes.reshape(-1, len(self.names)).T.copy().view("<i8")
        fields.end()
        self._is_file = self._numbers[:, 0] != _ENTRY_MODES.index(FOLDER_MODE)
        self._series_numbers = self._numbers[self._is_file, _SERIES_COLUMN]
        self._hash_ends = HASH_BYTES * np.cumsum(self._is_file)
        self._hashes = bytes(body.rest())
        if len(self._hashes) != self._hash_ends[-1] or (self._is_file[0] and not self.names[0]):
            raise FormatError("damaged: the index does not add up")
        self._check_ranges(data_end)

    def _check_ranges(self, data_end: int) -> None:
        least = [0, 0, -MOST_SECONDS, 0, 0, 0, 0]
        most = [len(MODES), 0o777, MOST_SECONDS, NANOSECONDS - 1, 1 << 62, data_end, data_end]
        bounded, series = self._numbers[:, : len(most)], self._series_numbers
        is_outside = ((bounded < least) | (bounded > most)).any()
        targets = self._numbers[:, _TARGET_COLUMN:]
        is_outside |= ((targets < 0) | (targets >= len(self._targets))).any()
        if is_outside or ((series < 0) | (series >= len(self._series))).any():
            raise FormatError("damaged: a number is out of range")

    def file_names(self, of_series: Sequence[bool] | None, instances: Collection[str]) -> list[str]:
        wanted = self._is_file.copy()
        if of_series is not None:
            wanted[self._is_file] = np.array(of_series, bool)[self._series_numbers]
        if instances:
            wanted &= [instance in instances for instance in self._instances]
        return list(compress(self.names, wanted.tolist()))

    def entry(self, row: int) -> Entry:
        mode, permissions, seconds, nanoseconds, *rest = self._numbers[row].tolist()
        name, mtime_ns = self.names[row], seconds * NANOSECONDS + nanoseconds
        if _ENTRY_MODES[mode] == FOLDER_MODE:
            return Entry(name, permissions, mtime_ns, FOLDER_MODE)
        size, start, length, series, position_um, number, source_hash, *target = rest
        shared, hash_end = self._series[series].identifiers, int(self._hash_ends[row])
        return Entry(
            name,
            permissions,
            mtime_ns,
            MODES[mode],
            size,
            self._hashes[hash_end - HASH_BYTES : hash_end],
            source_hash.to_bytes(SHORT_HASH_BYTES, "little", signed=True) if source_hash else b"",
            shared._replace(instance=self._instances[row], position_um=position_um, number=number),
            start,
            start + length,
            self._targets[target[0]] if target else None,
        )
