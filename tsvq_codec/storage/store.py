"""What every store offers: a disk, a stream, S3, and whatever else fsspec reaches.

A `Location` is a name in a store, and each store is a subclass of it. Reading gives a `StoredFile`.
Writing goes through a `Draft` or a `FolderDraft`, so that what has its final name is always whole.
"""

import io
import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, TypeVar

from tsvq_codec.errors import InputError
from tsvq_codec.hashing import chunks, hash_of
from tsvq_codec.storage.durability import side_by_side, sync_folder
from tsvq_codec.storage.listing import Skipped
from tsvq_codec.storage.permissions import Attributes, restored_attributes
from tsvq_codec.storage.source import Source, why_not_plain
from tsvq_codec.storage.source import StrPath as StrPath
from tsvq_codec.storage.source import StrPaths as StrPaths
from tsvq_codec.storage.temporary import create_temporary, discard, names_in

if TYPE_CHECKING:

    class _BinaryFile(io.RawIOBase, BinaryIO): ...

else:
    _BinaryFile = io.RawIOBase

Result = TypeVar("Result")
# One state of a file. Listing, opening and writing it all give the same text.
# It must change whenever the file is replaced, or a run could overwrite what another has added.
Version = str
# What a new file may replace: nothing (False), anything (True), or just one version.
Replaces = bool | Version

ARCHIVE_SUFFIX = ".tsvq"
REQUESTS_AT_ONCE = 16  # to an object store, where each takes far longer than its work
_MOST_ATTEMPTS = 100  # each failed one means that another run has succeeded


class ConflictError(InputError):
    """Another run has made, replaced or removed the file since it was looked at."""


class ObjectChangedError(FileExistsError):
    """An object was replaced or removed while it was being read."""


class NeedsRecallError(InputError):
    """An object is in cold storage, such as Glacier, and cannot be read until it is recalled."""


def already_exists(location: "Location") -> InputError:
    """It does not advise overwriting, since what is there may be the only copy."""
    return InputError(f"{location} already exists")


def conflict(location: "Location | Path") -> ConflictError:
    return ConflictError(f"another run has just written {location}")


def retry_on_conflict(attempt: Callable[[], Result]) -> Result:
    """Run `attempt`, which reads a file and then replaces that version, until no run comes between.

    This is how two changes to one archive at the same time both take effect.
    """
    for _ in range(_MOST_ATTEMPTS - 1):
        with suppress(ConflictError, ObjectChangedError):
            return attempt()
    return attempt()


class FileStatus(NamedTuple):
    """A file, as a listing shows it."""

    name: str  # below the location that was listed; empty if that is the file itself
    location: "Location"
    size: int
    version: Version
    is_link: bool = False


