"""Cuts a group into tiles that are coded on their own, and turns their levels back into pixels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas, Range, Shape
from tsvq_codec.codecs.tree.codebook import Codebook, PlainCodebook
from tsvq_codec.codecs.tree.diagonals_kernel import Diagonals, count_hidden, round_levels
from tsvq_codec.codecs.tree.estimators import Floats
from tsvq_codec.cuts import even_ranges
from tsvq_codec.vectors.background import Mask, Pixels

Region = tuple[slice, ...]  # of slices, channels, rows and columns

_MOST_ROWS, _MOST_COLUMNS = 1024, 2560  # of a tile, which bound a thread's memory
# An orthonormal colour transform, so that the squared error is the same on both sides of it. Its
# rows are brightness, red less blue, and green less the other two.
COLOUR_MATRIX = (
    np.array([[591, 591, 591], [724, 0, -724], [-418, 836, -418]], np.float32) / 1024
).astype(np.float32)


def regions(shape: Shape, book: Codebook) -> list[Region]:
    """With a plain codebook each plane is a tile. Otherwise a tile goes through all the planes."""
    slices, channels, rows, columns = shape
    if isinstance(book, PlainCodebook):
        planes = product(range(slices), range(channels))
        return [np.s_[index : index + 1, channel : channel + 1] for index, channel in planes]
    downs = even_ranges(rows, -(-rows // _MOST_ROWS))
    acrosses = even_ranges(columns, -(-columns // _MOST_COLUMNS))
    return [np.s_[:, :, y.start : y.stop, x.start : x.stop] for y, x in product(downs, acrosses)]


@dataclass(frozen=True, eq=False)
class Tile:
    """The blocks of some planes. Pixels that fill out the last blocks count as hidden."""

    shape: Shape
    value_range: Range
    mixed: bool  # whether its three channels go through the colour transform
    layout: Any  # its `Diagonals`
    hidden: NDArray[np.uint8] | None  # planes x rows x columns, of whole blocks
    hidden_counts: NDArray[np.uint8]  # planes x rows x columns of blocks

    @classmethod
    def of(
        cls, shape: Shape, value_range: Range, hidden: Mask | None, book: Codebook, mixed: bool
    ) -> "Tile":
        (height, width), (slices, channels, rows, columns) = book.block, shape
        down, across = -(-rows // height), -(-columns // width)
        layout = Diagonals(book.block, down, across, not isinstance(book, PlainCodebook))
        if hidden is None and (down * height, across * width) == (rows, columns):
            counts = np.zeros((slices * channels, down, across), np.uint8)
            return cls(shape, value_range, mixed, layout, None, counts)
        whole = np.ones((slices, channels, down * height, across * width), np.uint8)
        if hidden is not None and mixed:
            hidden = np.all(hidden, axis=1, keepdims=True)
        whole[..., :rows, :columns] = 0 if hidden is None else hidden
        counts = count_hidden(whole.reshape(-1, across * width), height, width)
        marks = whole.reshape(-1, *whole.shape[2:])
        return cls(shape, value_range, mixed, layout, marks, counts.reshape(-1, down, across))

    @classmethod
    def cut(cls, canvas: Canvas, region: Region, book: Codebook, mixed: bool) -> "Tile":
        shape: Any = np.broadcast_to(0, canvas.shape)[region].shape
        hidden = None if canvas.hidden is None else canvas.hidden[region]
        return cls.of(shape, (canvas.low, canvas.high), hidden, book, mixed)

    @cached_property
    def coded(self) -> Mask:
        """The blocks that have a path: those with a pixel that is not hidden."""
        return np.asarray(self.hidden_counts < self.layout.k)

    @cached_property
    def count(self) -> int:
        """Of the coded blocks."""
        return int(np.count_nonzero(self.coded))

    @property
    def span(self) -> int:
        return self.value_range[1] - self.value_range[0]

    @property
    def level_range(self) -> Range:
        """Levels are values less the lowest. Mixed ones need more room, and are 0 for no colour."""
        return (-self.span, 2 * self.span) if self.mixed else (0, self.span)

    def restore(self, planes: list[Floats], out: Pixels) -> None:
        """Write one slice's channels, given as levels of whole blocks."""
        if self.mixed:
            luma, first, second = planes
            planes = [(a * luma + b * first) + c * second for a, b, c in COLOUR_MATRIX.T]
        for plane, channel in zip(planes, out, strict=True):
            round_levels(plane, self.span, self.value_range[0], channel)
