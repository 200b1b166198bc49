"""The store of any URL that fsspec understands. fsspec is imported only when one is used.

Nothing here tries again after a network error, since fsspec's file systems do that themselves.
"""

import errno
import os
import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from tsvq_codec.errors import InputError, TsvqError, UsageError
from tsvq_codec.storage.durability import side_by_side
from tsvq_codec.storage.listing import Skip, Skipped, is_excluded
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.store import (
    ARCHIVE_SUFFIX,
    Draft,
    FileStatus,
    FolderDraft,
    Location,
    Replaces,
    StoredFile,
    Version,
    already_exists,
    conflict,
)
from tsvq_codec.storage.temporary import SUFFIX, is_temporary, names_in, temporary

READ_AHEAD_BYTES = 4096  # enough that a record's small fields do not take a request each

# A user's name and password, either of which may hold "@", and the password also "/".
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/:]*:(?!\d+/)[^@]*@|[^/@]*@)(?:[^/@]*@)*")
_WEB_QUERY = re.compile(r"(?:\w+::)*https?://.*?(\?[^?/]*=.*)", re.IGNORECASE)  # its signature
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "created")
_LOCK_WAIT_SECONDS = 60


@dataclass(frozen=True, repr=False)
class Url(Location):
    address: str

    is_remote = True

    def __str__(self) -> str:
        text = _CREDENTIALS.sub("", self.address)
        query = _WEB_QUERY.match(text)
        return text[: query.start(1)] if query else text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __truediv__(self, name: str) -> Self:
        return type(self)("/".join([self.address, *PurePosixPath(name).parts]))

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.address.rpartition("/")[0])

    @property
    def secrets(self) -> Sequence[str]:
        query = _WEB_QUERY.match(self.address)
        found = [part.removesuffix("@") for part in _CREDENTIALS.findall(self.address)]
        return [*found, query[1][1:]] if query else found

    @property
    def _names_archive(self) -> bool:
        return self.name.endswith(ARCHIVE_SUFFIX)

    def open(self) -> StoredFile:
        return _RemoteFile(self)

    def stat(self) -> FileStatus | None:
        with suppress(FileNotFoundError), self.connected() as (store, path):
            details = store.info(path)
            if details["type"] != "directory":
                return FileStatus("", self, details["size"], _version(details))
        return None

    def is_folder(self) -> bool:
        with self.connected() as (store, path):
            return bool(store.isdir(path))

    def list(self, exclude: Sequence[str] = ()) -> Iterator[FileStatus | Skipped]:
        """What is most likely is asked first, so that a file or a page takes one request."""
        if self._names_archive and (entry := self.stat()):
            yield entry
            return
        is_empty = True
        for each in self._everything_below():
            is_empty = False
            if not is_excluded(each.name, exclude):
                yield _checked(each)
        if is_empty and not self._names_archive and (entry := self.stat()):
            yield entry

    def _everything_below(self) -> Iterator[FileStatus | Skipped]:
        with self.connected() as (store, path):
            found = store.find(path, detail=True)
        for full_name, details in sorted(found.items()):
            name = full_name.removeprefix(path).lstrip("/")
            if name and details["type"] == "file":
                yield FileStatus(name, self / name, details["size"], _version(details))
            elif name:
                yield Skipped(name, Skip.LINK, "a link or a special file, not followed")

    def check_free(self, force: bool) -> None:
        if self.stat():
            if not force:
                raise already_exists(self)
        elif not self._names_archive and self.is_folder():
            # An object of this name would hide those below it.
            raise InputError(f"{self} already exists, and is not a file")

    def make_folder(self, mode: int = 0o777) -> None:
        """An upload makes the folders that it needs."""

    def draft(self, attributes: Attributes, replaces: Replaces = False) -> Draft:
        if isinstance(replaces, bool):
            self.check_free(replaces)
        return Draft(self, lambda draft: self.upload(draft, replaces))

    @contextmanager
    def draft_folder(
        self, attributes: dict[str, Attributes], force: bool = False, merge: bool = False
    ) -> Iterator[FolderDraft]:
        """A prefix is not a thing that exists, so it is always merged into."""
        with temporary(folder=True) as draft:
            yield FolderDraft(LocalPath(draft), attributes)
            files = names_in(draft)[1]
            side_by_side(lambda name: (self / name).check_free(force), files)
            side_by_side(lambda name: (self / name).upload(draft / name, force), files)

    def upload(self, draft: Path, replaces: Replaces) -> Version:
        """Make the object appear whole or not at all. Raises ConflictError as a draft does."""
        with self.connected() as (store, path):
            folder = path.rpartition("/")[0]
            part = f"{folder}/.{os.urandom(8).hex()}{SUFFIX}"
            try:
                store.makedirs(folder, exist_ok=True)
                store.put_file(str(draft), part)
                with _lock(store, path):
                    self._expect(replaces)
                    store.mv(part, path)
                    return _version(store.info(path))
            except BaseException:
                with suppress(Exception):
                    store.rm_file(part)
                raise

    def delete(self, version: Version) -> None:
        with self.connected() as (store, path), _lock(store, path):
            self._expect(version)
            store.rm_file(path)

    def _expect(self, replaces: Replaces) -> None:
        present = self.stat()
        if replaces is not True and replaces != (present.version if present else False):
            raise conflict(self)

    @contextmanager
    def connected(self) -> Iterator[tuple[Any, str]]:
        """Yields the file system and the path in it. Errors become ours, without credentials."""
        if "::" in self.address.partition("://")[2].replace("[::", ""):
            raise InputError(f"{self} holds '::', by which fsspec joins URLs")
        if self.address.encode(errors="replace").decode() != self.address:
            raise InputError(f"{self} is not valid UTF-8, which an object's name must be")
        try:
            yield self._connect()
        except ImportError as error:
            advice = "a URL needs fsspec; for S3, pip install 'tsvq[s3]'"
            raise UsageError(f"{advice} ({error})") from None
        except TsvqError:
            raise
        except Exception as error:
            raise self.translated(error) from None

    def _connect(self) -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        store, path = url_to_fs(self.address)
        store.invalidate_cache()  # a cached listing would hide what other runs write
        return store, path

    def translated(self, error: Exception) -> Exception:
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "No such object", str(self))
        return OSError(errno.EIO, self._one_safe_line(error), str(self))

    def _one_safe_line(self, error: Exception) -> str:
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        # A library may have quoted the address anew, so its parts are also found by their form.
        text = re.sub(r"\?\S*=\S*", "", _CREDENTIALS.sub("", text))
        secrets = [*self.secrets, *(os.environ.get(name, "") for name in _SECRET_VARIABLES)]
        for secret in filter(None, ":".join(secrets).split(":")):
            text = text.replace(secret, "...")
        return text.partition("\n")[0]


