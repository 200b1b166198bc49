"""What a file's header says of its pixels: enough to sort it into a series and to load it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.group_header import check_shape
from tsvq_codec.errors import InputError, LimitError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.limits import MAX_FRAMES
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Padding

_FIRST_PART_BYTES, _LARGEST_PART_BYTES = 1 << 15, 1 << 22


class Fidelity(IntEnum):
    """How much of an image a file has."""

    NO_PIXELS = 0
    LOSSY = 1
    UNCERTAIN = 2  # its syntax or its codestream may be lossy, and does not tell
    FULL = 3

    def stands_for(self, other: "Fidelity") -> bool:
        """Whether this version of an instance is sure to be no worse than the other."""
        return self > other or self == other != Fidelity.UNCERTAIN


class Unmodelled(InputError):
    """A file's pixels cannot be split from it and put back exactly. It can still be stored."""


class CutShort(Unmodelled):
    """A file ends before its header says that it should."""


class Place(NamedTuple):
    """Where a slice lies among those that share its `series`."""

    series: tuple[object, ...]
    position_mm: float | None  # along the slice's normal
    order: tuple[float, ...]  # tells apart the slices at one position


@dataclass(frozen=True, slots=True)
class Image:
    source: Source
    shape: Shape  # frames, channels (without alpha), rows, columns
    dtype: np.dtype[Any]  # of the values; the samples may be wider
    layout: SampleLayout
    format: str  # a key of `identify.FORMATS`
    padding: Padding = None
    pixel_start: int | None = None  # in the file; None where the pixels need a decoder
    place: Place | None = None
    uid: bytes = b""
    never_lossy: str | None = None  # the reason
    continuous_tone: bool = True  # false for labels and indices, which are no use for training
    mammogram: bool = False
    already_lossy: bool = False
    recoded: bool = False  # whether head, samples and tail make another kind of file than it was
    compressed: bool = False  # a DICOM file's pixels
    rebuildable: bool = False  # whether its compressed frames can be made again from their pixels
    lossy_jpeg: bool = False  # whether they are sequential JPEG, whose coefficients can be coded
    tiles: bool = False  # whether its frames lie side by side, as in a whole-slide image
    joined: bool = False  # whether its one frame is many tiny ones, each below the one before
    inflated: tuple[int, int] | None = None  # if gzipped: where its samples start, and its size

    @property
    def sample_bytes(self) -> int:
        return np.dtype(self.layout.wide or self.dtype).itemsize

    @property
    def frame_bytes(self) -> int:
        _, channels, rows, columns = self.shape
        return math.prod((channels + self.layout.alpha, rows, columns, self.sample_bytes))


class JpegRun(NamedTuple):
    """Codestreams that lie back to back in a file."""

    start: int
    sizes: Sequence[int]
    tables: bytes  # that abbreviated codestreams leave out
    frame_samples: int  # rows x columns x channels of the largest


@dataclass(frozen=True, slots=True)
class FileInfo:
    """What `identify` found."""

    source: Source
    image: Image | None = None
    reason: str = ""  # why there is no image
    references: frozenset[bytes] = frozenset()  # the UIDs of other objects that it points to
    identifiers: Identifiers = Identifiers()  # noqa: RUF009
    cut_short: bool = False  # whether the file ends before its header says that it should
    readable: Image | None = None  # pixels that can be read, though the file can only be stored
    syntax: str = ""  # a DICOM file's transfer syntax
    jpeg_runs: tuple[JpegRun, ...] = ()  # of a TIFF or JPEG file, which has no `image`


class Approximation(NamedTuple):
    """What became of one file's pixels."""

    ratio: float
    max_error: int
    low: int
    high: int
    pixels_digest: bytes


class Display(NamedTuple):
    """How stored values are meant to be shown. Nothing in it identifies a patient."""

    modality: str = ""  # empty unless the file is DICOM
    photometric: str = "MONOCHROME2"
    rescale: tuple[float, float] = (1.0, 0.0)  # slope and intercept; to Hounsfield units for CT
    window: tuple[float, float] | None = None  # centre and width, in rescaled units


def narrowed_like(image: Image, original: Image) -> Image:
    """An approximation of `original`, read so that the values of the two can be compared.

    The type and offset of wide samples follow from their range, which loss may have shrunk.
    """
    if not (image.layout.wide and original.layout.wide):
        return image
    layout = image.layout._replace(offset=original.layout.offset)
    return replace(image, dtype=original.dtype, layout=layout)


def check_limits(shape: Shape) -> None:
    """Raise `Unmodelled` if an image is too large to be coded."""
    if shape[0] > MAX_FRAMES:
        raise Unmodelled(f"more frames than the limit of {MAX_FRAMES}")
    try:
        check_shape((1, *shape[1:]))
    except LimitError as error:
        raise Unmodelled(str(error)) from None


def parts_of(source: Source) -> Iterator[bytes]:
    """A file's bytes, in parts that grow, since many readers stop early."""
    at = 0
    while part := source.read(at, min(max(at, _FIRST_PART_BYTES), _LARGEST_PART_BYTES)):
        yield part
        at += len(part)
