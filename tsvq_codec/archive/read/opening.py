"""Opens the .tsvq file at a location."""

from collections.abc import Iterator
from contextlib import contextmanager

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.model_store import ModelLike, ModelStore, as_model
from tsvq_codec.storage.location import STANDARD_STREAM, Location, StrPath, Url
from tsvq_codec.storage.stored_file import StoredFile

SUFFIX = ".tsvq"


def archive_in(file: StoredFile, model: ModelLike = None) -> Archive:
    """Models are also looked for beside the file."""
    beside = None if file.location == STANDARD_STREAM else file.location.parent
    return Archive(file, ModelStore(as_model(model), beside))


@contextmanager
def open_archive(name: StrPath | Url, model: ModelLike = None) -> Iterator[Archive]:
    """`name` may be a path, a URL, or "-" for standard input."""
    with StoredFile(name) as file:
        yield archive_in(file, model)


def own_name(location: Location) -> str:
    """The name of the file in an archive of one file, which the archive itself does not record."""
    return "" if location == STANDARD_STREAM else location.name.removesuffix(SUFFIX)
