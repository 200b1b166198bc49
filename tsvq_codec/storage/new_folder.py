"""Builds a folder out of sight, and then gives it its name or merges it into one that exists."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.safe_write import Attributes, already_exists, publish, sync, sync_folder
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import local_workers

_SYNCS_AT_ONCE = 16  # they only wait, and the file system serves many with one flush


def check_free_folder(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} already exists, and is not a folder")
    if path.is_dir() and not force and any(path.iterdir()):
        raise already_exists(path)


def with_parents(names: Iterable[str]) -> list[str]:
    """These folders and all above them, parents first. The top one's name is empty."""
    found = {""}
    for name in names:
        while name not in found:
            found.add(name)
            name = name.rpartition("/")[0]
    return sorted(found)


@contextmanager
def new_folder(
    path: Path, attributes: Mapping[str, Attributes], force: bool, only_own_files: bool = False
) -> Iterator[Path]:
    """Yields a private folder to fill. Its files get their `attributes`, and move to `path`.

    Nothing in the draft is a link, and none is followed below `path`, so no file lands outside.
    With `only_own_files`, `path` may hold other files even without `force`.
    """
    check_free_folder(path, force or only_own_files)
    merge = path.is_dir()
    with temporary(path if merge else path.parent, folder=True) as draft:
        yield draft
        folders, files = _listing(draft)
        with local_workers(_SYNCS_AT_ONCE, len(files)) as workers:
            workers.all(lambda name: sync(draft / name, attributes.get(name)), files)
        if merge:
            _merge(draft, path, folders, files, attributes, force)
            return
        for name in reversed(folders):
            sync_folder(draft / name, attributes.get(name))
        try:
            draft.rename(path)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise already_exists(path) from None
            raise
        sync_folder(path.parent)


def _listing(top: Path) -> tuple[list[str], list[str]]:
    """The names of its folders, parents first, and of its files."""
    folders = [""]
    files: list[str] = []
    for folder in folders:
        for entry in os.scandir(top / folder):
            (folders if entry.is_dir() else files).append(f"{folder}/{entry.name}".lstrip("/"))
    return folders, files


def _merge(
    draft: Path,
    path: Path,
    folders: list[str],
    files: list[str],
    attributes: Mapping[str, Attributes],
    force: bool,
) -> None:
    for place in (path / name for name in folders[1:]):
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            raise InputError(f"{place} is a link or a file, where a folder must go")
    for place in (path / file for file in files):
        if place.is_dir() and not place.is_symlink():
            raise InputError(f"{place} is a folder, where a file must go")
        if os.path.lexists(place) and not force:
            raise already_exists(place)
    made = {name for name in folders if not (path / name).exists()}
    for name in sorted(made):
        (path / name).mkdir(0o700)
    for file in files:
        publish(draft / file, path / file, force)
    for name in reversed(folders):
        sync_folder(path / name, attributes.get(name) if name in made else None)
