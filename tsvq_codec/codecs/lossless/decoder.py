"""Decodes a lossless or bounded-error group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.lossless.coding import Coding
from tsvq_codec.codecs.lossless.level_kernel import look_up
from tsvq_codec.codecs.lossless.scheme import Scheme, Tile, hidden_in, read_weights
from tsvq_codec.codecs.lossless.taps import references, weight_set
from tsvq_codec.codecs.lossless.tile_kernel import TileCoder
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes, Reader


def decode(data: Bytes, canvas: Canvas, model: Model, threads: int) -> Pixels:
    """The finished pixels; FormatError if the data or the model is not valid."""
    reader, coding = Reader(data), model.parsed(Coding.of)
    pixels: Pixels = np.empty(canvas.shape, canvas.dtype)
    if canvas.low < canvas.high:
        scheme = Scheme.read(reader, canvas)
        parts = [(tile, reader.counted()) for tile in scheme.tiles(*canvas.shape[2:])]
        thread_map(lambda part: _decode_tile(pixels, *part, canvas, scheme, coding), parts, threads)
    reader.end()
    canvas.finish(pixels)
    return pixels


def _decode_tile(
    pixels: Pixels, tile: Tile, data: memoryview, canvas: Canvas, scheme: Scheme, coding: Coding
) -> None:
    hidden, (slices, channels, _, _) = hidden_in(canvas, tile), canvas.shape
    reader = Reader(data)
    if hidden is not None and all(mask.all() for mask in hidden):
        reader.end()
        return
    weight_sets = []
    # Set n is first used by plane n.
    for number in range(weight_set(slices * channels - 1, channels) + 1):
        taps = coding.stages.wiener_taps[len(references(number, channels))]
        weight_sets.append(read_weights(reader, len(taps)))
    planes = _words(pixels, tile)
    if pixels.itemsize != 2 or scheme.levels is not None:
        planes = np.empty(planes.shape, np.uint16)
    TileCoder(planes, hidden, channels, weight_sets, scheme, coding).decode(reader.rest())
    put_values(pixels, tile, planes, scheme, canvas)


def put_values(
    pixels: Pixels, tile: Tile, planes: NDArray[np.uint16], scheme: Scheme, canvas: Canvas
) -> None:
    """Turn a tile's indices into its part of the pixels, where they may lie already."""
    if scheme.levels is not None:
        look_up(planes.reshape(-1), scheme.levels.astype(np.uint16))
    if canvas.low or not np.may_share_memory(planes, pixels):
        np.add(planes, np.uint16(canvas.low % 65536), out=_words(pixels, tile), casting="unsafe")


def _words(pixels: Pixels, tile: Tile) -> NDArray[Any]:
    """A view of the tile as planes x rows x columns, without sign."""
    return pixels.reshape(-1, *pixels.shape[2:]).view(f"u{pixels.itemsize}")[:, tile[0], tile[1]]
