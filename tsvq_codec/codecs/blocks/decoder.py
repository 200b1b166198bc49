"""Decodes a group that a pixels or residuals model coded."""

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Integers
from tsvq_codec.codecs.blocks.planes import Grid, reconstruct
from tsvq_codec.codecs.blocks.stream import Stream, read_ancestors
from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.tree.tree import Nodes
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes


def decode(data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
    book = Codebook.of(model)
    grids = Grid.all_of(canvas, book.block)
    stream = Stream.read(data, book, sum(grid.count for grid in grids))
    # A corrected block becomes a codeword of its own, so that the loop only looks up.
    rows, escaped = stream.paths.leaves, stream.paths.escaped
    corrected = book.codewords[rows[escaped]] + stream.step * stream.paths.corrections
    rows[escaped] = len(book.codewords) + np.arange(len(escaped))
    return _paint(book, canvas, grids, np.concatenate([book.codewords, corrected]), rows, threads)


def preview(prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
    book = Codebook.of(model)
    grids = Grid.all_of(canvas, book.block)
    nodes = read_ancestors(prefix, book, sum(grid.count for grid in grids))
    return _paint(book, canvas, grids, book.codewords, nodes, 1)


def _paint(
    book: Codebook,
    canvas: Canvas,
    grids: list[Grid],
    codewords: Integers,
    rows: Nodes,
    threads: int,
) -> Pixels:
    pixels: Pixels = np.empty(canvas.shape, canvas.dtype)
    planes = pixels.reshape(-1, *canvas.shape[2:])
    parts = np.split(rows, np.cumsum([grid.count for grid in grids[:-1]], dtype=int))

    def paint_plane(index: int) -> None:
        grid = grids[index]
        grid.restore(reconstruct(book, grid, codewords, parts[index]), planes[index])

    thread_map(paint_plane, range(len(grids)), threads)
    canvas.finish(pixels)
    return pixels
