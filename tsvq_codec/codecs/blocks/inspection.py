"""What evaluation asks of a pixels or residuals model: its tree, its vectors, and where bits go."""

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook
from tsvq_codec.codecs.blocks.planes import Grid
from tsvq_codec.codecs.blocks.stream import Stream
from tsvq_codec.codecs.blocks.train.tiles import cut_tiles
from tsvq_codec.codecs.blocks.train.trainer import code_tiles
from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.models.model import Model
from tsvq_codec.tree.tree import Reals, Tree, Vectors
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes


def bits_per_pixel_map(method_bytes: Bytes, canvas: Canvas, model: Model) -> Reals:
    """Slices x rows x columns. Escapes share equally the bytes that the paths leave."""
    book = Codebook.of(model)
    grids = Grid.all_of(canvas, book.block)
    coded = np.array([grid.coded for grid in grids])
    stream = Stream.read(method_bytes, book, int(coded.sum()))
    leaves, escaped = stream.paths.leaves, stream.paths.escaped
    lengths = book.path_bits(stream.raw)[leaves]
    lengths[escaped] += max(8 * len(method_bytes) - lengths.sum(), 0) / max(len(escaped), 1)
    bits = np.zeros(coded.shape)
    bits[coded] = lengths / book.k
    slices, channels, rows, columns = canvas.shape
    bits = bits.reshape(slices, channels, *coded.shape[1:]).sum(axis=1)
    return np.asarray(bits.repeat(book.block[0], 1).repeat(book.block[1], 2)[:, :rows, :columns])


def trees(model: Model) -> list[tuple[str, Tree]]:
    book = Codebook.of(model)
    return [(f"{book.block[0]}x{book.block[1]} {model.kind}", book.tree)]


def sample_vectors(
    pixels: Pixels, padding: Padding, model: Model, bits_per_pixel: float
) -> list[Vectors]:
    """The vectors that the whole tree meets in a group. The rate plays no part."""
    book = Codebook.of(model)
    tiles = cut_tiles(GroupInput.of(pixels, padding), book.block, 1, np.random.default_rng(0))
    if not tiles:
        return [np.zeros((0, book.k), np.float32)]
    return [code_tiles(book, book.setting(len(book.tree.splits)), tiles, 1).vectors]
