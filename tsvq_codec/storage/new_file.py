"""Writes so that a file under its final name is whole and on the disk, and replaces no other."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from tsvq_codec.errors import InputError
from tsvq_codec.storage.durability import side_by_side, sync, sync_folder
from tsvq_codec.storage.location import (
    STANDARD_OUTPUT_NAMES,
    STANDARD_STREAM,
    Location,
    StrPath,
    Url,
    is_stream,
    locate,
)
from tsvq_codec.storage.locking import folder_lock
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.stored_file import ObjectChangedError, StoredFile, Version, is_current
from tsvq_codec.storage.temporary import create_temporary, discard, forget

Result = TypeVar("Result")
# What a new file may replace: nothing (False), anything (True), or just one version of a file.
Replaces = bool | Version

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)
_MOST_ATTEMPTS = 100  # each failed one means that another run has succeeded


class ConflictError(InputError):
    """Another run has made, replaced or removed the file since it was looked at."""


def already_exists(location: Location) -> InputError:
    """It does not advise overwriting, since what is there may be the only copy."""
    return InputError(f"{location} already exists")


def _conflict(location: Location) -> ConflictError:
    return ConflictError(f"another run has just written {location}")


def check_free(location: Location, force: bool) -> None:
    """Fail before the work is done, where publishing would fail after."""
    if isinstance(location, Url):
        from tsvq_codec.storage.object_store import check_name, stamp_of

        check_name(location)
        if not force and stamp_of(location):
            raise already_exists(location)
    elif str(location) in STANDARD_OUTPUT_NAMES and sys.stdout is None:
        raise InputError("standard output is closed")
    elif os.path.lexists(location) and not is_stream(location):
        if location.is_dir() or location.is_block_device():
            raise InputError(f"{location} already exists, and is not a file")
        if not force:
            raise already_exists(location)


def check_not_input(output: Location, source: Location) -> None:
    same = output == source and output != STANDARD_STREAM
    if isinstance(output, Path) and isinstance(source, Path) and output != STANDARD_STREAM:
        with suppress(OSError):
            same = output.samefile(source)
    if same:
        raise InputError(f"the output {output} is the input itself")


class Draft:
    """A private file that is written once from start to end, and may then get its name.

    Some mounts, such as rclone's, allow no other way of writing. The draft of a stream or of a
    URL lies in the system's temporary folder.

    Attributes
    ----------
    file : binary file
        Open for writing only.
    path : Path
        Where it is until it is published.
    """

    def __init__(self, location: Location, attributes: Attributes, replaces: Replaces) -> None:
        if isinstance(replaces, Version) and isinstance(location, Path) and location.is_symlink():
            location = location.resolve()  # or else the old content would live on
        self.location, self._attributes, self._replaces = location, attributes, replaces
        self._folder: Path | None = None
        if isinstance(location, Path) and not is_stream(location):
            self._folder = location.parent
        self.path, descriptor = create_temporary(self._folder)
        self.file: BinaryIO = os.fdopen(descriptor, "wb")

    def read_back(self) -> StoredFile:
        """End the writing, and open what was written."""
        self.file.close()
        return StoredFile(self.path)

    def publish(self) -> None:
        """Raises ConflictError if what is at the location is not what it may replace."""
        if error := publish_together([self])[0]:
            raise error

    def discard(self) -> None:
        """Remove the draft, unless it has been published."""
        with suppress(OSError):
            self.file.close()
        discard(self.path)

    def _prepare(self) -> None:
        self.file.close()
        if self._folder:
            sync(self.path, self._attributes)
        else:
            self._send()

    def _send(self) -> None:
        if isinstance(self.location, Url):
            upload(self.path, self.location, self._replaces)
            return
        with self.path.open("rb") as file:
            if self.location == STANDARD_STREAM:
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            else:
                with self.location.open("ab") as target:
                    shutil.copyfileobj(file, target)

    def _name(self) -> None:
        if self._folder and isinstance(self.location, Path):
            give_name(self.path, self.location, self._replaces)
            forget(self.path)


def publish_together(drafts: Sequence[Draft]) -> list[Exception | None]:
    """Publish drafts with far fewer waits for the disk than one by one. Returns each one's error.

    As for a single one, its content is on the disk before it has its name, and its name is on the
    disk before this returns.
    """
    try:
        errors = side_by_side(lambda draft: _error_of(draft._prepare), drafts)
        errors = [error or _error_of(d._name) for d, error in zip(drafts, errors, strict=True)]
        folders = list({draft._folder for draft in drafts if draft._folder})
        synced = side_by_side(lambda folder: _error_of(lambda: sync_folder(folder)), folders)
        by_folder: dict[Path | None, Exception | None] = dict(zip(folders, synced, strict=True))
        return [error or by_folder.get(d._folder) for d, error in zip(drafts, errors, strict=True)]
    finally:
        for draft in drafts:
            draft.discard()


def _error_of(step: Callable[[], None]) -> Exception | None:
    try:
        step()
    except Exception as error:
        return error
    return None


def give_name(draft: Path, path: Path, replaces: Replaces) -> None:
    """Rename a finished file. Of two runs that expect the same at `path`, only one succeeds."""
    if replaces is False:
        try:
            os.link(draft, path)
            draft.unlink()
            return
        except FileExistsError:
            raise _conflict(path) from None
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
    if replaces is True:
        draft.replace(path)
        return
    with folder_lock(path.parent):
        as_expected = is_current(replaces) if replaces else not os.path.lexists(path)
        if not as_expected:
            raise _conflict(path)
        draft.replace(path)


def upload(draft: Path, url: Url, replaces: Replaces) -> None:
    from tsvq_codec.storage import object_store

    try:
        object_store.upload(draft, url, replaces if isinstance(replaces, bool) else replaces.stamp)
    except FileExistsError:
        raise _conflict(url) from None


@contextmanager
def new_file(location: Location, attributes: Attributes, replaces: Replaces) -> Iterator[Draft]:
    """Yields a draft to fill, which is published unless an exception is raised."""
    check_free(location, replaces is not False)
    draft = Draft(location, attributes, replaces)
    try:
        yield draft
        draft.publish()
    finally:
        draft.discard()


def write_bytes(
    name: StrPath | Url, data: bytes, *, force: bool = False, mode: int = 0o666
) -> None:
    """Write a whole file safely."""
    with new_file(locate(name), Attributes(mode), force) as draft:
        draft.file.write(data)


def retry_on_conflict(attempt: Callable[[], Result]) -> Result:
    """Run `attempt`, which reads a file and then replaces that version, until no run comes between.

    This is how two changes to one archive at the same time both take effect.
    """
    for _ in range(_MOST_ATTEMPTS - 1):
        # An object store refuses to read on in an object that has been replaced meanwhile.
        with suppress(ConflictError, ObjectChangedError):
            return attempt()
    return attempt()
