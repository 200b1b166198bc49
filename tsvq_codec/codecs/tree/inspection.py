"""What evaluation asks of a pixels or residuals model: its trees, their vectors, and their bits."""

from collections.abc import Iterator

import numpy as np

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.tree.codebook import ClassCodebook, Codebook, PlainCodebook
from tsvq_codec.codecs.tree.decoder import CodedTile, read_tiles
from tsvq_codec.codecs.tree.encode.by_step import StepEncoder
from tsvq_codec.codecs.tree.encode.quantize import Original
from tsvq_codec.codecs.tree.encode.search import leaf_bits, node_bits, whole_trees
from tsvq_codec.codecs.tree.encode.subtrees import Subtrees
from tsvq_codec.models.model import Model
from tsvq_codec.trees.tree import Reals, Tree, Vectors
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Bytes


def path_bits(data: Bytes, canvas: Canvas, model: Model) -> int:
    """How many of these bits are the trees' paths. The rest are steps, escapes and lengths."""
    tiles = read_tiles(data, canvas, Codebook.of(model))
    return 8 * sum(coded.path_bytes for coded in tiles)


def bits_per_pixel_map(data: Bytes, canvas: Canvas, model: Model) -> Reals:
    """Slices x rows x columns. Escapes share equally the bytes that the paths leave."""
    book = Codebook.of(model)
    tiles = read_tiles(data, canvas, book)
    by_block = list(_bits_by_block(book, tiles))
    left = max(8 * len(data) - sum(bits.sum() for bits in by_block), 0)
    escape_bits = left / max(sum(len(coded.escapes.blocks) for coded in tiles), 1)
    result = np.zeros(canvas.shape)
    for coded, bits in zip(tiles, by_block, strict=True):
        bits[np.flatnonzero(coded.tile.coded)[coded.escapes.blocks]] += escape_bits
        slices, channels, rows, columns = coded.tile.shape
        blocks = bits.reshape(slices, channels, *coded.tile.coded.shape[1:]) / book.k
        pixels = blocks.repeat(book.block[0], 2).repeat(book.block[1], 3)
        result[coded.region] = pixels[..., :rows, :columns]
    return np.asarray(result.sum(axis=1))


def _bits_by_block(book: Codebook, tiles: list[CodedTile]) -> Iterator[Reals]:
    for coded in tiles:
        if isinstance(book, PlainCodebook):
            costs = leaf_bits(book.tree, coded.raw)
        else:
            assert isinstance(book, ClassCodebook)
            costs = node_bits(book, coded.raw).astype(np.float64)
        log = coded.decode(book, np.empty(coded.tile.shape, np.uint16)).log
        yield np.bincount(log.blocks, costs[log.leaves], coded.tile.coded.size).astype(np.float64)


def trees(model: Model) -> list[tuple[str, Tree]]:
    """Each with a label, and the counts and distortions of training."""
    book = Codebook.of(model)
    if isinstance(book, PlainCodebook):
        return [(f"{book.block[0]}x{book.block[1]} {model.kind}", book.tree)]
    assert isinstance(book, ClassCodebook)
    labels = [f"class {number}" for number in range(book.classes.count)]
    if len(book.classes.gains):
        labels[-1] = "refining"
    if book.classes.has_trellis:
        labels = [f"{label}, {states} states" for label in labels for states in ("even", "odd")]
    return list(zip(labels, whole_trees(book), strict=True))


def slopes(model: Model) -> list[float] | None:
    """The squared error that a bit is worth in each tree; None if its rate is its depth."""
    book = Codebook.of(model)
    if isinstance(book, ClassCodebook):
        return [float(slope) for slope in book.statistics[:, 0]]
    return None


def sample_vectors(
    pixels: Pixels, padding: Padding, model: Model, bits_per_pixel: float
) -> list[Vectors]:
    """What each of the trees meets in a group, at about this rate if the model has a step."""
    book, group = Codebook.of(model), GroupInput.of(np.ascontiguousarray(pixels), padding)
    if isinstance(book, PlainCodebook):
        original = Original.cut(group, np.s_[:, :], book, False)
        setting = Subtrees.of(book).setting(len(book.tree.splits))
        return [setting.quantize(book, original, np.empty_like(pixels), True).vectors]
    assert isinstance(book, ClassCodebook)
    parts = StepEncoder(group, book, False, 1).vectors_at(bits_per_pixel)
    vectors = np.concatenate([part.vectors for part in parts])
    owners = book.forest.tree_of(np.concatenate([part.leaves for part in parts]))
    return [vectors[owners == number] for number in range(len(book.classes.trees))]
