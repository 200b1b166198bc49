"""Puts the records of a file or folder archive in order, and keeps what its index needs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from tsvq_codec.archive.write.plan import InputFile
from tsvq_codec.container.entries import FOLDER_MODE, Entry
from tsvq_codec.container.framing import CHUNKED, FOLDER, RecordType
from tsvq_codec.container.index import SharedPlace, write_index
from tsvq_codec.container.names import Contents
from tsvq_codec.container.packed import Dictionary, dictionary_of, pack
from tsvq_codec.container.pieces import Body, Piece, write_table
from tsvq_codec.container.writer import RecordWriter
from tsvq_codec.messages import Notice
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Bytes


class NewRecord(NamedTuple):
    """A data record that is ready to be written, and what its reader will need besides."""

    pieces: Sequence[Piece]
    body: Bytes
    dictionary: Dictionary | None = None
    model: Model | None = None  # if it is not built in
    chunked: bool = False
    is_copy: bool = False  # whether its group comes from another archive, under a checksum

    @classmethod
    def of(cls, pieces: Sequence[Piece], body: Body, offered: Dictionary | None) -> "NewRecord":
        """The dictionary that was `offered` is needed only if the envelopes came to use it."""
        return cls(pieces, body.write(), offered if dictionary_of(body.envelopes) else None)


@dataclass
class JobResult:
    """What one job of packing comes to."""

    records: Iterable[NewRecord] = ()
    entries: list[Entry] = field(default_factory=list)  # of the files that these records complete
    notices: list[tuple[InputFile, Notice]] = field(default_factory=list)
    turned_down: list[InputFile] = field(default_factory=list)  # for the next coding policy
    proofs: dict[bytes, Callable[[], Bytes]] = field(default_factory=dict)  # see `Proofs`

    def tell(self, file: InputFile, notices: Sequence[Notice]) -> None:
        self.notices += ((file, notice) for notice in notices)

    def turn_down(self, file: InputFile, notices: Sequence[Notice]) -> None:
        self.turned_down.append(file)
        self.tell(file, notices)


class ArchiveBuilder:
    """Takes data records and entries. `close` adds the second copies and the index.

    Attributes
    ----------
    needs_model : bool
        Whether any record needs a model that is not built in.
    coded : set of str
        The files that have a record which is not a copy.
    """

    def __init__(self, file: BinaryIO, kind: int, contents: Contents, embed_models: bool) -> None:
        self._writer = RecordWriter(file, kind)
        self.header = self._writer.header
        self.needs_model = False
        self.coded: set[str] = set()
        self._embed_models = embed_models or kind == FOLDER
        self._entries = [Entry(*name, FOLDER_MODE) for name in contents.folders]
        self._spans: dict[str, range] = {}
        self._shared: dict[tuple[RecordType, bytes], bytes] = {}
        self._users: Counter[tuple[RecordType, bytes]] = Counter()
        self._shared_places: list[SharedPlace] = []
        if kind == FOLDER:
            self._writer.write(RecordType.CONTENTS, b"", contents.write())

    def write(self, record: NewRecord) -> None:
        if record.model:
            self.needs_model = True
            if self._embed_models:
                self._share(RecordType.MODEL, bytes.fromhex(record.model.id), record.model.data)
        if record.dictionary:
            self._share(RecordType.DICTIONARY, record.dictionary.id, record.dictionary.content)
        table = write_table(record.pieces, named=self.header.kind == FOLDER)
        span = self._writer.write(
            RecordType.DATA, record.body, table, CHUNKED if record.chunked else 0
        )
        for piece in record.pieces:
            for name in piece.names:
                self._spans[name.path] = range(self._spans.get(name.path, span).start, span.stop)
                if not record.is_copy:
                    self.coded.add(name.path)

    def add_entry(self, entry: Entry) -> None:
        """Enter a file in the index, once all its records are written."""
        span = self._spans.pop(entry.name)
        self._entries.append(entry._replace(start=span.start, end=span.stop))

    def close(self) -> None:
        # Damage must cost no more than one group, so what several records need is written twice.
        for (record_type, shared_id), users in self._users.items():
            if users > 1:
                self._write_shared(record_type, shared_id)
        if self.header.kind == FOLDER:
            write_index(self._writer, self._entries, self._shared_places)
        else:
            self._writer.close()

    def _share(self, record_type: RecordType, shared_id: bytes, content: bytes) -> None:
        self._users[record_type, shared_id] += 1
        if (record_type, shared_id) not in self._shared:
            self._shared[record_type, shared_id] = pack(content)
            self._write_shared(record_type, shared_id)

    def _write_shared(self, record_type: RecordType, shared_id: bytes) -> None:
        span = self._writer.write(record_type, self._shared[record_type, shared_id], shared_id)
        self._shared_places.append(SharedPlace(record_type, shared_id, span.start, span.stop))