class Location(ABC):
    """A name in a store.

    A subclass is a frozen dataclass, so that it can be compared, hashed and pickled. Its `str` is
    printed, and kept in catalogs, so it shows no credentials and `locate` takes it back; with a
    catalog, credentials must come from the environment. Whatever goes wrong in its library is
    raised as an `OSError` of one line.
    """

    is_stream = False  # what is written there cannot be read back, replaced or removed
    is_standard_output = False
    is_remote = False  # each request takes far longer than its work, and folders are only names

    # Names

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @property
    def local_path(self) -> Path | None:
        """For the rules of permissions, which only a file system has."""
        return None

    @property
    def own_name(self) -> str:
        """The name of the file that is read here. Standard input has none."""
        return self.name

    @property
    def folder(self) -> "Location | None":
        """Where the files beside it are. Standard input has none."""
        return self.parent

    def with_name(self, name: str) -> "Location":
        return self.parent / name

    def beside(self, name_of: Callable[[str], str]) -> "Location":
        """Where this input's output goes by default. `name_of` turns one name into the other."""
        return self.with_name(name_of(self.name))

    def absolute(self) -> "Location":
        """The same place, for a process with another working folder."""
        return self

    def real(self) -> "Location":
        """One spelling for all the ways to name it. A link is not taken for its target."""
        return self

    def resolved(self) -> "Location":
        """Like `real`, but for a link it is the target."""
        return self

    def below(self, outer: "Location") -> str:
        """Its name relative to the folder `outer`, which is empty for that folder itself."""
        if not f"{self}/".startswith(f"{outer}/"):
            raise InputError(f"it is not below {outer}")
        return str(self)[len(str(outer)) + 1 :]

    def is_same_file(self, other: "Location") -> bool:
        return self == other

    # Reading

    @abstractmethod
    def open(self) -> "StoredFile":
        """Raises FileNotFoundError if no file is here."""

    @abstractmethod
    def stat(self) -> FileStatus | None:
        """The file that is here, if there is one."""

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def list(self, exclude: Sequence[str] = ()) -> Iterator[FileStatus | Skipped]:
        """The files below a folder, and what was not searched there. A file lists as itself.

        A missing folder raises FileNotFoundError, or lists as empty where folders are only names.
        No name may lead out of the folder, whatever a server says, and drafts count as skipped.
        """

    def exists(self) -> bool:
        return self.stat() is not None or self.is_folder()

    def is_link(self) -> bool:
        return False

    def folder_mode(self) -> int:
        """The mode for a folder that mirrors this one."""
        return 0o777

    def glob(self, pattern: str) -> Sequence["Location"]:
        """What matches directly in a folder on a disk. A prefix may be too large to look into."""
        return []

    def file_starts(self, count: int) -> Iterator[tuple[str, bytes]]:
        """The name and first bytes of each readable file directly in a folder on a disk."""
        return iter(())

    def drafts_beside(self) -> Sequence["Location"]:
        """The drafts of runs that are at work in its folder on a disk, or that were killed."""
        return []

    def open_if_present(self) -> "StoredFile | None":
        try:
            return self.open()
        except FileNotFoundError:
            return None

    def read_bytes(self, most: int) -> bytes:
        with self.open() as file:
            return file.read(most)

    def source(self) -> Source | None:
        """The plain file that is here, if there is one. An object is fetched whole."""
        file = self.open_if_present()
        if file is None:
            return None
        with file:
            return Source.of_bytes(file.read())

    # Writing

    @abstractmethod
    def check_free(self, force: bool) -> None:
        """Fail before the work is done, where publishing a file would fail after."""

    @abstractmethod
    def make_folder(self, mode: int = 0o777) -> None:
        """Make it and its parents, in a store that needs them before a file is written."""

    @abstractmethod
    def draft(self, attributes: Attributes, replaces: Replaces = False) -> "Draft":
        """Publishing it raises ConflictError unless what is here then is what it `replaces`."""

    @abstractmethod
    def draft_folder(
        self, attributes: dict[str, Attributes], force: bool = False, merge: bool = False
    ) -> AbstractContextManager["FolderDraft"]:
        """Yields a private folder to fill, which is published unless an exception is raised.

        `attributes` are by name below the folder. With `merge`, the folder may already hold other
        files. With `force`, files of the same names are replaced as well.
        """

    @abstractmethod
    def delete(self, version: Version) -> None:
        """Raises ConflictError if the file is no longer that version."""

    def lock(self) -> AbstractContextManager[None]:
        """Keeps other runs from replacing or deleting it meanwhile, in a store that can."""
        return nullcontext()

    def check_not_input(self, source: "Location") -> None:
        if self.is_same_file(source):
            raise InputError(f"the output {self} is the input itself")

    def attributes_like(self, source: Source, others: Sequence[Source] = ()) -> Attributes:
        """For a file here that holds `source` and `others`, and admits only their readers."""
        return Attributes.like(source, self.local_path, others)

    def write_bytes(self, data: bytes, *, force: bool = False, mode: int = 0o666) -> None:
        with self.draft(Attributes(mode), force) as draft:
            draft.file.write(data)


