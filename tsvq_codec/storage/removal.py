"""Removes sources and archives, but only as they were when they were read."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import Url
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


def remove_sources(sources: Listing, writers: Writers) -> list[Notice]:
    """Remove the files, and then the empty folders. Returns a notice for each file kept."""
    notices = []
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


def remove_version(version: Version) -> list[Notice]:
    """Remove an archive, unless another run has replaced it. Returns a notice if it is kept."""
    kept = [Notice(NoticeKind.NOT_REMOVED, _CHANGED)]
    if isinstance(version.location, Url):
        from tsvq_codec.storage.object_store import delete

        try:
            delete(version.location, version.stamp)
        except FileExistsError:
            return kept
        return []
    with folder_lock(Path(os.path.realpath(version.location)).parent):
        if not is_current(version):
            return kept
        version.location.unlink()
    return []
