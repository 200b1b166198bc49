"""What an archive says of each file that it holds. It is quick to import: it needs no NumPy."""

import math
import struct
from collections.abc import Iterable
from typing import NamedTuple

from tsvq_codec.container.names import Name
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.wire import Bytes, Reader

# From the least changed to the most. A file's mode is the last that any of its pieces has.
MODES = ("stored", "lossless", "bounded", "lossy")
EXACT_MODES = MODES[:2]
FOLDER_MODE = "folder"

# Their order is part of the file format. "model" is a model's own rate, and "unknown" is that of a
# lossy file which was carried over from a version that recorded no target.
TARGET_KINDS = ("unknown", "max_error", "psnr", "ratio", "rate", "model")
_RAW_PATHS = 8
_VALUE = struct.Struct("<d")
_MODEL_HASH_BYTES = 8


class Target(NamedTuple):
    """What the encoder was asked for, where a file has lost something."""

    kind: str
    value: float = 0.0
    model: str = ""  # the hash of the model, if one was given
    raw_paths: bool = False

    @property
    def mode(self) -> str:
        return "bounded" if self.kind == "max_error" else "lossy"

    def write(self) -> bytes:
        kind = TARGET_KINDS.index(self.kind) + _RAW_PATHS * self.raw_paths
        return bytes([kind]) + _VALUE.pack(self.value) + bytes.fromhex(self.model)

    @classmethod
    def read(cls, data: Bytes) -> "Target":
        reader = Reader(data)
        raw_paths, kind = divmod(reader.unsigned(2 * _RAW_PATHS - 1), _RAW_PATHS)
        [value] = _VALUE.unpack(reader.raw(_VALUE.size))
        model = reader.raw(_MODEL_HASH_BYTES).hex() if reader.remaining else ""
        reader.end()
        if kind >= len(TARGET_KINDS) or not 0 <= value < math.inf:
            raise FormatError("damaged: a number is out of range")
        return cls(TARGET_KINDS[kind], value, model, bool(raw_paths))


class Entry(NamedTuple):
    """One archived file, or a folder."""

    name: str
    permissions: int
    mtime_ns: int
    mode: str  # one of MODES, or FOLDER_MODE
    size: int = 0  # as it will be restored
    sha256: bytes = b""  # likewise; empty where only decoding can tell
    source_hash: bytes = b""  # the start of the original's SHA-256, if it does not come back
    identifiers: Identifiers = Identifiers()
    start: int = 0  # its records all lie between these positions
    end: int = 0
    target: Target | None = None  # None for an exact file, and before version 3

    @property
    def as_name(self) -> Name:
        return Name(self.name, self.permissions, self.mtime_ns)


class SeriesTotal(NamedTuple):
    identifiers: Identifiers  # without those of an instance
    files: int
    size: int


def series_of(identifiers: Identifiers) -> Identifiers:
    """The identifiers that all the files of a series have in common."""
    return identifiers._replace(instance="", position_um=0, number=0)


def series_totals(files: Iterable[Entry]) -> list[SeriesTotal]:
    totals: dict[Identifiers, tuple[int, int]] = {}
    for entry in files:
        series = series_of(entry.identifiers)
        count, size = totals.get(series, (0, 0))
        totals[series] = (count + 1, size + entry.size)
    return [SeriesTotal(series, *total) for series, total in totals.items()]
