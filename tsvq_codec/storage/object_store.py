"""The old interface to URLs."""

from pathlib import Path

from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.remote import Url
from tsvq_codec.storage.store import ConflictError, Entry

Stamp = tuple[int | str, ...]


def stamp_of(url: Url) -> Stamp | None:
    entry = url.stat()
    return (entry.size, entry.version) if entry else None


def check_name(url: Url) -> None:
    url.check_free(True)


def names_below(url: Url) -> list[str] | None:
    names = [each.name for each in url.list() if isinstance(each, Entry)]
    return None if names == [""] else names


class ObjectReader:
    def __init__(self, url: Url) -> None:
        file = url.open()
        self.read_at, self.stamp = file.read_at, (file.size, file.version)


def upload(draft: Path, url: Url, replaces: Stamp | bool) -> None:
    try:
        _upload_to_s3(url._connect()[0], draft, url.address, replaces)
    except ConflictError:
        raise FileExistsError from None


def _upload_to_s3(store: object, draft: Path, address: str, replaces: Stamp | bool) -> None:
    url = locate(address)
    assert isinstance(url, Url)
    url.upload(draft, replaces if isinstance(replaces, bool) else str(replaces[1]))


def delete(url: Url, stamp: Stamp) -> None:
    try:
        url.delete(str(stamp[1]))
    except ConflictError:
        raise FileExistsError from None
