"""Unpacks a zip or tar file, here called a bundle, into a private temporary folder."""

import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from tsvq_codec.errors import InputError, LimitError, TsvqError
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.storage.listing import Listing, walk
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.temporary import temporary

BUNDLE_SUFFIX = re.compile(r"(?<=.)\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2|txz)$", re.IGNORECASE)

# A bundle may unpack to this many bytes, and to this many more for each byte of its own.
_FREE_BYTES, _MOST_EXPANSION = 1 << 28, 100
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_TAR_BLOCK_BYTES = 512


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
def unpacked(bundle: Source) -> Iterator[Listing]:
    """Yields what a bundle holds, with the modes and times that it gives. Links are left out."""
    members = _zip_members if bundle.read(0, 4) in _ZIP_STARTS else _tar_members
    with temporary(folder=True) as top:
        try:
            found = _unpack(members(bundle.path), top, _FREE_BYTES + _MOST_EXPANSION * bundle.size)
        except (TsvqError, MemoryError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"it cannot be unpacked: {cause}") from None
        listing = walk(top)

        def described(source: Source) -> Source:
            member = found.get(source.name)
            mode = member.mode if member else stat.S_IFDIR | 0o755
            mtime_ns = _nanoseconds(member.mtime) if member else bundle.mtime_ns
            return replace(source, mode=mode, owner=bundle.owner, mtime_ns=mtime_ns)

        listing.files = list(map(described, listing.files))
        listing.folders = list(map(described, listing.folders))
        listing.left_out += [
            (name, "a link or a special file")
            for name, member in found.items()
            if not (stat.S_ISREG(member.mode) or stat.S_ISDIR(member.mode))
        ]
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
        for entry in bundle.infolist():
            name = entry.filename.replace("\\", "/")  # as some Windows programs write it
            if entry.flag_bits & 1:
                raise InputError("it is encrypted; unpack it first")
            is_folder, unix_mode = name.endswith("/"), entry.external_attr >> 16
            kind = stat.S_IFDIR if is_folder else stat.S_IFREG
            if stat.S_ISLNK(unix_mode):
                kind = stat.S_IFLNK
            mode = kind | (unix_mode & 0o777 or (0o755 if is_folder else 0o644))
            mtime = time.mktime((*entry.date_time, 0, 0, -1))
            yield _Member(name, mode, entry.file_size, mtime, partial(bundle.open, entry))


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
