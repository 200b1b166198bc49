"""Strips from all over a group, stacked into one plane, on which to try subtrees cheaply."""

from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode.original import Original
from tsvq_codec.vectors.background import Mask

_ROWS = 4  # of blocks in a strip; the first only gives the others decoded neighbours
_LEAST_BLOCKS = 20_000  # in a group that is worth sampling
_SAMPLED_BLOCKS = 45  # times the root of the group's blocks
_GOLDEN_RATIO = 0.618034  # its multiples spread evenly over the heights of a plane


@dataclass(frozen=True)
class Strips:
    original: Original
    counted_blocks: Mask
    counted_lines: Mask  # of pixels

    @classmethod
    def of(cls, group: GroupInput, book: Codebook, blocks: int) -> "Strips | None":
        """None if the group, which has so many coded blocks, is too small to be worth sampling."""
        canvas, height = group.canvas, _ROWS * book.block[0]
        slices, channels, rows, columns = canvas.shape
        if blocks < _LEAST_BLOCKS or rows < 8 * height:
            return None
        count = max(1, round(slices * channels * rows / height * _SAMPLED_BLOCKS / blocks**0.5))
        planes, tops = np.divmod((np.arange(count) + 0.5) * slices * channels / count, 1)
        if count < 4 * slices * channels:  # or else the strips may all lie at one height
            tops = (np.arange(count) * _GOLDEN_RATIO + 0.5) % 1
        tops = planes.astype(int) * rows + (tops * (rows - height)).astype(int)
        lines = (tops[:, None] + np.arange(height)).ravel()
        pixels, hidden = group.pixels.reshape(1, 1, -1, columns)[:, :, lines], canvas.hidden
        if hidden is not None:
            hidden = hidden.reshape(1, 1, -1, columns)[:, :, lines]
        original = Original.of(pixels, (canvas.low, canvas.high), hidden, book, False)
        counted = np.arange(count * _ROWS) % _ROWS > 0
        counted_blocks = original.tile.coded & counted[:, None]
        if not counted_blocks.any():
            return None
        return cls(original, counted_blocks, counted.repeat(book.block[0]))
