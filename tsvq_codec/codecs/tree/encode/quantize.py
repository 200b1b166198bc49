"""Runs the encoder's closed loop over one tile, towards its original pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.tree.closed_loop import ClosedLoop, run_segments
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.codecs.tree.encode.search_loop_kernel import SearchLoop
from tsvq_codec.codecs.tree.estimators import Floats, Integers
from tsvq_codec.codecs.tree.stream import Escapes
from tsvq_codec.codecs.tree.tiles import COLOUR_MATRIX, Region, Tile
from tsvq_codec.trees.tree import Nodes, Vectors
from tsvq_codec.vectors.background import Mask, Pixels

_TO_MIXED = np.linalg.inv(COLOUR_MATRIX.T.astype(np.float64)).astype(np.float32)

# Runs a plane's loop, given the plane's number, and returns the step codes that it used.
Pacer = Callable[[int, Any], Sequence[int]]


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


@dataclass(frozen=True)
class Quantized:
    """What the encoder chose for a tile. Blocks are numbered through its planes, by rows."""

    closed_loop: ClosedLoop
    leaves: Nodes  # of each path, in the order of coding
    blocks: Integers  # likewise
    escaped: NDArray[np.intp]  # the blocks that have an escape, ascending
    escapes: Escapes
    # Where they were asked for, each path's vector, and its cell of the class table (-1 if it
    # refines another path).
    vectors: Vectors
    cells: Integers


def quantize(
    book: Codebook,
    search: Search,
    original: Original,
    steps: Sequence[int] | Pacer,
    out: Pixels | None,
    keep_vectors: bool = False,
) -> Quantized:
    """Choose the paths, with a step code for each plane or a `Pacer`, and decode them to `out`."""
    tile, closed_loop, escapes = original.tile, ClosedLoop(book, original.tile), []
    most = tile.count * (1 + len(book.forest.gains)) if keep_vectors else 0
    vectors, cells = np.empty((most, book.k), np.float32), np.empty(most, np.int32)

    def code_plane(plane: int, loop: Any) -> Sequence[int]:
        hidden = None if tile.hidden is None else tile.hidden[plane]
        loop.search_for(original.skewed(plane), hidden, search)
        if keep_vectors:
            loop.keep_vectors(vectors, cells)
        if callable(steps):
            step_codes = steps(plane, loop)
        else:
            step_codes = [steps[plane]]
            run_segments(loop, tile, step_codes)
        escapes.append(loop.escapes())
        return step_codes

    closed_loop.run(SearchLoop, code_plane, out)
    table, log = np.concatenate(escapes), closed_loop.log
    table = table[np.argsort(table[:, 0])]
    among_coded = escaped = table[:, 0].astype(np.intp)
    if len(escaped) and tile.hidden is not None:
        among_coded = np.searchsorted(np.flatnonzero(tile.coded), escaped)
    return Quantized(
        closed_loop,
        log.leaves,
        log.blocks,
        escaped,
        Escapes(among_coded, table[:, 1:], search.escape_step),
        vectors[: len(log.leaves)],
        cells[: len(log.leaves)],
    )
