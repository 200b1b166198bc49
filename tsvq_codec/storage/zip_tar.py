"""Unpacks a zip or tar file, here called a bundle, into a private temporary folder."""

import os
import re
import shutil
import stat
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from tsvq_codec.errors import InputError, LimitError, TsvqError
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.storage.listing import Listing, Skip, Skipped, is_excluded, walk
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.temporary import temporary

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

BUNDLE_SUFFIX = re.compile(r"(?<=.)\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2|txz)$", re.IGNORECASE)

# A bundle may unpack to this many bytes, and to this many more for each byte of its own.
_FREE_BYTES, _MOST_EXPANSION = 1 << 28, 100
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_TAR_BLOCK_BYTES = 512
_MOST_DEPTH = 256  # of folders within each other

# From PKWARE's APPNOTE.TXT, sections 4.3 to 4.6.
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field
_END_RECORD, _END_SIGNATURE = struct.Struct("<20xH"), b"PK\x05\x06"  # and this with the comment's
_MOST_DESCRIPTOR_BYTES = 24  # of the checksum and sizes that may follow a file's data
_ENCRYPTED, _UTF_8 = 1 << 0, 1 << 11
_READABLE_METHODS = (0, 8, 12, 14)  # stored, Deflate, bzip2 and LZMA
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_NTFS_TIMES, _UNIX_TIMES, _OLD_UNIX_TIMES = 0x000A, 0x5455, 0x5855
_NTFS_TICKS_A_SECOND, _SECONDS_FROM_1601_TO_1970 = 10**7, 11_644_473_600


class _Member(NamedTuple):
    name: str
    mode: int  # with the bits that tell a file from a folder and from anything else
    size: int
    mtime: float
    open: Callable[[], IO[bytes] | None]


def is_bundle(source: Source) -> bool:
    start = source.read(0, _TAR_BLOCK_BYTES)
    if start[128:132] == b"DICM":  # the preamble of a DICOM file may hold anything
        return False
    if start.startswith(_COMPRESSED_STARTS):
        import tarfile

        try:
            return tarfile.is_tarfile(source.path)
        except Exception:  # each decompressor has errors of its own
            return False
    return start.startswith(_ZIP_STARTS) or start[257:262] == b"ustar"


@contextmanager
def unpacked(bundle: Source, exclude: Sequence[str] = ()) -> Iterator[Listing]:
    """Yields what a bundle holds, with the modes and times that it gives.

    Links are skipped. So are excluded files, which would be lost if the bundle were removed.
    """
    members = _zip_members if bundle.read(0, 4) in _ZIP_STARTS else _tar_members
    with temporary(folder=True) as top:
        try:
            found = _unpack(members(bundle.path), top, _FREE_BYTES + _MOST_EXPANSION * bundle.size)
        except (TsvqError, MemoryError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"it cannot be unpacked: {cause}") from None
        listing = walk(top, exclude)

        def described(source: Source) -> Source:
            member = found.get(source.name)
            mode = member.mode if member else stat.S_IFDIR | 0o755
            mtime_ns = _nanoseconds(member.mtime) if member else bundle.mtime_ns
            return replace(source, mode=mode, owner=bundle.owner, mtime_ns=mtime_ns)

        listing.files = list(map(described, listing.files))
        listing.folders = list(map(described, listing.folders))
        for name, member in found.items():
            if stat.S_ISDIR(member.mode):
                continue
            if is_excluded(name, exclude):
                listing.skipped.append(Skipped(name, Skip.SPECIAL, "excluded"))
            elif not stat.S_ISREG(member.mode):
                listing.skipped.append(Skipped(name, Skip.SPECIAL, "a link or a special file"))
        yield listing


def _nanoseconds(seconds: float) -> int:
    """A time from a bundle may be any number, and an archive holds 64 bits."""
    return int(seconds * 10**9) if abs(seconds) < 2**33 else 0


def _unpack(members: Iterator[_Member], top: Path, most_bytes: int) -> dict[str, _Member]:
    found: dict[str, _Member] = {}
    total_bytes = 0
    for count, member in enumerate(members, 1):
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        name = "/".join(parts)
        if ".." in parts or member.name.startswith("/"):
            raise InputError(f"the name {member.name} leads out of its folder")
        if len(parts) > _MOST_DEPTH:
            raise LimitError(f"its folders are nested over {_MOST_DEPTH} deep; unpack it first")
        total_bytes += member.size
        if total_bytes > most_bytes or count > MAX_FILES:
            raise LimitError(
                f"it holds over {most_bytes:,} bytes or {MAX_FILES:,} files; unpack it first"
            )
        if stat.S_ISDIR(member.mode):
            (top / name).mkdir(parents=True, exist_ok=True)
        elif name in found:
            raise InputError(f"it holds two files named {name}")
        elif stat.S_ISREG(member.mode):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            content = member.open()
            assert content
            with content, (top / name).open("xb") as file:
                shutil.copyfileobj(content, file)
        found[name] = member
    return found


