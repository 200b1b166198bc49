"""Reads, writes and lists objects at URLs, through fsspec. It is imported only for a URL.

Nothing here tries again after a network error, since s3fs and botocore do that themselves.
"""

import errno
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tsvq_codec.errors import InputError, TsvqError, UsageError
from tsvq_codec.storage.location import Url
from tsvq_codec.storage.stored_file import ObjectChangedError
from tsvq_codec.storage.temporary import SUFFIX

Stamp = tuple[int | str, ...]

_READ_AHEAD_BYTES = 4096  # enough that a record's small fields do not take a request each
_PART_BYTES = 1 << 24
_MOST_PARTS = 9000  # S3 allows 10,000 in an upload
_LOCK_WAIT_SECONDS = 60
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")  # S3's codes, 412 and 409
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "created")


@contextmanager
def _store(url: Url) -> Iterator[tuple[Any, str]]:
    """Yields the file system and the path in it. Its errors become ours, without credentials."""
    if "::" in url.address.partition("://")[2].replace("[::", ""):
        raise InputError(f"{url} holds '::', by which fsspec joins URLs")
    if url.address.encode(errors="replace").decode() != url.address:
        raise InputError(f"{url} is not valid UTF-8, which an object's name must be")
    try:
        from fsspec.core import url_to_fs

        store, path = url_to_fs(url.address)
        store.invalidate_cache()  # a cached listing would hide what other runs write
        yield store, path
    except ImportError as error:
        raise UsageError(f"a URL needs fsspec; for S3, pip install 'tsvq[s3]' ({error})") from None
    except TsvqError:
        raise
    except Exception as error:
        raise _translated(error, url) from None


def _translated(error: Exception, url: Url) -> OSError:
    code = _error_code(error)
    if isinstance(error, FileExistsError) or code in _LOST_RACE:
        return ObjectChangedError(errno.EEXIST, "another run has changed it", str(url))
    if isinstance(error, FileNotFoundError):
        missing = "No such bucket" if code == "NoSuchBucket" else "No such object"
        return FileNotFoundError(errno.ENOENT, missing, str(url))
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    secrets = [*url.secrets, *(os.environ.get(name, "") for name in _SECRET_VARIABLES)]
    for secret in filter(None, ":".join(secrets).split(":")):
        text = text.replace(secret, "...")
    return OSError(errno.EIO, text.splitlines()[0], str(url))


def _error_code(error: BaseException) -> str | None:
    """What an S3 server answered, from the botocore error that caused this one."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return str(response.get("Error", {}).get("Code"))
    return _error_code(error.__cause__) if error.__cause__ else None


def _is_s3(store: Any) -> bool:
    return "s3" in store.protocol


def _stamp(details: dict[str, Any]) -> Stamp:
    version = next((details[name] for name in _VERSION_FIELDS if details.get(name)), "")
    return details["size"], str(version)


def stamp_of(url: Url) -> Stamp | None:
    """Changes whenever the object does. It is None if there is no such object."""
    with suppress(FileNotFoundError), _store(url) as (store, path):
        details = store.info(path)
        return _stamp(details) if details["type"] == "file" else None
    return None


def check_name(url: Url) -> None:
    """Refuse a bucket or a prefix as an object's name. The object would hide those below it."""
    with suppress(FileNotFoundError), _store(url) as (store, path):
        if store.info(path)["type"] != "file":
            raise InputError(f"{url} already exists, and is not a file")


def names_below(url: Url) -> list[str] | None:
    """The objects below a prefix, by their names relative to it; None if `url` is an object."""
    if stamp_of(url):
        return None
    with _store(url) as (store, path):
        names = [name.removeprefix(path).lstrip("/") for name in store.find(path)]
    # An object's name is any text, and these names become paths.
    if odd := next((name for name in names if ".." in name.split("/")), None):
        raise InputError(f"the name {odd} leads out of its folder")
    return sorted(name for name in names if name and not name.endswith("/"))


class ObjectReader:
    """Ranged reads of one version of an object. S3 refuses them once it has been replaced."""

    def __init__(self, url: Url) -> None:
        self._url = url
        self.stamp = self._open()

    def _open(self) -> Stamp:
        with _store(self._url) as (store, path):
            self._file = store.open(path, "rb", block_size=_READ_AHEAD_BYTES)
            details = getattr(self._file, "details", None) or store.info(path)
        if details["type"] != "file":
            raise InputError("a folder, not a file")
        self._lock, self._process = threading.Lock(), os.getpid()
        return _stamp(details)

    def read_at(self, start: int, count: int) -> bytes:
        # A connection cannot be used after a fork.
        if self._process != os.getpid() and self._open() != self.stamp:
            raise InputError(f"{self._url} has changed since it was opened")
        with self._lock:
            try:
                self._file.seek(start)
                return bytes(self._file.read(count))
            except Exception as error:
                raise _translated(error, self._url) from None


def upload(draft: Path, url: Url, replaces: Stamp | bool) -> None:
    """Make an object appear whole or not at all.

    `replaces` is False if there must be no object yet, True if there may be any, or else the stamp
    that it must have. Raises FileExistsError if that does not hold.
    """
    with _store(url) as (store, path):
        if _is_s3(store):
            _expect(url, replaces)  # some servers ignore the conditions of a write
            _upload_to_s3(store, draft, path, replaces)
            return
        part = f"{path.rpartition('/')[0]}/.{os.urandom(8).hex()}{SUFFIX}"
        try:
            store.makedirs(path.rpartition("/")[0], exist_ok=True)
            store.put_file(str(draft), part)
            with _lock(store, path):
                _expect(url, replaces)
                store.mv(part, path)
        except BaseException:
            with suppress(Exception):
                store.rm_file(part)
            raise


def _expect(url: Url, replaces: Stamp | bool) -> None:
    if replaces is not True and stamp_of(url) != (replaces or None):
        raise FileExistsError


def _upload_to_s3(store: Any, draft: Path, path: str, replaces: Stamp | bool) -> None:
    condition: dict[str, Any] = {}
    if replaces is False:
        condition = {"IfNoneMatch": "*"}
    elif replaces is not True:
        condition = {"IfMatch": replaces[1]}
    size = draft.stat().st_size
    if size <= _PART_BYTES:
        store.pipe_file(path, draft.read_bytes(), **condition)
        return
    # Without `autocommit=False`, closing the file after an error would publish what it had so far.
    part_bytes = max(_PART_BYTES, size // _MOST_PARTS)
    target = store.open(path, "wb", block_size=part_bytes, autocommit=False, **condition)
    try:
        with draft.open("rb") as file, target:
            shutil.copyfileobj(file, target, part_bytes)
        target.commit()
    except BaseException:
        with suppress(Exception):
            target.discard()
        raise


@contextmanager
def _lock(store: Any, path: str) -> Iterator[None]:
    """For stores without conditional writes: an object that only one run can create."""
    lock, deadline = f"{path}.lock{SUFFIX}", time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            store.pipe_file(lock, b"locked", mode="create")
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise InputError(
                    f"it is locked; if no other run is at work, delete {lock}"
                ) from None
            time.sleep(0.1)
    try:
        yield
    finally:
        store.rm_file(lock)


def delete(url: Url, stamp: Stamp) -> None:
    """Remove an object. Raises FileExistsError if it no longer has this stamp."""
    with _store(url) as (store, path):
        if _is_s3(store):
            _expect(url, stamp)
            bucket, key, _ = store.split_path(path)
            store.call_s3("delete_object", Bucket=bucket, Key=key, IfMatch=stamp[1])
            return
        with _lock(store, path):
            _expect(url, stamp)
            store.rm_file(path)
