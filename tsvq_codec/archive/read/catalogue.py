"""Finds which records hold each file, from the records' tables alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tsvq_codec.container.framing import FOLDER, RecordType
from tsvq_codec.container.index import SharedPlace
from tsvq_codec.container.names import Contents, Name
from tsvq_codec.container.pieces import Piece, read_table
from tsvq_codec.container.reader import Damage, Record, RecordReader
from tsvq_codec.errors import FormatError, LimitError, NewerFormatError
from tsvq_codec.limits import MAX_FILES

_MOST_COPIES = 2  # of a model, a dictionary, or a piece
# Records that lie this close together are fetched in one read, if that is all there is to fetch.
_MOST_BUFFERED_BYTES = 1 << 25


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


@dataclass(eq=False, slots=True)
class ArchivedFile:
    """One content, with the pieces that were found of it."""

    names: tuple[Name, ...]
    out_of: int
    places: dict[int, list[PiecePlace]] = field(default_factory=dict)  # each copy, by number

    def in_order(self) -> list[list[PiecePlace]] | None:
        """The copies of each piece; None if a piece is missing, or two overlap."""
        chain, number = [], 0
        while copies := self.places.get(number):
            chain.append(copies)
            number = copies[0].piece.next_number
        return chain if number == self.out_of and len(chain) == len(self.places) else None

    @property
    def first_piece(self) -> Piece:
        return self.places[min(self.places)][0].piece


class Catalogue:
    """The files of an archive, or of a part of it.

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
        self.shared: dict[tuple[int, bytes], list[SharedPlace]] = {}
        self.contents: Contents | None = None
        self.damage = Damage()
        self._reader = reader
        self._contents_tables: list[bytes] = []

    @classmethod
    def scan(cls, reader: RecordReader) -> "Catalogue":
        """Read every table. Faults are noted in `damage`, and whatever is intact is found."""
        catalogue = cls(reader)
        for record in reader.records(catalogue.damage):
            try:
                catalogue.add(reader, record)
            except (FormatError, LimitError) as error:
                catalogue.damage.faults.append(str(error))
        if not catalogue.damage.faults and (fault := catalogue._inconsistency()):
            catalogue.damage.faults.append(fault)
        return catalogue

    @classmethod
    def of_spans(cls, reader: RecordReader, spans: Iterable[tuple[int, int]]) -> "Catalogue":
        """Read only the tables between these positions, which the index gave. Faults are raised."""
        merged: list[list[int]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        catalogue = cls(reader)
        is_small = sum(end - start for start, end in merged) <= _MOST_BUFFERED_BYTES
        for start, end in merged:
            part = reader.buffered(start, end) if is_small else reader
            for record in part.records_in(start, end):
                catalogue.add(part, record)
        return catalogue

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

    def refuse_unknown_records(self) -> None:
        """A record that may be skipped may still matter to whoever rewrites the archive."""
        if not all(record.is_known for record in self.others):
            raise NewerFormatError("changing this archive needs a newer tsvq")

    def _add_data(self, record: DataRecord) -> None:
        for piece in record.pieces:
            self.files.setdefault(piece.names[0].path, ArchivedFile(piece.names, piece.out_of))
        for index, piece in enumerate(record.pieces):
            file = self.files[piece.names[0].path]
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
