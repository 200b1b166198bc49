"""The names of files and folders within a folder archive, and the record that lists them all."""

import os
from typing import NamedTuple

from tsvq_codec.container.packed import pack, unpack
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_FILES, MAX_NAME_BYTES
from tsvq_codec.wire import Bytes, Reader, Writer

NANOSECONDS = 10**9
MOST_SECONDS = 1 << 40
_LEADS_OUTSIDE = "damaged or hostile: a name leads outside the folder"
_FORBIDDEN_PARTS = frozenset({b"", b".", b".."})


class Name(NamedTuple):
    """A file's or a folder's path within the archive, with what is restored along with it."""

    path: str = ""  # with "/" between its parts; empty for the top folder and for a lone file
    permissions: int = 0
    mtime_ns: int = 0

    def write(self, writer: Writer) -> None:
        writer.counted(encode_path(self.path))
        seconds, nanoseconds = divmod(self.mtime_ns, NANOSECONDS)
        writer.unsigned(self.permissions & 0o777, nanoseconds)
        writer.signed(seconds)

    @classmethod
    def read(cls, reader: Reader, top: bool = False) -> "Name":
        if top:
            reader.unsigned(0)
        path = "" if top else decode_path(reader.counted())
        permissions, nanoseconds = reader.unsigned(0o777), reader.unsigned(NANOSECONDS - 1)
        seconds = reader.signed(-MOST_SECONDS, MOST_SECONDS)
        return cls(path, permissions, seconds * NANOSECONDS + nanoseconds)


def encode_path(path: str) -> bytes:
    encoded = os.fsencode(path)
    if len(encoded) > MAX_NAME_BYTES:
        raise LimitError(f"a name may have at most {MAX_NAME_BYTES} bytes")
    return encoded


def decode_path(encoded: Bytes) -> str:
    path = bytes(encoded)
    if len(path) > MAX_NAME_BYTES:
        raise FormatError("damaged: a number is out of range")
    if b"\0" in path:
        raise FormatError(_LEADS_OUTSIDE)
    _check_parts(path)
    return os.fsdecode(path)


def decode_paths(encoded: Bytes, most: int) -> list[str]:
    """Paths with NUL between them. The first may be that of the top folder."""
    paths = bytes(encoded)
    if paths.count(b"\0") >= most:
        raise FormatError("damaged: a number is out of range")
    if paths:
        _check_parts(paths.removeprefix(b"\0").replace(b"\0", b"/"))
    return os.fsdecode(paths).split("\0")


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _check_parts(path: bytes) -> None:
    if not _FORBIDDEN_PARTS.isdisjoint(path.split(b"/")):
        raise FormatError(_LEADS_OUTSIDE)


class Contents(NamedTuple):
    """A folder archive's first record. It names the files that a truncated archive has lost."""

    folders: list[Name]  # parents first
    files: list[str]

    def write(self) -> bytes:
        if len(self.folders) + len(self.files) > MAX_FILES:
            raise LimitError(f"an archive may hold at most {MAX_FILES} files and folders")
        writer = Writer()
        writer.unsigned(len(self.folders), len(self.files))
        for name in self.folders:
            name.write(writer)
        for path in self.files:
            writer.counted(encode_path(path))
        return pack(writer.data)

    @classmethod
    def read(cls, table: Bytes) -> "Contents":
        reader = unpack(table)
        folder_count = reader.unsigned(MAX_FILES, least=1)
        file_count = reader.unsigned(MAX_FILES - folder_count)
        folders = [Name.read(reader, top=not index) for index in range(folder_count)]
        files = [decode_path(reader.counted()) for _ in range(file_count)]
        reader.end()
        parents: set[str] = set()
        for folder in folders:
            if folder.path in parents or (folder.path and _parent(folder.path) not in parents):
                raise FormatError("damaged: the folders do not form a tree")
            parents.add(folder.path)
        has_orphan = any(_parent(path) not in parents for path in files)
        if has_orphan or len(parents.union(files)) != folder_count + file_count:
            raise FormatError("damaged: the files do not form a tree")
        return cls(folders, files)
