"""An open .tsvq file. It reads no more than each question needs."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO, Generic, TypeVar

from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.read.catalogue import Catalogue
from tsvq_codec.container.framing import ARRAY, FOLDER, RecordType
from tsvq_codec.container.index import (
    FOLDER_MODE,
    Entry,
    Index,
    SeriesTotal,
    SharedPlace,
    series_totals,
)
from tsvq_codec.container.names import Name
from tsvq_codec.container.packed import Dictionary, unpack
from tsvq_codec.container.reader import RecordReader
from tsvq_codec.errors import FormatError, LimitError, ModelError, NewerFormatError
from tsvq_codec.limits import MAX_DICTIONARY_BYTES, MAX_MODEL_BYTES
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Bytes

Shared = TypeVar("Shared", Model, Dictionary)
Value = TypeVar("Value")
_MOST_DICTIONARIES_KEPT = 64


class _computed_once(Generic[Value]):
    """Like `functools.cached_property`, whose lock in Python 3.11 is shared by all archives.

    That lock would make threads wait for each other's reads, and could be held across a fork.
    """

    def __init__(self, compute: "Callable[[Archive], Value]") -> None:
        self._compute = compute

    def __get__(self, archive: "Archive", owner: type) -> Value:
        value: Value = vars(archive).setdefault(self._compute.__name__, self._compute(archive))
        return value


class Archive:
    """A folder archive answers from its index. Without an intact index, the records are scanned.

    Parameters
    ----------
    file : binary file or bytes-like
    models : ModelStore, optional
        Where to look for a model that is neither built in nor in the archive.
    """

    def __init__(self, file: BinaryIO | Bytes, models: ModelStore | None = None) -> None:
        self.reader = RecordReader(file)
        self.size = self.reader.size
        self.is_folder = self.reader.header.kind == FOLDER
        self.is_array = self.reader.header.kind >= ARRAY
        self._model_store = models or ModelStore(None)
        self._models: dict[str, Model] = {}
        self._dictionaries: dict[bytes, Dictionary] = {}
        self.has_scanned = False

    @_computed_once
    def index(self) -> Index | None:
        return Index.of(self.reader) if self.is_folder else None

    @_computed_once
    def catalogue(self) -> Catalogue:
        """Of all the records."""
        catalogue = Catalogue(self.reader) if self.is_array else Catalogue.scan(self.reader)
        self.has_scanned = True
        return catalogue

    @_computed_once
    def indexed(self) -> list[Entry] | None:
        """All that the index lists, folders too; None unless it is intact."""
        with suppress(FormatError):
            return list(self.index.entries()) if self.index else None
        return None

    @_computed_once
    def entries(self) -> dict[str, Entry]:
        """The files by name. Those that were found by a scan may lack their `sha256`."""
        if self.indexed is not None:
            return {entry.name: entry for entry in self.indexed if entry.mode != FOLDER_MODE}
        return self._scanned[0]

    @_computed_once
    def _scanned(self) -> tuple[dict[str, Entry], list[str]]:
        from tsvq_codec.archive.read.scanning import scan_entries

        return scan_entries(self)

    @property
    def faults(self) -> list[str]:
        """Why `entries` may be incomplete; empty if it surely lists every file."""
        return [] if self.indexed is not None else self._scanned[1]

    @property
    def hides_files(self) -> bool:
        """Whether damage has left files that no question about headers can find."""
        if not self.faults:
            return False
        has_names = self.catalogue.contents is not None or not self.is_folder
        return not (has_names and self.entries and self.entries.keys() >= set(self.names))

    @property
    def names(self) -> list[str]:
        """Every file that the archive is known to have held, whether or not it is intact."""
        contents = self.catalogue.contents
        names = [*self.catalogue.files, *(contents.files if contents else ())]
        if contents is None and self.indexed:
            names += self.entries
        return list(dict.fromkeys(names))

    @property
    def listed_names(self) -> list[str]:
        """Like `names`, but from the index alone where that is intact."""
        with suppress(FormatError):
            if self.index:
                return self.index.file_names()
        return self.names

    @property
    def folders(self) -> list[Name]:
        """Parents first."""
        if self.indexed is not None:
            return [entry.as_name for entry in self.indexed if entry.mode == FOLDER_MODE]
        return self.catalogue.contents.folders if self.catalogue.contents else []

    @property
    def series(self) -> list[SeriesTotal]:
        return self.index.series if self.index else series_totals(self.entries.values())

    def find(self, name: str) -> Entry | None:
        """The entry of a file or a folder. It takes one page of the index."""
        with suppress(FormatError):
            if self.index:
                return self.index.find(name)
        return self.entries.get(name) or self._scanned_folders.get(name)

    @_computed_once
    def _scanned_folders(self) -> dict[str, Entry]:
        return {folder.path: Entry(*folder, FOLDER_MODE) for folder in self.folders}

    def catalogue_of(self, names: Collection[str]) -> Catalogue:
        """One that has these files. Only their records are read, unless those are damaged."""
        if self.index and not self.has_scanned:
            try:
                entries = [entry for name in names if (entry := self.index.find(name))]
                part = Catalogue.of_spans(self.reader, ((e.start, e.end) for e in entries))
                if all(name in part.files and part.files[name].in_order() for name in names):
                    return part
            except NewerFormatError:
                raise
            except (FormatError, LimitError):
                pass
        return self.catalogue

    def find_model(self, model_id: str) -> Model:
        if model_id not in self._models:
            places = self._places(RecordType.MODEL, bytes.fromhex(model_id))
            try:
                self._models[model_id] = self._first_intact(places, self.read_model)
            except FormatError as damage:
                try:
                    self._models[model_id] = self._model_store(model_id)
                except ModelError:
                    if places:
                        raise damage from None
                    raise
        return self._models[model_id]

    def find_dictionary(self, dictionary_id: bytes) -> Dictionary:
        dictionary = self._dictionaries.get(dictionary_id)
        if dictionary is None:
            places = self._places(RecordType.DICTIONARY, dictionary_id)
            dictionary = self._first_intact(places, self.read_dictionary)
            if len(self._dictionaries) >= _MOST_DICTIONARIES_KEPT:
                self._dictionaries = {}
            self._dictionaries[dictionary_id] = dictionary
        return dictionary

    def read_model(self, place: SharedPlace) -> Model:
        model = Model(bytes(self._shared_content(place, MAX_MODEL_BYTES)))
        if model.id != place.id.hex():
            raise FormatError("damaged: the embedded model is not the one named")
        return model

    def read_dictionary(self, place: SharedPlace) -> Dictionary:
        dictionary = Dictionary(self._shared_content(place, MAX_DICTIONARY_BYTES))
        if dictionary.id != place.id:
            raise FormatError("damaged: a dictionary is not the one named")
        return dictionary

    def _shared_content(self, place: SharedPlace, most_bytes: int) -> Bytes:
        reader = self.reader.buffered(place.start, min(place.end, place.start + most_bytes))
        record = reader.record_at(place.start, place.end - place.start)
        return unpack(reader.body(record), most_bytes).rest()

    def _places(self, record_type: RecordType, shared_id: bytes) -> Sequence[SharedPlace]:
        if self.index and not self.has_scanned:
            return self.index.shared.get((record_type, shared_id), [])
        return self.catalogue.shared.get((record_type, shared_id), [])

    @staticmethod
    def _first_intact(
        places: Iterable[SharedPlace], read: Callable[[SharedPlace], Shared]
    ) -> Shared:
        error = FormatError("damaged: a record is missing")
        for place in places:
            try:
                return read(place)
            except FormatError as damage:
                error = damage
        raise error