class StoredFile(_BinaryFile):
    """One version of a file, open for reading at any offset.

    It may be pickled, and used after a fork. Threads may share `read_at`. A subclass sets `size`
    and `version`, and has `_read`.
    """

    location: Location
    size: int
    version: Version
    source: Source | None = None  # its mode, owner and time, which an object does not have
    mtime_ns = 0  # where the store tells it
    other_copies = ""  # why its bytes would outlast its being replaced or deleted, if they would
    _position = 0

    def __init__(self, location: Location) -> None:
        self.location = location
        self._absolute = location.absolute()  # the working folder may change before it is pickled

    def _read(self, start: int, count: int) -> bytes:
        """Bytes within the file. Raises ObjectChangedError if that version can no longer be had."""
        raise NotImplementedError

    def attributes(self, output: Location) -> Attributes:
        """For a file at `output` that is made from this one."""
        return output.attributes_like(self.source) if self.source else Attributes(0o600)

    def restored_attributes(
        self, output: Location, folders: Mapping[str, Attributes], files: Mapping[str, Attributes]
    ) -> dict[str, Attributes]:
        """For a folder at `output` that is restored from this archive, given what it records."""
        return restored_attributes(self.source, output.local_path, folders, files)

    def read_at(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, fewer only at the end of the file. The position does not move."""
        if self.closed:
            raise ValueError("the file is closed")
        count = min(count, self.size - start)
        return self._read(start, count) if count > 0 else b""

    def sha256(self) -> bytes:
        return hash_of(chunks(self.read_at, self.size))

    def read(self, size: int | None = -1, /) -> bytes:
        data = self.read_at(self._position, self.size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any, /) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise ValueError("a position before the start of the file")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self.location.is_stream:
            raise TypeError("a stream cannot be pickled")
        return _reopen, (self._absolute, self.version)


def _reopen(location: Location, version: Version) -> StoredFile:
    file = location.open()
    if file.version != version:
        file.close()
        raise InputError(f"{location} has changed since it was opened")
    return file


class DiskFile(StoredFile):
    """The file at `path`. That is `location` itself, or its draft, or a copy of a stream."""

    _descriptor: int | None = None

    def __init__(self, location: Location, path: Path) -> None:
        super().__init__(location)
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(why_not_plain(status.st_mode) or "a folder, not a file")
        self.source = Source.of(path, status=status)
        self.size, self.version = self.source.size, self.source.version
        self.mtime_ns = self.source.mtime_ns
        if status.st_nlink > 1:
            self.other_copies = "the archive has other hard links, which stay as they were"

    def _read(self, start: int, count: int) -> bytes:
        assert self._descriptor is not None
        data = os.pread(self._descriptor, count, start)
        while len(data) < count:  # Linux reads at most 2 GiB at a time
            more = os.pread(self._descriptor, count - len(data), start + len(data))
            if not more:
                break
            data += more
        return data

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        super().close()
        if descriptor is not None:
            with suppress(OSError):  # rclone reports an error if the file has been replaced
                os.close(descriptor)


class Draft:
    """A private file that is written once from start to end, and may then be published.

    Some mounts, such as rclone's, allow no other way of writing. In a `with` block, it is published
    at the end unless an exception is raised.

    Attributes
    ----------
    file : binary file
        Open for writing only.
    version : Version
        That of the file, once it is published. A stream has none.
    """

    def __init__(
        self,
        location: Location,
        send: Callable[[Path], Version],
        give_name: Callable[[Path], None] = lambda path: None,
        folder: Path | None = None,
    ) -> None:
        """The store says how its path is published, and in which folder that lies until then.

        `send` has the content reach the disk, the server or the stream, and many run at once.
        `give_name` makes it visible, where sending has not done that.
        """
        self.location, self.version = location, ""
        self._send, self._give_name, self._folder = send, give_name, folder
        self._path, descriptor = create_temporary(folder)
        self.file: BinaryIO = os.fdopen(descriptor, "wb")

    def read_back(self) -> StoredFile:
        """End the writing, and open what was written."""
        self.file.close()
        return DiskFile(self.location, self._path)

    def source(self) -> Source:
        """End the writing, and describe what was written."""
        self.file.close()
        return Source.of(self._path)

    def publish(self) -> None:
        """Raises ConflictError if what is at the location is not what it may replace."""
        if error := publish_together([self])[0]:
            raise error

    def discard(self) -> None:
        """Remove the draft, unless it has been published."""
        with suppress(OSError):
            self.file.close()
        discard(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.discard()
        else:
            self.publish()


def publish_together(drafts: Sequence[Draft]) -> list[Exception | None]:
    """Publish drafts with far fewer waits for the disk than one by one. Returns each one's error.

    As for a single one, its content is on the disk before it has its name, and its name is on the
    disk before this returns.
    """
    errors: dict[Draft, Exception] = {}

    def send(draft: Draft) -> None:
        with _noting(errors, [draft]):
            draft.file.close()
            draft.version = draft._send(draft._path)

    def sync(folder: Path) -> None:
        with _noting(errors, (draft for draft in drafts if draft._folder == folder)):
            sync_folder(folder)

    try:
        side_by_side(send, drafts)
        for draft in [draft for draft in drafts if draft not in errors]:
            with _noting(errors, [draft]):
                draft._give_name(draft._path)
        side_by_side(sync, list({draft._folder for draft in drafts if draft._folder}))
    finally:
        for draft in drafts:
            draft.discard()
    return list(map(errors.get, drafts))


@contextmanager
def _noting(errors: dict[Draft, Exception], drafts: Iterable[Draft]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for draft in drafts:
            errors.setdefault(draft, error)


class FolderDraft:
    """A private folder on a disk. Nothing in it is a link, so no file can land outside it.

    Attributes
    ----------
    location : Location
        Where it is until it is published.
    attributes : dict of Attributes
        What its files and folders get when it is published, by name.
    """

    def __init__(self, location: Location, attributes: dict[str, Attributes]) -> None:
        assert location.local_path
        self.location, self.path, self.attributes = location, location.local_path, attributes

    def make_folder(self, name: str) -> None:
        (self.path / name).mkdir(0o700)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Yields a new file to write, which is removed again if an exception is raised."""
        # Mode "x" catches two names that the file system takes for one.
        with open(f"{self.path}/{name}", "xb") as file:  # noqa: PTH123 (`Path` is slow)
            try:
                yield file
            except Exception:
                self.remove(name)
                raise

    def copy(self, name: str, new_name: str) -> None:
        with (self.path / name).open("rb") as file, self.create(new_name) as copy:
            shutil.copyfileobj(file, copy)

    def remove(self, name: str) -> None:
        (self.path / name).unlink()

    def source(self, name: str) -> Source:
        return Source.of(self.path / name, name)

    def files(self) -> Iterable[Source]:
        return list(map(self.source, sorted(names_in(self.path)[1])))
