"""The one writer of records."""

from typing import BinaryIO

from tsvq_codec.container.framing import (
    CHUNKED,
    HEADER_BYTES,
    LAST,
    FileHeader,
    RecordType,
    frame,
    framing_bytes,
)
from tsvq_codec.wire import Bytes

LOCATOR_BYTES = 8


class RecordWriter:
    """Writes a .tsvq file from front to back, so `file` need not be seekable.

    The newest record is held back until the next one comes, because `close` must mark it as the
    last. A file that was never closed is therefore seen to be truncated.
    """

    def __init__(self, file: BinaryIO, kind: int) -> None:
        self.header = FileHeader(kind)
        self.position = HEADER_BYTES  # where the next record will start
        self._file = file
        self._count = 0
        self._held: tuple[RecordType, Bytes, Bytes, int] | None = None
        file.write(self.header.data)

    def write(
        self, record_type: RecordType, body: Bytes, table: Bytes = b"", flags: int = 0
    ) -> range:
        """Add a record, which may be CHUNKED or SKIPPABLE, and return the bytes that it takes."""
        self._flush(0)
        self._held = (record_type, body, table, flags)
        chunked = bool(flags & CHUNKED)
        start = self.position
        self.position += len(table) + len(body)
        self.position += framing_bytes(self.header, self._count, len(table), len(body), chunked)
        return range(start, self.position)

    def close(self, index: Bytes | None = None) -> None:
        """End the file. An index ends with its own position, so that a reader can find it."""
        if index is not None:
            locator = self.position.to_bytes(LOCATOR_BYTES, "little")
            table = b"\0" if self.header.has_markers else b""
            self.write(RecordType.INDEX, b"".join([index, locator]), table)
        self._flush(LAST)

    def _flush(self, last: int) -> None:
        if self._held:
            record_type, body, table, flags = self._held
            for part in frame(self.header, self._count, record_type, body, table, flags | last):
                self._file.write(part)
            self._held = None
            self._count += 1
