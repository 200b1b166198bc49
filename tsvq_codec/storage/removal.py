"""Removes sources and archives, but only as they were when they were read."""

import errno
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import Location, Url
from tsvq_codec.storage.locking import folder_lock
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.stored_file import Version, is_current
from tsvq_codec.storage.writers import Writers

_CHANGED = "it has changed since it was read"
# The folder holds something else, or is gone already, or is ".", a mount point or a link.
_FOLDER_STAYS = (
    errno.ENOTEMPTY,
    errno.EEXIST,
    errno.ENOENT,
    errno.EINVAL,
    errno.EBUSY,
    errno.ENOTDIR,
)


def remove_sources(sources: Listing, writers: Writers, archive: Location) -> list[Notice]:
    """Remove the files, and then the empty folders. Returns a notice for each file kept.

    Another run may be about to remove `archive` because these files exist. Both runs therefore
    look for what they rely on, and remove, under the lock of the archive's folder.
    """
    notices = []
    with _lock_beside(archive):
        if isinstance(archive, Path) and not archive.exists():
            raise InputError(f"{archive} has just been removed")
        for source in sources.files:
            with suppress(FileNotFoundError):
                reason = _remove_link(source) if source.is_link else _remove_file(source, writers)
                if reason:
                    notices.append(Notice(NoticeKind.NOT_REMOVED, reason, source.name))
    for folder in reversed(sources.folders):
        try:
            folder.path.rmdir()
        except OSError as error:
            if error.errno not in _FOLDER_STAYS:
                raise
    return notices


def _lock_beside(archive: Location) -> AbstractContextManager[None]:
    """Nothing can be removed from a folder that is read-only, so that needs no lock."""
    if isinstance(archive, Url):
        return nullcontext()
    folder = Path(os.path.realpath(archive)).parent
    return folder_lock(folder) if os.access(folder, os.W_OK) else nullcontext()


def _remove_link(link: Source) -> str | None:
    """Its target may be gone already, as a source in its own right."""
    if not link.path.is_symlink() or (link.path.exists() and not link.matches(link.path.stat())):
        return _CHANGED
    link.path.unlink()
    return None


def _remove_file(source: Source, writers: Writers) -> str | None:
    descriptor = os.open(source.path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if writers.is_writing(descriptor):
            return "another process has it open for writing"
        if not source.matches(source.path.lstat()):
            return _CHANGED
        source.path.unlink()
    finally:
        os.close(descriptor)
    return None


def remove_version(version: Version, restored: Sequence[Location] = ()) -> list[Notice]:
    """Remove an archive, unless another run has replaced it or removed a file that it restored.

    Returns a notice if it is kept.
    """
    kept = [Notice(NoticeKind.NOT_REMOVED, _CHANGED)]
    if isinstance(version.location, Url):
        from tsvq_codec.storage.object_store import delete

        try:
            delete(version.location, version.stamp)
        except FileExistsError:
            return kept
        return []
    with _lock_beside(version.location):
        if not is_current(version):
            return kept
        if not all(place.exists() for place in restored if isinstance(place, Path)):
            return [Notice(NoticeKind.NOT_REMOVED, "a restored file has just been removed")]
        version.location.unlink()
    return []
