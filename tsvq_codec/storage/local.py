"""The store of a file system: a local disk, or a mount such as NFS or rclone."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.durability import make_folders, side_by_side, sync, sync_folder
from tsvq_codec.storage.listing import Skipped, look_at, parent_name, scan, with_parents
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import (
    DiskFile,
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
from tsvq_codec.storage.temporary import LOCK_NAME, SUFFIX, folder_lock, forget, names_in, temporary

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)


@dataclass(frozen=True)
class LocalPath(Location):
    path: Path
    # As for other tools, an input that is a link to a folder is followed only with a slash.
    ends_with_slash: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        text = str(self.path)
        return "./-" if text == "-" else text

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "LocalPath":
        return LocalPath(self.path.parent)

    @property
    def local_path(self) -> Path:
        return self.path

    def beside(self, name_of: Callable[[str], str]) -> Location:
        named = self.resolved() if self.name in ("", "..") else self
        return named.with_name(name_of(named.name))

    def absolute(self) -> "LocalPath":
        return type(self)(self.path.absolute(), self.ends_with_slash)

    def real(self) -> "LocalPath":
        return self.resolved() if self.name in ("", "..") else self.parent.resolved() / self.name

    def resolved(self) -> "LocalPath":
        return LocalPath(Path(os.path.realpath(self.path)))

    def below(self, outer: Location) -> str:
        if isinstance(outer, LocalPath):
            as_named = [Path(os.path.abspath(each.path)) for each in (self, outer)]  # noqa: PTH100
            for inner, top in (as_named, (self.real().path, outer.resolved().path)):
                if inner.is_relative_to(top):
                    return "/".join(inner.relative_to(top).parts)
        raise InputError(f"it is not below {outer}")

    def is_same_file(self, other: Location) -> bool:
        with suppress(OSError):
            if isinstance(other, LocalPath) and other.folder:
                return self.path.samefile(other.path)
        return self == other

    def open(self) -> StoredFile:
        return DiskFile(self, self.path)

    def open_if_present(self) -> StoredFile | None:
        self.check_free(force=True)  # for its error, which names a folder that is in the way
        return super().open_if_present()

    def stat(self) -> FileStatus | None:
        source = self.source()
        return FileStatus("", self, source.size, source.version, self.is_link()) if source else None

    def source(self) -> Source | None:
        return Source.of(self.path) if self.path.is_file() else None

    def as_input(self, follow_link: bool = False) -> Source:
        """The file or folder that is here. Raises InputError for anything else."""
        if (follow_link or self.ends_with_slash) and self.path.is_dir():
            return Source.of(self.path)
        found = look_at(self.path)
        if isinstance(found, Skipped):
            raise InputError(found.reason)
        return found

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def is_link(self) -> bool:
        return self.path.is_symlink()

    def folder_mode(self) -> int:
        return (Source.of(self.path).mode & 0o777) | 0o700

    def list(self, exclude: Sequence[str] = ()) -> Iterator[FileStatus | Skipped]:
        top = self.as_input()
        if not top.is_folder:
            yield FileStatus("", self, top.size, top.version, top.is_link)
            return
        for each in scan(top, exclude):
            if isinstance(each, Skipped):
                yield each
            elif not each.is_folder:
                yield FileStatus(
                    each.name, LocalPath(each.path), each.size, each.version, each.is_link
                )

    def glob(self, pattern: str) -> Sequence[Location]:
        return [LocalPath(path) for path in sorted(self.path.glob(pattern))]

    def file_starts(self, count: int) -> Iterator[tuple[str, bytes]]:
        with suppress(OSError), os.scandir(self.path) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.is_file():
                        descriptor = os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK)
                        try:
                            start = os.read(descriptor, count)
                        finally:
                            os.close(descriptor)
                        yield entry.name, start

    def drafts_beside(self) -> Sequence[Location]:
        found = self.resolved().parent.glob(f".*{SUFFIX}")
        return [draft for draft in found if draft.name != LOCK_NAME]

    def check_free(self, force: bool) -> None:
        if os.path.lexists(self.path):
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self} already exists, and is not a file")
            if not force:
                raise already_exists(self)

    def make_folder(self, mode: int = 0o777) -> None:
        make_folders(self.path, mode)

    def draft(self, attributes: Attributes, replaces: Replaces = False) -> Draft:
        self.check_free(replaces is not False)
        # A version is replaced where a link leads, or else the old content would live on.
        target = self.resolved() if isinstance(replaces, Version) and self.is_link() else self

        def send(draft: Path) -> Version:
            sync(draft, attributes)
            return Source.of(draft).version

        def rename(draft: Path) -> None:
            give_name(draft, target.path, replaces)
            forget(draft)

        return Draft(target, send, rename, target.path.parent)

    @contextmanager
    def draft_folder(
        self, attributes: dict[str, Attributes], force: bool = False, merge: bool = False
    ) -> Iterator[FolderDraft]:
        path = self.path
        if not path.is_dir():
            if os.path.lexists(path):
                raise InputError(f"{self} already exists, and is not a folder")
            with temporary(path.parent, folder=True) as draft:
                yield FolderDraft(LocalPath(draft), attributes)
                _rename_folder(draft, path, attributes)
            return
        if not (force or merge) and any(not each.name.endswith(SUFFIX) for each in path.iterdir()):
            raise already_exists(self)
        with _writable([path]), temporary(path, folder=True) as draft:
            yield FolderDraft(LocalPath(draft), attributes)
            with _writable(path / name for name in names_in(draft)[0][1:]):
                _merge_folder(draft, path, attributes, force)

    def delete(self, version: Version) -> None:
        with self.lock():
            if _present_version(self.path) != version:
                raise conflict(self)
            self.path.unlink()

    def lock(self) -> AbstractContextManager[None]:
        """The lock of its folder. Nothing can change in a read-only one, so that needs none."""
        folder = self.resolved().path.parent
        return folder_lock(folder) if os.access(folder, os.W_OK) else nullcontext()


@contextmanager
def scratch_folder(near: Location | None = None) -> Iterator[FolderDraft]:
    """A folder that is never published. It is on the disk of the file `near`, if that has one."""
    is_on_disk = isinstance(near, LocalPath) and not near.is_stream
    with temporary(near.parent.local_path if near and is_on_disk else None, folder=True) as path:
        yield FolderDraft(LocalPath(path), {})


def _present_version(path: Path) -> Version | None:
    """The file is opened, which makes NFS ask its server."""
    with suppress(FileNotFoundError), LocalPath(path).open() as file:
        return file.version
    return None


def give_name(draft: Path, path: Path, replaces: Replaces) -> None:
    """Rename a finished file. Of two runs that expect the same at `path`, only one succeeds."""
    if replaces is True:
        draft.replace(path)
    elif replaces is False and _link(draft, path):
        draft.unlink()
    else:
        with folder_lock(path.parent):
            is_expected = _present_version(path) == replaces if replaces else _is_free(path)
            if not is_expected:
                raise conflict(path)
            draft.replace(path)


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path)


def _link(draft: Path, path: Path) -> bool:
    """Give the draft a second name, which must be free. False where there are no hard links."""
    try:
        os.link(draft, path)
    except FileExistsError:
        # NFS sends a request again if the reply is lost, and then finds its own link in the way.
        with suppress(OSError):
            if os.path.samestat(draft.stat(), path.lstat()):
                return True
        raise conflict(path) from None
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        return False
    return True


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


def _rename_folder(draft: Path, path: Path, attributes: Mapping[str, Attributes]) -> None:
    folders, files = names_in(draft)
    side_by_side(lambda name: sync(draft / name, attributes.get(name)), files)
    for name in reversed(folders):
        sync_folder(draft / name, attributes.get(name))
    try:
        draft.rename(path)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise conflict(path) from None
        raise
    sync_folder(path.parent)


def _merge_folder(
    draft: Path, path: Path, attributes: Mapping[str, Attributes], force: bool
) -> None:
    """No link is followed below `path`, so no file lands outside it."""
    folders, files = names_in(draft)
    for place in (path / name for name in folders[1:]):
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            raise InputError(f"{place} is a link or a file, where a folder must go")
    for place in (path / file for file in files):
        if place.is_dir() and not place.is_symlink():
            raise InputError(f"{place} is a folder, where a file must go")
        if not (force or _is_free(place)):
            raise already_exists(LocalPath(place))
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
