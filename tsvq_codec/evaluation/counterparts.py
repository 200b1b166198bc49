"""Finds, for each original file, the file to compare it with. Archives are restored in memory."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.model_store import ModelLike
from tsvq_codec.archive.read.opening import SUFFIX, open_archive
from tsvq_codec.archive.read.records import group_of_frame
from tsvq_codec.archive.read.unpacker import Unpacker
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.errors import InputError, TsvqError, describe_error
from tsvq_codec.formats.identify import identify
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.reading import open_image
from tsvq_codec.messages import Message
from tsvq_codec.storage.source import Source
from tsvq_codec.trees.tree import Reals

Opener = Callable[[], Image]


@dataclass(frozen=True)
class Counterpart:
    path: Path
    entry: str | None = None  # its name, if `path` is a .tsvq file; empty if that holds one file


class Counterparts:
    """What stands in `other` for each name below the `original` folder, or for that one file."""

    def __init__(self, original: Path, names: Sequence[str], other: Path, model: ModelLike) -> None:
        self._model = model
        if other.is_dir():
            self.found = self._in_folder(names, other)
        else:
            self.found = self._in_file(original, names, other)

    def openers(
        self, names: Collection[str], threads: int
    ) -> Generator[tuple[str, Opener], None, None]:
        """Each name with a function that gives its counterpart, in the order that is quickest."""
        in_folder_archive = {self.found[name].entry or "": name for name in names}
        in_folder_archive.pop("", None)
        if not in_folder_archive:
            within = max(1, threads // max(len(names), 1))
            yield from ((name, partial(self._open, self.found[name], within)) for name in names)
            return
        path = self.found[next(iter(names))].path
        for entry, image in self._restored(path, list(in_folder_archive), threads):
            yield in_folder_archive[entry], image

    def bits(self, name: str, frame: int) -> Reals | None:
        """The bits that a lossy codec spent on each pixel of a frame."""
        from tsvq_codec.evaluation.inspection import group_bits

        counterpart = self.found[name]
        if counterpart.entry is None:
            return None
        with self._archive(counterpart.path) as archive:
            found = group_of_frame(archive, counterpart.entry, frame)
            bits = group_bits(found[0], archive.find_model) if found else None
        return None if found is None or bits is None else bits[found[1]]

    def _in_folder(self, names: Sequence[str], other: Path) -> dict[str, Counterpart]:
        found = {}
        for name in names:
            if (other / name).is_file():
                found[name] = Counterpart(other / name)
            elif (coded := other / f"{name}{SUFFIX}").is_file():
                found[name] = Counterpart(coded, "")
        return found

    def _in_file(self, original: Path, names: Sequence[str], other: Path) -> dict[str, Counterpart]:
        if is_archive := _is_tsvq(other):
            with self._archive(other) as archive:
                if archive.is_folder:
                    return _in_archive(original, names, other, set(archive.names))
        if original.is_dir():
            raise InputError(f"{original} is a folder, and {other} is one file")
        return {names[0]: Counterpart(other, "" if is_archive else None)}

    def _open(self, counterpart: Counterpart, threads: int) -> Image:
        if counterpart.entry is None:
            return open_image(counterpart.path)
        [(_, opener)] = self._restored(counterpart.path, [counterpart.entry], threads)
        return opener()

    def _restored(
        self, path: Path, entries: list[str], threads: int
    ) -> Iterator[tuple[str, Opener]]:
        with self._archive(path) as archive:
            unpacker = Unpacker(archive, archive.catalogue_of(entries), threads)
            with closing(unpacker.files(entries)) as files:
                for names, parts in files:
                    data = bytearray()
                    for part in parts:
                        data += part
                    for name in names:
                        yield name.path, partial(_image_in, data, f"{path}: {name.path}")
            if unpacker.lost:
                raise next(iter(unpacker.lost.values()))

    @contextmanager
    def _archive(self, path: Path) -> Iterator[Archive]:
        try:
            with open_archive(path, self._model) as archive:
                if archive.is_array:
                    raise InputError("it holds an array, not image files")
                yield archive
        except TsvqError as error:
            raise InputError(Message(f"{path}: ", describe_error(error))) from None


def _in_archive(
    original: Path, names: Sequence[str], other: Path, held: set[str]
) -> dict[str, Counterpart]:
    if original.is_dir():
        return {name: Counterpart(other, name) for name in names if name in held}
    # One file is found by the longest end of its path that the archive has.
    parts = original.absolute().parts
    ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
    entry = next((end for end in ends if end in held), None)
    return {names[0]: Counterpart(other, entry)} if entry else {}


def _image_in(data: bytearray, name: str) -> Image:
    found = identify(Source.of_bytes(data))
    if image := found.image or found.readable:
        return image
    raise InputError(f"{name.removesuffix(': ')}: no usable pixels: {found.reason}")


def _is_tsvq(path: Path) -> bool:
    path.stat()  # a missing file is an error; a pipe is refused later, without blocking
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