def _zip_members(path: Path) -> Iterator[_Member]:
    import zipfile

    with zipfile.ZipFile(path) as bundle:
        _check_covered(bundle, path)
        for entry in bundle.infolist():
            name = _zip_name(entry)
            if entry.flag_bits & _ENCRYPTED:
                raise InputError("it is encrypted; unpack it first")
            if entry.compress_type not in _READABLE_METHODS:
                method = _OTHER_METHODS.get(entry.compress_type, f"method {entry.compress_type}")
                raise InputError(f"it is compressed with {method}; unpack it first")
            is_folder, unix_mode = name.endswith("/"), entry.external_attr >> 16
            kind = stat.S_IFDIR if is_folder else stat.S_IFREG
            if stat.S_ISLNK(unix_mode):
                kind = stat.S_IFLNK
            mode = kind | (unix_mode & 0o777 or (0o755 if is_folder else 0o644))
            yield _Member(
                name, mode, entry.file_size, _zip_time(entry), partial(bundle.open, entry)
            )


def _check_covered(bundle: "ZipFile", path: Path) -> None:
    """`zipfile` trusts the last directory in the file, and ignores all that this does not list."""
    uncovered = InputError(
        "its directory does not list all that it holds: it is damaged, cut short or joined"
    )
    with path.open("rb") as file:
        position = slack = 0
        for entry in sorted(bundle.infolist(), key=lambda entry: entry.header_offset):
            if not 0 <= entry.header_offset - position <= slack:
                raise uncovered
            file.seek(entry.header_offset)
            name_bytes, extra_bytes = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            if file.read(name_bytes) != _name_bytes(entry):
                raise uncovered
            position = file.tell() + extra_bytes + entry.compress_size
            slack = _MOST_DESCRIPTOR_BYTES
        if not 0 <= bundle.start_dir - position <= slack:
            raise uncovered
        file.seek(max(bundle.start_dir, path.stat().st_size - _END_RECORD.size - (1 << 16)))
        tail = file.read()
    end = tail[tail.rindex(_END_SIGNATURE) :]
    [comment_bytes] = _END_RECORD.unpack_from(end)
    if end[_END_RECORD.size + comment_bytes :].strip(b"\0\r\n"):  # tapes and web servers pad
        raise uncovered


def _name_bytes(entry: "ZipInfo") -> bytes:
    return entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF_8 else "cp437")


def _zip_name(entry: "ZipInfo") -> str:
    """The name's own bytes, since a zip file does not say which code page they are in.

    Some Windows programs write a backslash after a folder. In Shift-JIS, GBK and Big5, the same
    byte may be the second half of a character.
    """
    name = _name_bytes(entry)
    is_utf_8 = name.decode(errors="replace").encode() == name
    return os.fsdecode(re.sub(rb"\\" if is_utf_8 else rb"(?<![\x81-\xfe])\\", b"/", name))


def _zip_time(entry: "ZipInfo") -> float:
    """The time in UTC from an extra field, or else the time of day, taken as local."""
    extra = entry.extra
    with suppress(struct.error):
        while extra:
            kind, length = struct.unpack_from("<HH", extra)
            field, extra = extra[4 : 4 + length], extra[4 + length :]
            if kind == _UNIX_TIMES and field and field[0] & 1:
                return int(struct.unpack_from("<xi", field)[0])
            if kind == _OLD_UNIX_TIMES:
                return int(struct.unpack_from("<4xi", field)[0])
            if kind == _NTFS_TIMES and (ticks := struct.unpack_from("<8xQ", field)[0]):
                return float(ticks / _NTFS_TICKS_A_SECOND - _SECONDS_FROM_1601_TO_1970)
    return time.mktime((*entry.date_time, 0, 0, -1))


def _tar_members(path: Path) -> Iterator[_Member]:
    import tarfile

    with tarfile.open(path) as bundle:
        sizes: dict[str, int] = {}
        for entry in bundle:
            kind = stat.S_IFDIR if entry.isdir() else stat.S_IFLNK
            if entry.isfile() or (entry.islnk() and entry.linkname in sizes):
                kind = stat.S_IFREG
                sizes[entry.name] = sizes[entry.linkname] if entry.islnk() else entry.size
            mode, size = kind | (entry.mode & 0o777), sizes.get(entry.name, entry.size)
            yield _Member(entry.name, mode, size, entry.mtime, partial(bundle.extractfile, entry))
        # `tarfile` stops without a word at a damaged or missing header, as if all had been read.
        bundle.fileobj.seek(bundle.offset)
        if bundle.fileobj.read(_TAR_BLOCK_BYTES) != bytes(_TAR_BLOCK_BYTES):
            raise InputError("it is damaged or cut short")
        # Reading to the end also makes the decompressor check its checksum.
        for _ in range(_FREE_BYTES >> 20):
            rest = bundle.fileobj.read(1 << 20)
            if not rest:
                return
            if rest.strip(b"\0"):
                break
        raise InputError("there is more after its end; unpack it first")
