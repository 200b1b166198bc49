"""Reads the header of every file in a collection, once."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tsvq_codec.batch.encode.sources import names_bundle
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.formats.identify import FileInfo, identify
from tsvq_codec.formats.image import Image
from tsvq_codec.storage.bundles import unpacked
from tsvq_codec.storage.listing import Listing, source_at, walk
from tsvq_codec.storage.source import Source


@dataclass
class NamedInput:
    """What `encode` would put into one archive. A single file has no folders."""

    files: list[FileInfo]
    folders: list[Source]
    disk_share: float = 1  # for a zip or tar file, its size over that of the files in it


@dataclass
class Inventory:
    inputs: list[NamedInput] = field(default_factory=list)
    left_out: int = 0  # special files, and links that lead to no file
    unreadable: list[str] = field(default_factory=list)  # the errors

    @classmethod
    def of(cls, paths: list[str], stack: ExitStack) -> "Inventory":
        """Zip and tar files are unpacked, as `encode` does it, until `stack` is closed."""
        inventory = cls()
        for name in paths:
            if name == "":  # Path would take it for the current folder
                raise InputError("an input's name is empty")
            inventory._add(Path(name), stack)
        return inventory

    @property
    def files(self) -> list[FileInfo]:
        return [file for each in self.inputs for file in each.files]

    @property
    def images(self) -> list[Image]:
        """Those whose error can be measured: not labels, and not indices into a palette."""
        images = (file.image or file.readable for file in self.files)
        return [image for image in images if image and image.continuous_tone]

    def _add(self, path: Path, stack: ExitStack) -> None:
        bundle = Source.of(path) if names_bundle(path) else None
        try:
            if bundle:
                listing = stack.enter_context(unpacked(bundle))
            else:
                listing = walk(path) if path.is_dir() else Listing([source_at(path)])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.left_out += len(listing.left_out)
        self.unreadable += [describe_error(error) for _, error in listing.unreadable]
        files = []
        for source in listing.files:
            try:
                files.append(identify(source, with_references=True))
            except (OSError, InputError) as error:
                self.unreadable.append(describe_error(error))
        share = bundle.size / max(sum(file.size for file in listing.files), 1) if bundle else 1
        self.inputs.append(NamedInput(files, listing.folders, share))
