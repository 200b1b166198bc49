"""Shows where a transform model spends its bits."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.transform.codebook import Codebook
from tsvq_codec.codecs.transform.decoder import read_coefficients, read_streams
from tsvq_codec.codecs.transform.stripes import Trace
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Bytes


def bits_per_pixel_map(data: Bytes, canvas: Canvas, model: Model) -> NDArray[np.float64]:
    """Slices x rows x columns. Slices that were transformed together share their bits equally."""
    layout, streams = read_streams(data, canvas, model)
    grid, book = layout.grid, model.parsed(Codebook.of)
    coefficients = grid.allocate()
    trace = Trace.like(coefficients, features=False)
    read_coefficients(layout, streams, model, coefficients, 1, trace)
    bits = trace.bits(book).sum(axis=1)[:, : grid.down * grid.across]
    blocks = bits.reshape(*grid.shape[:2], grid.down, grid.across).sum(axis=1, dtype=np.float64)
    for run in layout.runs:
        blocks[run] = blocks[run].mean(axis=0) / grid.size**2
    pixels = blocks.repeat(grid.size, axis=1).repeat(grid.size, axis=2)
    return np.asarray(pixels[:, : grid.shape[2], : grid.shape[3]])
