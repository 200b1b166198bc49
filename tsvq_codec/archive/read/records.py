"""Finds which records hold each file, from their tables alone, and reads what records share."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, TypeVar

from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.container.framing import FOLDER, RecordType
from tsvq_codec.container.index import SharedPlace
from tsvq_codec.container.names import Contents, Name
from tsvq_codec.container.packed import Dictionary, unpack
from tsvq_codec.container.pieces import Piece, read_table
from tsvq_codec.container.reader import Damage, Record, RecordReader
from tsvq_codec.errors import FormatError, LimitError, ModelError
from tsvq_codec.limits import MAX_DICTIONARY_BYTES, MAX_FILES, MAX_MODEL_BYTES
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Bytes

# What is raised for a file that cannot be restored, while the others still can.
LOST = (FormatError, LimitError, ModelError)
MISSING = "damaged: a record is missing"

Place = TypeVar("Place")
Value = TypeVar("Value")
SharedKey = tuple[int, bytes]  # a record's type, and the hash of what it holds

_MOST_DICTIONARIES_KEPT = 64
_MOST_COPIES = 2  # of a model, a dictionary, or a piece


@dataclass(frozen=True, eq=False, slots=True)
class DataRecord:
    reader: RecordReader
    record: Record
    pieces: list[Piece]
    name_bytes: int  # the part of its table that holds names


class PiecePlace(NamedTuple):
    record: DataRecord
    index_in_record: int

    @property
    def piece(self) -> Piece:
        return self.record.pieces[self.index_in_record]


Copies = list[PiecePlace]  # of one piece; any of them serves


@dataclass(eq=False, slots=True)
class ArchivedFile:
    """One content, with the pieces that were found of it."""

    names: tuple[Name, ...]
    out_of: int
    places: dict[int, Copies] = field(default_factory=dict)  # by number
    _frames: tuple[list[Copies], list[int]] | None = None

    def in_order(self) -> list[Copies] | None:
        """None if a piece is missing, or two overlap."""
        chain, number = [], 0
        while copies := self.places.get(number):
            chain.append(copies)
            number = copies[0].piece.next_number
        return chain if number == self.out_of and len(chain) == len(self.places) else None

    def pieces(self) -> list[Copies]:
        """Like `in_order`, for a file that must be whole."""
        if chain := self.in_order():
            return chain
        raise FormatError(MISSING)

    @property
    def first_piece(self) -> Piece:
        return self.places[min(self.places)][0].piece

    @property
    def span(self) -> tuple[int, int]:
        """Where its first record starts, and where its last one ends."""
        records = [place.record.record for copies in self.places.values() for place in copies]
        return min(record.start for record in records), max(record.end for record in records)

    @property
    def frame_count(self) -> int:
        """0 for a file that is stored."""
        return self._frame_starts()[1][-1]

    def find_frame(self, frame: int) -> tuple[Copies, int]:
        """The piece that holds one of `frame_count` frames, and the frame's place in the piece."""
        chain, starts = self._frame_starts()
        number = bisect_right(starts, frame) - 1
        return chain[number], frame - starts[number]

    def _frame_starts(self) -> tuple[list[Copies], list[int]]:
        if self._frames is None:
            chain = self.pieces()
            self._frames = chain, [0, *accumulate(copies[0].piece.frames for copies in chain)]
        return self._frames


