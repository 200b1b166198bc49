"""Decodes a group that a pixels or residuals model coded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.tree.closed_loop import UNIT_STEP, ClosedLoop, run_segments
from tsvq_codec.codecs.tree.codebook import Codebook, PlainCodebook
from tsvq_codec.codecs.tree.read_loop_kernel import CodedLeaves, KnownLeaves, RawLeaves, ReadLoop
from tsvq_codec.codecs.tree.stream import ClassHeader, Escapes, PlainStream, TileStream
from tsvq_codec.codecs.tree.tiles import Region, Tile, regions
from tsvq_codec.errors import InputError
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader


@dataclass(frozen=True)
class CodedTile:
    """All that the closed loop needs to decode a tile."""

    region: Region
    tile: Tile
    step_codes: Sequence[Sequence[int]]  # planes x segments
    source: Any  # the `LeafSource` of its paths
    escapes: Escapes
    raw: bool
    path_bytes: int  # where tiles share their paths' bytes, the first tile has them all

    def decode(self, book: Codebook, out: Pixels | None) -> ClosedLoop:
        blocks = self.tile.hidden_counts[0].size
        escaped = self.escapes.blocks
        if len(escaped) and self.tile.hidden is not None:
            escaped = np.flatnonzero(self.tile.coded)[escaped]
        corrections = (self.escapes.corrections * self.escapes.unit).astype(np.float32)
        starts = np.searchsorted(escaped, blocks * np.arange(len(self.step_codes) + 1))

        def read_plane(plane: int, loop: Any) -> Sequence[int]:
            own = slice(starts[plane], starts[plane + 1])
            loop.read_from(self.source, escaped[own] - plane * blocks, corrections[own])
            run_segments(loop, self.tile, self.step_codes[plane])
            return self.step_codes[plane]

        closed_loop = ClosedLoop(book, self.tile)
        closed_loop.run(ReadLoop, read_plane, out)
        self.source.finish()
        return closed_loop


def decode(data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
    book = Codebook.of(model)
    return _paint(book, canvas, read_tiles(data, canvas, book), threads)


def preview(prefix: Bytes, canvas: Canvas, model: Model) -> Pixels:
    book = Codebook.of(model)
    if isinstance(book, PlainCodebook) and model.kind == "pixels":
        tiles = _plain_tiles(canvas, book)
        if stream := PlainStream.read_start(prefix, book, sum(tile.count for _, tile in tiles)):
            return _paint(book, canvas, _share_out(stream, tiles), 1)
    raise InputError("a preview needs transform vectors, or pixel vectors with raw paths")


def read_tiles(data: Bytes, canvas: Canvas, book: Codebook) -> list[CodedTile]:
    if isinstance(book, PlainCodebook):
        tiles = _plain_tiles(canvas, book)
        stream = PlainStream.read(data, book, sum(tile.count for _, tile in tiles))
        return _share_out(stream, tiles)
    reader, forest, coded = Reader(data), book.forest, []
    header = ClassHeader.read(reader, canvas.shape[1])
    for region in regions(canvas.shape, book):
        tile = Tile.cut(canvas, region, book, header.mixed)
        part = TileStream.read(reader, len(tile.hidden_counts), tile.count, book.k)
        source: Any
        if header.raw:
            source = RawLeaves(part.paths, forest)
        else:
            source = CodedLeaves(part.paths, forest.symbols)
        codes = part.step_codes.tolist()
        coded.append(
            CodedTile(region, tile, codes, source, part.escapes, header.raw, len(part.paths))
        )
    reader.end()
    return coded


def _plain_tiles(canvas: Canvas, book: Codebook) -> list[tuple[Region, Tile]]:
    return [
        (region, Tile.cut(canvas, region, book, False)) for region in regions(canvas.shape, book)
    ]


def _share_out(stream: PlainStream, tiles: list[tuple[Region, Tile]]) -> list[CodedTile]:
    coded: list[CodedTile] = []
    start = 0
    for region, tile in tiles:
        end = start + tile.count
        leaves = np.zeros(tile.coded.shape, np.int32)
        leaves[tile.coded] = stream.leaves[start:end]
        source, escapes = KnownLeaves(leaves.ravel()), stream.escapes.part(start, end)
        size = 0 if coded else stream.path_bytes
        coded.append(CodedTile(region, tile, [[UNIT_STEP]], source, escapes, stream.raw, size))
        start = end
    return coded


def _paint(book: Codebook, canvas: Canvas, tiles: list[CodedTile], threads: int) -> Pixels:
    pixels: Pixels = np.empty(canvas.shape, canvas.dtype)

    def paint_tile(coded: CodedTile) -> None:
        coded.decode(book, pixels[coded.region])

    thread_map(paint_tile, tiles, threads)
    canvas.finish(pixels)
    return pixels
