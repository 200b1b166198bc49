"""Strips from all over a group, stacked into one plane, on which to try settings cheaply."""

from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Setting
from tsvq_codec.codecs.blocks.encode.quantize import quantize
from tsvq_codec.codecs.blocks.planes import Grid, Levels, Paths
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.vectors.background import Mask

_ROWS = 4  # of blocks in a strip; the first only gives the others decoded neighbours
_LEAST_BLOCKS = 20_000  # in a group that is worth sampling


@dataclass(frozen=True)
class Strips:
    book: Codebook
    grid: Grid
    levels: Levels
    kept: Mask  # the blocks that count
    measured: Mask  # and their pixels

    @classmethod
    def of(cls, group_input: GroupInput, book: Codebook, blocks: int) -> "Strips | None":
        canvas, height = group_input.canvas, _ROWS * book.block[0]
        slices, channels, rows, columns = canvas.shape
        if blocks < _LEAST_BLOCKS or rows < 8 * height:
            return None
        count = max(1, round(slices * channels * rows / height * 45 / blocks**0.5))
        planes, tops = np.divmod((np.arange(count) + 0.5) * slices * channels / count, 1)
        if count < 4 * slices * channels:  # or else the strips may all lie at one height
            tops = (np.arange(count) * 0.618034 + 0.5) % 1
        tops = planes.astype(int) * rows + (tops * (rows - height)).astype(int)
        lines = (tops[:, None] + np.arange(height)).ravel()
        hidden = None if canvas.hidden is None else canvas.hidden.reshape(-1, columns)[lines]
        grid = Grid.of((len(lines), columns), (canvas.low, canvas.high), hidden, book.block)
        counts = (np.arange(count * _ROWS) % _ROWS > 0)[:, None]
        kept, measured = grid.coded & counts, (grid.hidden == 0) & counts.repeat(book.block[0], 0)
        levels = grid.levels(group_input.pixels.reshape(-1, columns)[lines])
        return cls(book, grid, levels, kept, measured) if kept.any() else None

    def code(self, setting: Setting) -> tuple[Paths, float]:
        """The paths, and the mean squared error."""
        decoded = self.levels.copy()
        paths = quantize(self.book, setting, self.grid, decoded, kept=self.kept)
        errors = np.subtract(decoded, self.levels, dtype=np.int32)[self.measured].astype(np.int64)
        return paths, int(errors @ errors) / len(errors)