class RecordMap:
    """What the tables of an archive's records, or of some of them, say.

    Attributes
    ----------
    files : dict
        By name. Identical files share their `ArchivedFile`.
    data, others : list
        The data records in order, and all the other records.
    damage : Damage
    """

    def __init__(self, reader: RecordReader) -> None:
        self.files: dict[str, ArchivedFile] = {}
        self.data: list[DataRecord] = []
        self.others: list[Record] = []
        self.shared: dict[SharedKey, list[SharedPlace]] = {}
        self.contents: Contents | None = None
        self.damage = Damage()
        self._reader = reader
        self._contents_tables: list[bytes] = []

    @classmethod
    def scan(cls, reader: RecordReader) -> "RecordMap":
        """Read every table. Faults are noted in `damage`, and whatever is intact is found."""
        found = cls(reader)
        for record in reader.records(found.damage):
            try:
                found.add(reader, record)
            except (FormatError, LimitError) as error:
                found.damage.faults.append(str(error))
        if not found.damage.faults and (fault := found._inconsistency()):
            found.damage.faults.append(fault)
        return found

    @classmethod
    def of_spans(
        cls, reader: RecordReader, spans: Iterable[tuple[int, int]], most_buffered_bytes: int
    ) -> "RecordMap":
        """Read only the tables between these positions, which the index gave. Faults are raised.

        If the spans are within `most_buffered_bytes` in all, each is fetched whole, in one read.
        """
        merged: list[list[int]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        found = cls(reader)
        is_small = sum(end - start for start, end in merged) <= most_buffered_bytes
        for start, end in merged:
            part = reader.buffered(start, end) if is_small else reader
            for record in part.records_in(start, end):
                found.add(part, record)
        return found

    @property
    def names(self) -> list[str]:
        """Every file that a table or the list of contents names, whether or not it is intact."""
        return list(dict.fromkeys([*self.files, *(self.contents.files if self.contents else ())]))

    def file_of(self, piece: Piece) -> ArchivedFile:
        return self.files[piece.names[0].path]

    def add(self, reader: RecordReader, record: Record) -> None:
        if record.type == RecordType.DATA:
            self._add_data(
                DataRecord(reader, record, *read_table(record.table, self._reader.header))
            )
            return
        self.others.append(record)
        if record.type in (RecordType.MODEL, RecordType.DICTIONARY):
            copies = self.shared.setdefault((record.type, record.table), [])
            copies.append(SharedPlace(record.type, record.table, record.start, record.end))
            if len(copies) > _MOST_COPIES:
                raise FormatError("damaged: more than two copies of a model or a dictionary")
        elif record.type == RecordType.CONTENTS:
            self._contents_tables.append(record.table)
            if (
                self._reader.header.kind != FOLDER
                or record.body_bytes
                or len(self._contents_tables) > 2
            ):
                raise FormatError("damaged: a list of contents is out of place")
            self.contents = self.contents or Contents.read(record.table)

    def _add_data(self, record: DataRecord) -> None:
        for piece in record.pieces:
            self.files.setdefault(piece.names[0].path, ArchivedFile(piece.names, piece.out_of))
        for index, piece in enumerate(record.pieces):
            file = self.file_of(piece)
            if any(self.files.setdefault(name.path, file) is not file for name in file.names):
                raise FormatError("damaged: two files have one name")
            copies = file.places.get(piece.number, [])
            is_copy = (
                self._reader.header.version > 1 and len(copies) < _MOST_COPIES and piece.out_of > 1
            )
            same_file = file.out_of == piece.out_of and file.names == piece.names
            if not same_file or (copies and not (is_copy and copies[0].piece == piece)):
                raise FormatError("damaged: the pieces of a file do not fit together")
            file.places[piece.number] = [*copies, PiecePlace(record, index)]
        self.data.append(record)
        if len(self.files) > MAX_FILES:
            raise LimitError(f"an archive may hold at most {MAX_FILES} files")

    def _inconsistency(self) -> str | None:
        if self._reader.header.kind != FOLDER:
            return None if self.files else "damaged: it holds no file"
        # Version 1 has no index, and ends with a second copy of its contents.
        copies = 2 if self._reader.header.version == 1 else 1
        if len(self._contents_tables) != copies or len(set(self._contents_tables)) != 1:
            return "damaged: the two lists of contents differ"
        if self.contents and self.files.keys() - set(self.contents.files):
            return "damaged: a file is not in the list of contents"
        return None


class SharedRecords:
    """The models and dictionaries that data records name by their hashes.

    Parameters
    ----------
    places : callable
        Gives the places of a record's copies, the likeliest first.
    store : ModelStore
        Where to look for a model that is not in the archive.
    """

    def __init__(
        self,
        reader: RecordReader,
        places: Callable[[SharedKey], Iterable[SharedPlace]],
        store: ModelStore,
    ) -> None:
        self._reader, self._places, self._store = reader, places, store
        self._models: dict[str, Model] = {}
        self._dictionaries: dict[bytes, Dictionary] = {}

    def find_model(self, model_id: str) -> Model:
        if model_id not in self._models:
            key = RecordType.MODEL, bytes.fromhex(model_id)
            try:
                self._models[model_id] = first_intact(self._places(key), self.read_model)
            except FormatError as damage:
                try:
                    self._models[model_id] = self._store(model_id)
                except ModelError:
                    if any(self._places(key)):
                        raise damage from None
                    raise
        return self._models[model_id]

    def find_dictionary(self, dictionary_id: bytes) -> Dictionary:
        dictionary = self._dictionaries.get(dictionary_id)
        if dictionary is None:
            key = RecordType.DICTIONARY, dictionary_id
            dictionary = first_intact(self._places(key), self.read_dictionary)
            if len(self._dictionaries) >= _MOST_DICTIONARIES_KEPT:
                self._dictionaries = {}
            self._dictionaries[dictionary_id] = dictionary
        return dictionary

    def read_model(self, place: SharedPlace) -> Model:
        model = Model(bytes(self._content(place, MAX_MODEL_BYTES)))
        if model.id != place.id.hex():
            raise FormatError("damaged: the embedded model is not the one named")
        return model

    def read_dictionary(self, place: SharedPlace) -> Dictionary:
        dictionary = Dictionary(self._content(place, MAX_DICTIONARY_BYTES))
        if dictionary.id != place.id:
            raise FormatError("damaged: a dictionary is not the one named")
        return dictionary

    def _content(self, place: SharedPlace, most_bytes: int) -> Bytes:
        reader = self._reader.buffered(place.start, min(place.end, place.start + most_bytes))
        record = reader.record_at(place.start, place.end - place.start)
        return unpack(reader.body(record), most_bytes).rest()


def first_intact(places: Iterable[Place], read: Callable[[Place], Value]) -> Value:
    """What `read` gives for the first copy that is not damaged."""
    error = FormatError(MISSING)
    for place in places:
        try:
            return read(place)
        except FormatError as damage:
            error = damage
    raise error
