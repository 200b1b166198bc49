"""An open .tsvq file, and the list of what it holds. It reads no more than each question needs."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, Generic, NamedTuple, TypeVar

from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.read.frames import identifiers_of, open_record
from tsvq_codec.archive.read.records import (
    MISSING,
    ArchivedFile,
    RecordMap,
    SharedKey,
    SharedRecords,
)
from tsvq_codec.container.entries import FOLDER_MODE, MODES, Entry, SeriesTotal, series_totals
from tsvq_codec.container.framing import ARRAY, FOLDER
from tsvq_codec.container.index import Index, SharedPlace
from tsvq_codec.container.names import Name
from tsvq_codec.container.pieces import read_envelopes
from tsvq_codec.container.reader import WRONG_INDEX, RecordReader
from tsvq_codec.errors import FormatError, LimitError, NewerFormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.options import ModelLike, as_model
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location, StoredFile, StrPath
from tsvq_codec.wire import Bytes

MOST_BUFFERED_BYTES = 1 << 25  # of records that are fetched at once, since each request is slow

Value = TypeVar("Value")


class _Once(Generic[Value]):
    """A value that is worked out when it is first needed.

    `functools.cached_property` has one lock for all instances in Python 3.11. That would make
    threads wait for each other's reads, and could be held across a fork.
    """

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute = compute
        self._values: list[Value] = []

    @property
    def is_known(self) -> bool:
        return bool(self._values)

    def __call__(self) -> Value:
        if not self._values:
            self._values.append(self._compute())
        return self._values[0]


class _Listing(NamedTuple):
    entries: dict[str, Entry]
    folders: dict[str, Entry]
    names: list[str]
    faults: list[str]
    is_from_index: bool


class Archive:
    """Its listing comes from the index, or where there is no intact one, from the records.

    Parameters
    ----------
    file : binary file or bytes-like
    models : ModelStore, optional
        Where to look for a model that is neither built in nor in the archive.
    """

    def __init__(self, file: BinaryIO | Bytes, models: ModelStore | None = None) -> None:
        self.reader = reader = RecordReader(file)
        self.size = reader.size
        self.is_folder = reader.header.kind == FOLDER
        self.is_array = reader.header.kind >= ARRAY
        read_index = Index.of if self.is_folder else lambda _: None
        self._index = _Once(partial(read_index, reader))
        self._records = _Once(partial(RecordMap if self.is_array else RecordMap.scan, reader))
        self._listed: _Listing | None = None
        places = partial(_shared_places, self._index, self._records)
        self.shared = SharedRecords(reader, places, models or ModelStore(None))
        self.find_model = self.shared.find_model

    @property
    def version(self) -> int:
        return self.reader.header.version

    @property
    def entries(self) -> dict[str, Entry]:
        """The files by name. `read.files.completed` adds what these may lack."""
        return self._listing().entries

    @property
    def names(self) -> list[str]:
        """Those of `entries`, and of the files that damage has left only the names of."""
        with suppress(FormatError):
            index = self._index()
            return index.file_names() if index else self.records().names
        return self._listing().names

    @property
    def folders(self) -> list[Name]:
        """Parents first."""
        if not self.is_folder:
            return []
        return [entry.as_name for entry in self._listing().folders.values()]

    @property
    def series(self) -> list[SeriesTotal]:
        index = self._index()
        return index.series if index else series_totals(self.entries.values())

    @property
    def lists_people(self) -> bool:
        """Whether entries have issuers, birth dates and names, which a version 2 index lacks."""
        return self.version != 2 or not self.is_folder

    @property
    def has_index(self) -> bool:
        """Whether the listing is that of an intact index."""
        return self._listing().is_from_index

    @property
    def faults(self) -> list[str]:
        """Why `entries` may be incomplete; empty if it surely lists every file."""
        return self._listing().faults

    @property
    def known_faults(self) -> list[str]:
        """Like `faults`, but empty if the index has answered every question so far."""
        return self.faults if self._records.is_known else []

    @property
    def hides_files(self) -> bool:
        """Whether damage has left files that no question about headers can find."""
        if not self.faults:
            return False
        has_names = self.records().contents is not None or not self.is_folder
        return not (has_names and self.entries and self.entries.keys() >= set(self.names))

    def find(self, name: str) -> Entry | None:
        """The entry of a file or a folder. It takes one page of the index."""
        with suppress(FormatError):
            if not self._listed and (index := self._index()):
                return index.find(name)
        return self.entries.get(name) or self._listing().folders.get(name)

    def names_in_series(
        self, is_wanted: Callable[[Identifiers], bool], instances: Collection[str] = ()
    ) -> list[str]:
        """The files of some series, and if `instances` are given, only those of them."""
        of_series = [is_wanted(series.identifiers) for series in self.series]
        if not any(of_series):
            return []
        with suppress(FormatError):
            if index := self._index():
                return index.file_names(of_series, instances)
        found = ((name, entry.identifiers) for name, entry in self.entries.items())
        return [
            name
            for name, each in found
            if is_wanted(each) and (not instances or each.instance in instances)
        ]

    def records(
        self, names: Collection[str] | None = None, most_buffered_bytes: int = MOST_BUFFERED_BYTES
    ) -> RecordMap:
        """A map of all records, or of those of these files where the index leads to them."""
        if names is not None and not self._records.is_known and self._index():
            spans = [(entry.start, entry.end) for entry in map(self.find, names) if entry]
            try:
                part = RecordMap.of_spans(self.reader, spans, most_buffered_bytes)
                if all(name in part.files and part.files[name].in_order() for name in names):
                    return part
            except NewerFormatError:
                raise
            except (FormatError, LimitError):
                pass
        return self._records()

    def require_intact(self) -> None:
        """Raise an error unless the records show that the listing has all that the archive holds.

        A record that a reader may skip may still matter to whoever rewrites the archive.
        """
        records = self.records()
        if not all(record.is_known for record in records.others):
            raise NewerFormatError("changing this archive needs a newer tsvq")
        if faults := records.damage.faults or self.faults:
            raise FormatError(faults[0])
        if self.entries.keys() != set(records.names) or len(self.entries) != len(records.files):
            raise FormatError(WRONG_INDEX)

    def index_agrees(self) -> bool:
        """Whether there is an intact index, and it says what the records' tables say."""
        index, records = self._index(), self.records()
        if not (index and self.has_index and records.contents):
            return False
        return (
            index.shared == records.shared
            and set(self.folders) == set(records.contents.folders)
            and self.entries.keys() == records.files.keys()
            and all(_agrees(entry, records.files[name]) for name, entry in self.entries.items())
        )

    def _listing(self) -> _Listing:
        self._listed = self._listed or self._list()
        return self._listed

    def _list(self) -> _Listing:
        with suppress(FormatError):
            if index := self._index():
                listed = list(index.entries())
                files = {entry.name: entry for entry in listed if entry.mode != FOLDER_MODE}
                folders = {entry.name: entry for entry in listed if entry.mode == FOLDER_MODE}
                return _Listing(files, folders, list(files), [], is_from_index=True)
        records = self.records()
        files, faults = self._scan_files()
        names = records.contents.folders if records.contents else []
        folders = {name.path: Entry(*name, FOLDER_MODE) for name in names}
        return _Listing(files, folders, records.names, faults, is_from_index=False)

    def _scan_files(self) -> tuple[dict[str, Entry], list[str]]:
        """The entries of the files that seem intact, and the faults. No pixels are decoded."""
        records = self.records()
        faults = list(records.damage.faults)
        identifiers: dict[ArchivedFile, Identifiers] = {}
        modes: dict[ArchivedFile, str] = {}
        sizes: Counter[ArchivedFile] = Counter()
        for data in records.data:
            try:
                opened = open_record(data)
                packed = opened.body.envelopes
                envelopes = read_envelopes(packed, data.pieces, self.shared.find_dictionary)
            except (FormatError, LimitError) as error:
                faults.append(str(error))
                continue
            frame_bytes = opened.size.pixel_bytes // max(opened.size.slices, 1)
            for piece, envelope in zip(data.pieces, envelopes, strict=True):
                file = records.file_of(piece)
                modes[file] = max(modes.get(file, MODES[0]), opened.mode_of(piece), key=MODES.index)
                sizes[file] += len(envelope.head) + piece.slices * frame_bytes + len(envelope.tail)
                if piece.number == 0:
                    identifiers[file] = identifiers_of(self.shared, file, envelope.head)
        entries = {}
        for file, found in identifiers.items():
            first, (start, end) = file.first_piece, file.span
            if self.version == 1 and not first.deflated:  # Its tables have no restored size.
                first = first._replace(restored_bytes=sizes[file])
            for entry in first.entries(modes[file], found):
                entries[entry.name] = entry._replace(start=start, end=end)
        if not faults and set(records.names) - entries.keys():
            faults.append(MISSING)
        return entries, faults


def _shared_places(
    index: Callable[[], Index | None], records: Callable[[], RecordMap], key: SharedKey
) -> Iterator[SharedPlace]:
    """The records are scanned only if the index's places do not do."""
    if found := index():
        yield from found.shared.get(key, ())
    yield from records().shared.get(key, ())


def _agrees(entry: Entry, file: ArchivedFile) -> bool:
    first = file.first_piece
    return (
        entry.as_name in file.names
        and entry.size == first.file_bytes
        and entry.sha256.startswith(first.file_hash or first.hash)
        and (entry.source_hash, entry.target) == (first.source_hash, first.target)
        and (entry.start, entry.end) == file.span
    )


def archive_in(file: StoredFile, model: ModelLike = None) -> Archive:
    """Models are also looked for beside the file."""
    return Archive(file, ModelStore(as_model(model), file.location.folder))


@contextmanager
def open_archive(name: StrPath | Location, model: ModelLike = None) -> Iterator[Archive]:
    """`name` may be a path, a URL, or "-" for standard input."""
    with locate(name).open() as file:
        yield archive_in(file, model)


def own_name(location: Location) -> str:
    """The name of the file in an archive of one file, which the archive itself does not record."""
    return location.own_name.removesuffix(ARCHIVE_SUFFIX)
