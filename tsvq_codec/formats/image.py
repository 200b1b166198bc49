"""What a file's header says of its pixels: enough to sort it into a series and to load it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.errors import InputError
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Padding


class Unmodelled(InputError):
    """A file's pixels cannot be split from it and put back exactly. It can still be stored."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where a slice lies among those that share its `series`."""

    series: tuple[object, ...]
    position_mm: float | None  # along the slice's normal
    order: tuple[float, ...]  # tells apart the slices at one position


@dataclass(frozen=True, slots=True)
class Image:
    source: Source
    shape: Shape  # frames, channels (without alpha), rows, columns
    dtype: np.dtype[Any]
    layout: SampleLayout
    padding: Padding = None
    pixel_start: int | None = None  # in the file; None where the pixels need a decoder
    place: Place | None = None
    uid: bytes = b""
    never_lossy: str | None = None  # the reason
    mammogram: bool = False
    already_lossy: bool = False
    compressed: bool = False  # a DICOM file's pixels
    rebuildable: bool = False  # whether its compressed frames can be made again from their pixels

    @property
    def sample_bytes(self) -> int:
        return np.dtype(self.layout.wide or self.dtype).itemsize

    @property
    def frame_bytes(self) -> int:
        _, channels, rows, columns = self.shape
        return math.prod((channels + self.layout.alpha, rows, columns, self.sample_bytes))
