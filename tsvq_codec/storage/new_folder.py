"""Builds a folder out of sight, and then gives it its name or merges it into one that exists."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.durability import side_by_side, sync, sync_folder
from tsvq_codec.storage.listing import parent_name
from tsvq_codec.storage.listing import with_parents as with_parents
from tsvq_codec.storage.location import Location, Url
from tsvq_codec.storage.new_file import already_exists, check_free, give_name, upload
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.temporary import SUFFIX, temporary


def check_free_folder(location: Location, force: bool) -> None:
    if isinstance(location, Url):
        return  # a prefix is not a thing that exists, and each object is checked
    if os.path.lexists(location) and not location.is_dir():
        raise InputError(f"{location} already exists, and is not a folder")
    entries = location.iterdir() if location.is_dir() and not force else ()
    if any(not entry.name.endswith(SUFFIX) for entry in entries):
        raise already_exists(location)


@contextmanager
def new_folder(
    location: Location,
    attributes: Mapping[str, Attributes],
    force: bool,
    only_own_files: bool = False,
) -> Iterator[Path]:
    """Yields a private folder to fill. Its files get their `attributes`, and move to `location`.

    Nothing in the draft is a link, and none is followed below `location`, so no file lands outside.
    With `only_own_files`, `location` may hold other files even without `force`.
    """
    check_free_folder(location, force or only_own_files)
    if isinstance(location, Url):
        with temporary(folder=True) as draft:
            yield draft
            _upload(draft, location, force)
    elif location.is_dir():
        with _writable([location]), temporary(location, folder=True) as draft:
            yield draft
            with _writable(location / name for name in _contents(draft)[0][1:]):
                _merge(draft, location, attributes, force)
    else:
        with temporary(location.parent, folder=True) as draft:
            yield draft
            _rename(draft, location, attributes)


@contextmanager
def _writable(folders: Iterable[Path]) -> Iterator[None]:
    """Open the user's own read-only folders for a while. A restored CD consists of such folders."""
    with ExitStack() as stack:
        for folder in folders:
            with suppress(OSError):
                status = folder.lstat()
                is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
                if is_own and not status.st_mode & stat.S_IWUSR:
                    folder.chmod(status.st_mode | stat.S_IWUSR)
                    stack.callback(folder.chmod, status.st_mode)
        yield


def _contents(top: Path) -> tuple[list[str], list[str]]:
    """The names of its folders, parents first, and of its files."""
    folders = [""]
    files: list[str] = []
    for folder in folders:
        for entry in os.scandir(top / folder):
            (folders if entry.is_dir() else files).append(f"{folder}/{entry.name}".lstrip("/"))
    return folders, files


def _rename(draft: Path, path: Path, attributes: Mapping[str, Attributes]) -> None:
    folders, files = _contents(draft)
    side_by_side(lambda name: sync(draft / name, attributes.get(name)), files)
    for name in reversed(folders):
        sync_folder(draft / name, attributes.get(name))
    try:
        draft.rename(path)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise InputError(f"another run has just written {path}") from None
        raise
    sync_folder(path.parent)


def _merge(draft: Path, path: Path, attributes: Mapping[str, Attributes], force: bool) -> None:
    folders, files = _contents(draft)
    for place in (path / name for name in folders[1:]):
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            raise InputError(f"{place} is a link or a file, where a folder must go")
    for place in (path / file for file in files):
        if place.is_dir() and not place.is_symlink():
            raise InputError(f"{place} is a folder, where a file must go")
        if os.path.lexists(place) and not force:
            raise already_exists(place)
    present = {name: Source.of(path / name) for name in folders if (path / name).exists()}

    def narrowed(name: str) -> Attributes | None:
        """A folder that exists keeps its mode, which may be more open than the recorded one."""
        result = attributes.get(name)
        for parent in with_parents([parent_name(name)]):
            if result and parent in present and parent in attributes:
                result = result.behind(attributes[parent], present[parent])
        return result

    side_by_side(lambda name: sync(draft / name, narrowed(name)), files)
    for name in folders:
        if name not in present:
            (path / name).mkdir(0o700)
    for file in files:
        give_name(draft / file, path / file, force)
    for name in reversed(folders):
        sync_folder(path / name, None if name in present else narrowed(name))


def _upload(draft: Path, url: Url, force: bool) -> None:
    files = _contents(draft)[1]
    side_by_side(lambda name: check_free(url / name, force), files)
    side_by_side(lambda name: upload(draft / name, url / name, force), files)
