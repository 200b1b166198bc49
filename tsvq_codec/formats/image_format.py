"""What tsvq asks of a format of image files.

To tsvq an image file is a head, the samples of its frames, and a tail. A new format implements
`ImageFormat`, and gets a row in `identify.FORMATS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tsvq_codec.formats.image import CutShort, Display, FileInfo, Image, Unmodelled
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.storage.source import Source


class Outline(NamedTuple):
    """A valid file without compression, but for its samples."""

    head: bytes
    frames: int
    frame_bytes: int
    tail: bytes


class ImageFormat(ABC):
    """The defaults suit a format whose samples lie in the file as they are."""

    name: str

    @abstractmethod
    def recognises(self, start: bytes) -> bool:
        """Whether a file that begins with these bytes is of this format."""

    @abstractmethod
    def describe(self, source: Source, start: bytes) -> Image:
        """Raises `Unmodelled` with the reason why the file can only be stored."""

    def identify(self, source: Source, start: bytes, with_references: bool) -> FileInfo:
        try:
            return FileInfo(source, self.describe(source, start))
        except Unmodelled as error:
            return FileInfo(source, reason=str(error), cut_short=isinstance(error, CutShort))

    def read_frames(self, image: Image, first: int, count: int) -> Iterator[bytes]:
        assert image.pixel_start is not None
        size = image.frame_bytes
        yield image.source.read(image.pixel_start + first * size, count * size)

    def envelope(self, image: Image) -> tuple[bytes, bytes]:
        assert image.pixel_start is not None
        source, end = image.source, image.pixel_start + image.shape[0] * image.frame_bytes
        return source.read(0, image.pixel_start), source.read(end, source.size)

    def frame_places(self, image: Image) -> list[Sequence[Hashable]] | None:
        """For each way to read the header, a value for each frame that tells where it lies.

        It is None if frames may come back to a place though the header does not say when.
        """
        return []

    def display(self, image: Image) -> Display:
        return Display(photometric="RGB" if image.shape[1] == 3 else "MONOCHROME2")

    def may_show_text(self, image: Image) -> bool:
        """Whether the header gives reason to expect writing, perhaps a name, among the pixels."""
        return False

    @abstractmethod
    def array_in(self, source: Source) -> NDArray[Any]:
        """The stored values of any file of this format. Raises InputError if it has none."""

    @abstractmethod
    def shape_frames(
        self, head: bytes, frames: NDArray[Any], layout: SampleLayout
    ) -> NDArray[Any] | None:
        """What `array_in` would give, from the values of all frames; None if they do not do."""

    def shape_frame(
        self, head: bytes, values: NDArray[Any], layout: SampleLayout
    ) -> NDArray[Any] | None:
        """One frame of what `array_in` would give. The default suits files of a single frame."""
        return self.shape_frames(head, values, layout)

    @abstractmethod
    def outline(self, head: bytes, tail: bytes | None, layout: SampleLayout) -> Outline:
        """The file that has this head, and this tail unless it is lost."""

    @abstractmethod
    def frame_count(self, head: bytes) -> int: ...
