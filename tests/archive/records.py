"""Takes a .tsvq file apart and puts it together with fresh checksums, to get past them."""

from pathlib import Path

from tsvq_codec.container.framing import RecordType, frame
from tsvq_codec.container.reader import RecordReader


def records_of(data):
    return list(RecordReader(data).records())


def data_records(data):
    return [record for record in records_of(data) if record.type == RecordType.DATA]


def take_apart(data):
    """The file's header, and the arguments of `frame` for each record."""
    reader = RecordReader(data)
    return reader.header, [
        {
            "number": record.number,
            "record_type": record.type,
            "body": bytes(reader.body(record)),
            "table": record.table,
            "flags": record.flags,
        }
        for record in reader.records()
    ]


def put_together(header, records):
    """An index is told its new position, though not those of the other records."""
    data = header.data
    for record in records:
        if record["record_type"] == RecordType.INDEX:
            record = {**record, "body": record["body"][:-8] + len(data).to_bytes(8, "little")}
        data += b"".join(frame(header, **record))
    return data


def renumbered(records):
    return [{**record, "number": number} for number, record in enumerate(records)]


def flip(path, position):
    data = bytearray(Path(path).read_bytes())
    data[position] ^= 0x10
    Path(path).write_bytes(data)


class CountingFile:
    """A binary file that notes the size of each read."""

    def __init__(self, path):
        self._data, self._position, self.reads = Path(path).read_bytes(), 0, []

    def tell(self):
        return self._position

    def seek(self, offset, whence=0):
        self._position = offset + (0, self._position, len(self._data))[whence]

    def read(self, count):
        data = self._data[self._position : self._position + count]
        self._position += len(data)
        self.reads.append(len(data))
        return data
