"""Puts the records of a file or folder archive in order, and keeps what its index needs."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from tsvq_codec.container.framing import FOLDER, RecordType
from tsvq_codec.container.index import FOLDER_MODE, Entry, SharedPlace, write_index
from tsvq_codec.container.names import Contents, Name
from tsvq_codec.container.packed import Dictionary, pack
from tsvq_codec.container.pieces import HASH_BYTES, Piece, write_table
from tsvq_codec.container.writer import RecordWriter
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Bytes

# An archive this many times the size of a model holds a second copy of it, against damage.
_SPARE_MODEL = 20


class NewRecord(NamedTuple):
    """A data record that is ready to be written, and what its reader will need besides."""

    pieces: Sequence[Piece]
    body: Bytes
    chunked: bool = False
    dictionary: Dictionary | None = None
    model: Model | None = None  # if it is not built in


def entry_for(piece: Piece, name: Name, mode: str, identifiers: Identifiers) -> Entry:
    """The entry for one name of a file, from the file's piece 0."""
    is_whole_hash = piece.out_of == 1 and not piece.deflated and len(piece.hash) == HASH_BYTES
    return Entry(
        *name,
        mode,
        size=piece.source_bytes if piece.restored_bytes is None else piece.restored_bytes,
        sha256=piece.file_hash or (piece.hash if is_whole_hash else b""),
        source_hash=piece.source_hash,
        identifiers=identifiers,
    )


class ArchiveBuilder:
    """Takes data records and entries. `close` adds the spare copies and the index.

    Attributes
    ----------
    needs_model : bool
        Whether any record needs a model that is not built in.
    """

    def __init__(self, file: BinaryIO, kind: int, contents: Contents, embed_models: bool) -> None:
        self._writer = RecordWriter(file, kind)
        self.header = self._writer.header
        self.needs_model = False
        self._embed_models = embed_models or kind == FOLDER
        self._entries = [Entry(*name, FOLDER_MODE) for name in contents.folders]
        self._spans: dict[str, range] = {}
        self._shared: dict[tuple[RecordType, bytes], bytes] = {}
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
        span = self._writer.write(RecordType.DATA, record.body, table, record.chunked)
        for piece in record.pieces:
            for name in piece.names:
                self._spans[name.path] = range(self._spans.get(name.path, span).start, span.stop)

    def add_entry(self, entry: Entry) -> None:
        """Enter a file in the index, once all its records are written."""
        span = self._spans.pop(entry.name)
        self._entries.append(entry._replace(start=span.start, end=span.stop))

    def close(self) -> None:
        if self.header.kind != FOLDER:
            self._writer.close()
            return
        for (record_type, shared_id), body in self._shared.items():
            is_dear = _SPARE_MODEL * len(body) > self._writer.position
            if record_type == RecordType.DICTIONARY or not is_dear:
                self._write_shared(record_type, shared_id)
        write_index(self._writer, self._entries, self._shared_places)

    def _share(self, record_type: RecordType, shared_id: bytes, content: bytes) -> None:
        if (record_type, shared_id) not in self._shared:
            self._shared[record_type, shared_id] = pack(content)
            self._write_shared(record_type, shared_id)

    def _write_shared(self, record_type: RecordType, shared_id: bytes) -> None:
        span = self._writer.write(record_type, self._shared[record_type, shared_id], shared_id)
        self._shared_places.append(SharedPlace(record_type, shared_id, span.start, span.stop))