def _version(details: dict[str, Any]) -> Version:
    mark = next((details[name] for name in _VERSION_FIELDS if details.get(name)), "")
    return f"{details['size']}:{mark}"


def _checked(found: FileStatus | Skipped) -> FileStatus | Skipped:
    """An object's name is any text, and these names become paths."""
    parts = found.name.split("/")
    if ".." in parts:
        raise InputError(f"the name {found.name} leads out of its folder")
    if any(map(is_temporary, parts)):
        return Skipped.temporary(found.name)
    return found


class _RemoteFile(StoredFile):
    location: Url

    def __init__(self, location: Url) -> None:
        super().__init__(location)
        self.size, self.version = self._connect()

    def _connect(self) -> tuple[int, Version]:
        with self.location.connected() as (store, path):
            details = store.info(path)
            if details["type"] == "directory":
                raise InputError("a folder, not a file")
            self._file = store.open(path, "rb", block_size=READ_AHEAD_BYTES)
        self._lock, self._process = threading.Lock(), os.getpid()
        return details["size"], _version(details)

    def _read(self, start: int, count: int) -> bytes:
        # A connection cannot be used after a fork.
        if self._process != os.getpid() and self._connect() != (self.size, self.version):
            raise InputError(f"{self.location} has changed since it was opened")
        with self._lock:
            try:
                self._file.seek(start)
                return bytes(self._file.read(count))
            except Exception as error:
                raise self.location.translated(error) from None


@contextmanager
def _lock(store: Any, path: str) -> Iterator[None]:
    """Lets one run at a time change an object, in a store that has no conditional writes.

    Few stores can create a file only if it is missing. So each run writes a ticket of its own, and
    then lists the tickets. Of two runs, the later to list sees both, and withdraws for a moment.
    """
    parent, _, name = path.rpartition("/")
    folder, deadline = f"{parent}/.{name}.lock{SUFFIX}", time.monotonic() + _LOCK_WAIT_SECONDS
    ticket = os.urandom(8).hex()
    while True:
        try:
            if _tickets_after_adding(store, folder, ticket) == [ticket]:
                yield
                return
        finally:
            with suppress(FileNotFoundError):
                store.rm_file(f"{folder}/{ticket}")
            with suppress(Exception):  # it holds another ticket, or the store has no folders
                store.rmdir(folder)
        if time.monotonic() > deadline:
            raise InputError(f"it is locked; if no other run is at work, delete {folder}")
        time.sleep(random.uniform(0.01, 0.2))


def _tickets_after_adding(store: Any, folder: str, ticket: str) -> Sequence[str]:
    try:
        with suppress(OSError):  # another run may be making it too, and any other fault recurs
            store.makedirs(folder, exist_ok=True)
        store.pipe_file(f"{folder}/{ticket}", b"locked")
    except FileNotFoundError:
        return []  # another run has just removed the empty folder
    store.invalidate_cache()
    return [name.rpartition("/")[2] for name in store.ls(folder, detail=False)]
