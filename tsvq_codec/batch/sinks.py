"""Where restored files go: to one file or to a folder, as they were or as PNG pictures.

A store decides what a folder is. In a stream it is a tar file.
"""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from tsvq_codec.archive.report import Report
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.options import DecodeOptions
from tsvq_codec.storage.locate import scratch_folder
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import Draft, FolderDraft, Location
from tsvq_codec.wire import Bytes

DAMAGED_SUFFIX = ".damaged"


class Sink(ABC):
    """Takes the restored files of one archive. Nothing is published until its block ends."""

    @abstractmethod
    def add(self, names: Sequence[str], parts: Iterable[Bytes]) -> None:
        """One file, which may have several names."""

    @abstractmethod
    def add_damaged(self, name: str, parts: Iterable[Bytes]) -> str | None:
        """What is left of a lost file. Returns the name that it gets, if it can have one."""

    @abstractmethod
    def source(self, name: str) -> Source:
        """A file that was added."""

    def finish(self, report: Report, names: Sequence[str]) -> None:  # noqa: B027
        """Called once these, the intact files, have all been added."""


@contextmanager
def file_sink(output: Location, attributes: Attributes, options: DecodeOptions) -> Iterator[Sink]:
    if not options.pictures:
        with output.draft(attributes, options.force) as draft:
            yield _FileSink(draft, output, attributes, options.force)
        return
    with scratch_folder(output) as scratch:
        draft = (scratch.location / "restored").draft(attributes)
        try:
            yield _PictureSink(draft, output, attributes, options.force)
        finally:
            draft.discard()


@contextmanager
def folder_sink(
    output: Location,
    folders: Sequence[str],
    attributes: dict[str, Attributes],
    options: DecodeOptions,
) -> Iterator[Sink]:
    """`folders` are made below `output`, parents first."""
    merges = bool(options.selection) or (options.skip_existing and not options.pictures)
    with output.draft_folder(attributes, options.force, merges) as folder:
        for name in filter(None, folders):
            folder.make_folder(name)
        yield _PictureFolderSink(folder) if options.pictures else _FolderSink(folder)


def write_damaged(
    output: Location, attributes: Attributes, force: bool, parts: Iterable[Bytes]
) -> str | None:
    """Write NAME.damaged beside `output`, and return that name. A stream has nothing beside it."""
    if output.is_stream:
        return None
    place = output.with_name(output.name + DAMAGED_SUFFIX)
    with place.draft(attributes, force) as draft:
        draft.file.writelines(parts)
    return str(place)


class _FileSink(Sink):
    def __init__(self, draft: Draft, output: Location, attributes: Attributes, force: bool) -> None:
        self._draft, self._output, self._attributes, self._force = draft, output, attributes, force

    def add(self, names: Sequence[str], parts: Iterable[Bytes]) -> None:
        self._draft.file.writelines(parts)

    def add_damaged(self, name: str, parts: Iterable[Bytes]) -> str | None:
        return write_damaged(self._output, self._attributes, self._force, parts)

    def source(self, name: str) -> Source:
        return self._draft.source()


class _PictureSink(_FileSink):
    """Its draft is never published. The picture is made from it."""

    def finish(self, report: Report, names: Sequence[str]) -> None:
        from tsvq_codec.batch.pictures import convert_to_png

        restored = self._draft.source()
        report.bytes_out, notices = convert_to_png(
            restored, self._output, self._attributes, self._force
        )
        report.notices += notices


class _FolderSink(Sink):
    def __init__(self, folder: FolderDraft) -> None:
        self._folder = folder

    def add(self, names: Sequence[str], parts: Iterable[Bytes]) -> None:
        first, *others = names
        with self._folder.create(first) as file:
            file.writelines(parts)
        for other in others:
            self._folder.copy(first, other)

    def add_damaged(self, name: str, parts: Iterable[Bytes]) -> str | None:
        attributes, new_name = self._folder.attributes, name + DAMAGED_SUFFIX
        if new_name in attributes:
            return None
        self.add([new_name], parts)
        attributes[new_name] = attributes[name]
        return new_name

    def source(self, name: str) -> Source:
        return self._folder.source(name)


class _PictureFolderSink(_FolderSink):
    def finish(self, report: Report, names: Sequence[str]) -> None:
        for name in names:
            report.notices += [notice.about(name) for notice in self._replace_with_picture(name)]
        report.bytes_out = sum(file.size for file in self._folder.files())

    def _replace_with_picture(self, name: str) -> list[Notice]:
        from tsvq_codec.batch.pictures import convert_to_png, is_png

        folder, restored = self._folder, self.source(name)
        picture = folder.location / f"{name}.png"
        if is_png(restored):
            return []
        try:
            if picture.exists():
                raise InputError(f"the name {picture.name} is taken")
            _, notices = convert_to_png(restored, picture, folder.attributes[name], force=False)
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            cause = describe_error(error).removeprefix(f"{folder.location}/")
            return [Notice(NoticeKind.REMARK, f"restored as it was: {cause}")]
        folder.remove(name)
        return notices
