"""A group's fields: how values map to indices, the bound, the cut, and each tile's weights."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.lossless.tile_kernel import MAX_TILE_ROWS
from tsvq_codec.cuts import even_ranges
from tsvq_codec.entropy.masks import read_masks, write_masks
from tsvq_codec.errors import FormatError
from tsvq_codec.vectors.background import Mask
from tsvq_codec.wire import Reader, Writer

MAX_TILE_COLUMNS = 1 << 13
MAX_TILE_AREA = 1 << 20
MAX_BOUND = 65535
MAX_WEIGHT = 32767

Tile = tuple[slice, slice]
Weights = NDArray[np.int64]  # in units of 1 / WEIGHT_UNIT


@dataclass(frozen=True)
class Scheme:
    """Tiles code *indices*, from 0 to `top`: a value less the lowest, or the rank of a level."""

    levels: NDArray[np.int64] | None  # less the canvas's lowest value
    top: int
    bound: int  # on an index's error
    fill: int  # the index that hidden pixels take as neighbours
    clipped: bool  # whether values pile up at index 0
    cut: tuple[int, int]  # tiles down and across

    @property
    def step(self) -> int:
        return 2 * self.bound + 1

    def tiles(self, rows: int, columns: int) -> list[Tile]:
        down, across = (
            [slice(part.start, part.stop) for part in even_ranges(side, parts)]
            for side, parts in zip((rows, columns), self.cut, strict=True)
        )
        return list(product(down, across))

    def write(self, writer: Writer, canvas: Canvas) -> None:
        writer.unsigned(4 * self.bound + 2 * self.clipped + (self.levels is not None))
        if self.levels is not None:
            used = np.zeros((1, 1, canvas.high - canvas.low + 1), bool)
            used[..., self.levels] = True
            write_masks(writer, used)
        writer.unsigned(self.fill, *self.cut)

    @classmethod
    def read(cls, reader: Reader, canvas: Canvas) -> "Scheme":
        bound, flags = divmod(reader.unsigned(4 * MAX_BOUND + 3), 4)
        levels, top = None, canvas.high - canvas.low
        if flags & 1:
            levels = np.flatnonzero(read_masks(reader, 1, 1, top + 1))
            top = len(levels) - 1
        fill = reader.unsigned(top)
        rows, columns = canvas.shape[2:]
        down, across = reader.unsigned(rows, 1), reader.unsigned(columns, 1)
        height, width = -(-rows // down), -(-columns // across)
        if height > MAX_TILE_ROWS or width > MAX_TILE_COLUMNS or height * width > MAX_TILE_AREA:
            raise FormatError("damaged: the tiles are too large")
        if down * across > reader.remaining:
            raise FormatError("truncated: the data ends before its tiles")
        return cls(levels, top, bound, fill, flags > 1, (down, across))


def hidden_in(canvas: Canvas, tile: Tile) -> Mask | None:
    """A tile's part of the mask, as planes x rows x columns."""
    if canvas.hidden is None:
        return None
    return canvas.hidden.reshape(-1, *canvas.shape[2:])[:, tile[0], tile[1]]


def write_weights(writer: Writer, weights: Weights) -> None:
    writer.unsigned(len(weights))
    writer.signed(*weights.tolist())


def read_weights(reader: Reader, tap_count: int) -> Weights:
    count = reader.unsigned(tap_count, least=2)
    return np.array([reader.signed(-MAX_WEIGHT, MAX_WEIGHT) for _ in range(count)])
