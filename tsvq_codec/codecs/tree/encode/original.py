"""The pixels that a tile is to come close to."""

from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.estimators import Floats
from tsvq_codec.codecs.tree.tiles import COLOUR_MATRIX, Region, Tile
from tsvq_codec.vectors.background import Mask, Pixels

_TO_MIXED = np.linalg.inv(COLOUR_MATRIX.T.astype(np.float64)).astype(np.float32)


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
            inside[:] = mix_colours(colours, channel)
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
