"""Finds, for each original file, the file to compare it with; .tsvq files are restored first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tsvq_codec.archive.model_store import ModelLike
from tsvq_codec.archive.opening import open_archive
from tsvq_codec.archive.records import group_of_frame
from tsvq_codec.batch.decode_batch import decode_file
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.errors import InputError, TsvqError
from tsvq_codec.evaluation.inspection import group_bits
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.reading import open_image
from tsvq_codec.tree.tree import Reals


@dataclass(frozen=True)
class Counterpart:
    path: Path  # a DICOM or PNG file
    archive: Path | None = None  # that it was restored from
    entry: str = ""  # its name there, if that holds a folder

    def open(self) -> Image:
        return open_image(self.path)

    def bits(self, frame: int, model: ModelLike) -> Reals | None:
        """The bits that a lossy coder spent on each pixel of a frame."""
        if self.archive is None:
            return None
        with open_archive(self.archive, model) as archive:
            found = group_of_frame(archive, self.entry, frame)
            bits = group_bits(found[0], archive.find_model) if found else None
        return None if found is None or bits is None else bits[found[1]]


@dataclass(frozen=True)
class Finder:
    scratch: Path  # an empty, private folder
    model: ModelLike
    threads: int

    def find(self, original: Path, names: Sequence[str], other: Path) -> dict[str, Counterpart]:
        """By name below the `original` folder, or by the name of the `original` file."""
        if other.is_dir():
            found = {}
            for number, name in enumerate(names):
                if (other / name).is_file():
                    found[name] = Counterpart(other / name)
                elif (coded := other / f"{name}.tsvq").is_file():
                    found[name] = Counterpart(self._restore(coded, str(number)), coded)
            return found
        entries = None
        if coded_file := _is_tsvq(other):
            try:
                with open_archive(other, self.model) as archive:
                    if archive.is_array:
                        raise InputError("it holds an array, not DICOM or PNG files")
                    entries = archive.names if archive.is_folder else None
            except TsvqError as error:
                raise InputError(f"{other}: {error}") from None
        if entries is not None:
            return self._in_archive(original, names, other, entries)
        if original.is_dir():
            raise InputError(f"{original} is a folder, and {other} is one file")
        restored = Counterpart(self._restore(other, "0"), other) if coded_file else None
        return {names[0]: restored or Counterpart(other)}

    def _in_archive(
        self, original: Path, names: Sequence[str], other: Path, entries: list[str]
    ) -> dict[str, Counterpart]:
        held = set(entries)
        if original.is_dir():
            chosen = {name: name for name in names if name in held}
        else:  # the longest end of its path that the archive has
            parts = original.absolute().parts
            ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
            entry = next((end for end in ends if end in held), None)
            chosen = {names[0]: entry} if entry else {}
        if not chosen:
            return {}
        folder = self._restore(other, "0", () if original.is_dir() else list(chosen.values()))
        return {name: Counterpart(folder / entry, other, entry) for name, entry in chosen.items()}

    def _restore(self, coded: Path, name: str, only: Sequence[str] = ()) -> Path:
        try:
            decode_file(
                coded, self.scratch / name, model=self.model, threads=self.threads, only=only
            )
        except TsvqError as error:
            raise InputError(f"{coded}: {error}") from None
        return self.scratch / name


def _is_tsvq(path: Path) -> bool:
    path.stat()  # a missing file is an error; a pipe is refused later, without blocking
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
