"""Opens a .tsvq file: finds its records, its files and its model, as far as they are intact."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tsvq_codec.archive.arrays import group_bodies
from tsvq_codec.archive.container import ARRAY, FOLDER, Container, Holds, Record
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.archive.pieces import Contents, Name, Piece, read_body, read_table, unpack
from tsvq_codec.errors import FormatError, InputError, LimitError
from tsvq_codec.limits import MAX_FILES, MAX_MODEL_BYTES
from tsvq_codec.models.model import MAGIC as MODEL_MAGIC
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import Source, StrPath
from tsvq_codec.storage.standard_input import as_source
from tsvq_codec.wire import Bytes


@dataclass(frozen=True)
class Holder:
    """A record of pieces."""

    record: Record
    pieces: list[Piece]
    name_bytes: int


@dataclass
class Entry:
    """One archived file, and the records that were found for it, by piece number."""

    name: Name
    out_of: int
    source_bytes: int
    holders: dict[int, Holder] = field(default_factory=dict)


class Archive:
    """The catalogue of a file or folder archive, from the tables of its records alone."""

    def __init__(self, container: Container, models: ModelStore, source: Source) -> None:
        self.container, self.models, self.source = container, models, source
        self.is_folder, self.is_array = container.kind == FOLDER, container.kind >= ARRAY
        self.entries: dict[str, Entry] = {}
        self.contents: Contents | None = None
        self.faults = container.faults
        self.embedded_model: str | None = None
        self._contents_tables: list[bytes] = []
        self._model_records = 0

    def read_catalogue(self) -> None:
        for record in () if self.is_array else self.container.records():
            try:
                self.add(record)
            except (FormatError, LimitError) as error:
                if not self.is_folder:
                    raise
                self.faults.append(str(error))
        if self.is_folder and not self.faults:
            if len(self._contents_tables) != 2 or len(set(self._contents_tables)) != 1:
                self.faults.append("damaged: the two lists of contents differ")
            elif self.contents and self.entries.keys() - set(self.contents.files):
                self.faults.append("damaged: a file is not in the list of contents")
        elif not (self.is_folder or self.is_array or self.entries):
            raise FormatError("damaged: it holds no file")

    def add(self, record: Record) -> None:
        if record.holds == Holds.DATA:
            self._add_pieces(Holder(record, *read_table(record.table, self.is_folder)))
        elif record.holds == Holds.MODEL:
            self._model_records += 1
            if self._model_records > 2:
                raise FormatError("damaged: more than two copies of a model")
            model = Model(bytes(unpack(self.container.body(record), MAX_MODEL_BYTES).rest()))
            if model.id != record.table.hex() or self.embedded_model not in (None, model.id):
                raise FormatError("damaged: the embedded model is not the one named")
            self.models.add(model)
            self.embedded_model = model.id
        else:
            if not self.is_folder or record.body_bytes or len(self._contents_tables) == 2:
                raise FormatError("damaged: a list of contents is out of place")
            self.contents = self.contents or Contents.read(record.table)
            self.container.body(record)
            self._contents_tables.append(record.table)

    def _add_pieces(self, holder: Holder) -> None:
        for piece in holder.pieces:
            new = Entry(piece.name, piece.out_of, piece.source_bytes)
            entry = self.entries.setdefault(piece.name.path, new)
            if piece.number in entry.holders or entry.out_of != piece.out_of:
                raise FormatError("damaged: the pieces of a file do not fit together")
            entry.holders[piece.number] = holder
        if len(self.entries) > MAX_FILES:
            raise LimitError(f"an archive may hold at most {MAX_FILES} files")

    @property
    def names(self) -> list[str]:
        """Every file that the archive is known to have held, whether or not it is intact."""
        return list(dict.fromkeys([*self.entries, *(self.contents.files if self.contents else ())]))

    def groups(self) -> Iterator[tuple[list[Piece], Bytes]]:
        """Each coded group, with the pieces that take its slices (none in an array)."""
        if self.is_array:
            yield from (([], body) for body in group_bodies(self.container))
        holders = {h.record.number: h for e in self.entries.values() for h in e.holders.values()}
        for _, holder in sorted(holders.items()):
            if group := read_body(self.container.body(holder.record)).group:
                yield holder.pieces, group


@contextmanager
def open_archive(
    path: StrPath, model: ModelLike = None, *, catalogue: bool = True
) -> Iterator[Archive]:
    """`path` may be "-" for standard input. Models are also looked for beside the file."""
    with as_source(path, follow_links=True) as source:
        if source.is_folder:
            raise InputError("a folder, not a .tsvq file")
        with source.path.open("rb", buffering=0) as file:
            if file.read(len(MODEL_MAGIC)) == MODEL_MAGIC:
                raise FormatError("a model, not a .tsvq file")
            beside = None if os.fspath(path) == "-" else Path(path).parent
            models = ModelStore(as_model(model), beside)
            archive = Archive(Container.of_descriptor(file.fileno()), models, source)
            if catalogue:
                archive.read_catalogue()
            yield archive
