"""The pixels that a tile is to come close to, and cheap samples of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook
from tsvq_codec.codecs.blocks.estimators import Floats
from tsvq_codec.codecs.blocks.tiles import COLOUR_MATRIX, Region, Tile
from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.vectors.background import Mask, Pixels

_TO_MIXED = np.linalg.inv(COLOUR_MATRIX.T.astype(np.float64)).astype(np.float32)
_GOLDEN_RATIO = 0.618034  # its multiples spread evenly over the heights of a plane


@dataclass(frozen=True, eq=False)
class Original:
    tile: Tile
    pixels: Pixels  # slices x channels x rows x columns
    hidden: Mask | None

    @classmethod
    def of(
        cls, pixels: Pixels, value_range: Range, hidden: Mask | None, book: Codebook, mixed: bool
    ) -> "Original":
        slices, channels, rows, columns = pixels.shape
        tile = Tile.of((slices, channels, rows, columns), value_range, hidden, book, mixed)
        return cls(tile, pixels, hidden)

    @classmethod
    def cut(cls, group: GroupInput, region: Region, book: Codebook, mixed: bool) -> "Original":
        canvas = group.canvas
        hidden = None if canvas.hidden is None else canvas.hidden[region]
        return cls.of(group.pixels[region], (canvas.low, canvas.high), hidden, book, mixed)

    def skewed(self, plane: int) -> Floats:
        """A plane's levels, laid out for the closed loop."""
        tile, layout = self.tile, self.tile.layout
        index, channel = divmod(plane, tile.shape[1])
        levels = np.zeros((layout.rows * layout.height, layout.columns * layout.width), np.float32)
        inside, low = levels[: tile.shape[2], : tile.shape[3]], np.float32(tile.value_range[0])
        if tile.mixed:
            colours = np.clip(self.pixels[index] - low, 0, tile.span)
            inside[:] = mix_colours(colours, channel) + (tile.span if channel else 0)
        else:
            np.subtract(self.pixels[index, channel], low, out=inside)
        skewed: Floats = layout.skew(levels)
        return skewed

    def squared_error(self, decoded: Pixels, rows: Mask | slice = slice(None)) -> tuple[int, int]:
        """Over the pixels of these rows that are not hidden; and how many those are."""
        errors = np.subtract(decoded[:, :, rows], self.pixels[:, :, rows], dtype=np.int64)
        errors = errors.ravel() if self.hidden is None else errors[~self.hidden[:, :, rows]]
        return int(errors @ errors), len(errors)


def mix_colours(colours: Floats, channel: int) -> Floats:
    """One channel of the colour transform. The three colours are on the first axis."""
    red, green, blue = _TO_MIXED[channel]
    return np.asarray(red * colours[0] + green * colours[1] + blue * colours[2])


@dataclass(frozen=True, eq=False)
class Strips:
    """Strips from all over some slices, stacked into one plane, on which to try settings.

    The first rows of a strip only give the others decoded neighbours, and are not counted.
    """

    original: Original
    counted: Mask  # for each row of blocks

    @classmethod
    def of(
        cls, whole: Original, book: Codebook, count: int, rows: int, warm_up: int, depth: int
    ) -> "Strips":
        """`count` strips of `rows` rows of blocks, each through `depth` consecutive slices."""
        slices, _, plane_rows, _ = whole.tile.shape
        height, choices = rows * book.block[0], slices - depth + 1
        firsts, tops = np.divmod((np.arange(count) + 0.5) * choices / count, 1)
        if 1 < choices > count / 4:  # or else the strips may all lie at one height
            tops = (np.arange(count) * _GOLDEN_RATIO + 0.5) % 1
        lines = ((tops * (plane_rows - height)).astype(int)[:, None] + np.arange(height)).ravel()
        indices = firsts.astype(int).repeat(height) + np.arange(depth)[:, None]
        pixels = whole.pixels[indices, :, lines].transpose(0, 2, 1, 3)
        hidden = whole.hidden
        if hidden is not None:
            hidden = hidden[indices, :, lines].transpose(0, 2, 1, 3)
        original = Original.of(pixels, whole.tile.value_range, hidden, book, whole.tile.mixed)
        return cls(original, np.arange(count * rows) % rows >= warm_up)

    @cached_property
    def counted_blocks(self) -> Mask:
        """Planes x rows x columns of blocks."""
        return np.asarray(self.original.tile.coded & self.counted[:, None])

    @cached_property
    def counted_lines(self) -> Mask:
        return self.counted.repeat(self.original.tile.layout.height)
