"""The old form of `Restoration`, until its user has moved."""

from collections.abc import Generator

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.restoration import Restoration, RestoredFile
from tsvq_codec.errors import TsvqError


class Unpacker:
    def __init__(self, archive: Archive, names: list[str], threads: int) -> None:
        self._restoration = Restoration(archive, threads, names)

    def files(self, names: list[str]) -> Generator[RestoredFile, None, None]:
        return self._restoration.files()

    @property
    def lost(self) -> dict[str, TsvqError]:
        return self._restoration.lost
