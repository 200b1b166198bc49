"""Shows where a transform model spends its bits, and what its trees are given."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import SCALAR_CLASSES, Codebook
from tsvq_codec.codecs.transform.coder_kernel import LEVELS_A_VECTOR_CLASS
from tsvq_codec.codecs.transform.decoder import read_coefficients, read_streams
from tsvq_codec.codecs.transform.encode.encoder import aim_at_bits
from tsvq_codec.codecs.transform.encode.planning import plan
from tsvq_codec.codecs.transform.encode.quantization import quantize
from tsvq_codec.codecs.transform.stripes import UNUSED, Trace
from tsvq_codec.codecs.transform.trees import SCALAR_REACH, VECTOR_REACH, read_trees
from tsvq_codec.models.model import Model
from tsvq_codec.tree.tree import Tree
from tsvq_codec.vectors.background import Padding, Pixels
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


def trees(model: Model) -> list[tuple[str, Tree]]:
    return [
        (f"{kind} class {number}", tree)
        for kind in ("vector", "scalar")
        for number, tree in enumerate(read_trees(model, kind))
    ]


def sample_vectors(
    pixels: Pixels, padding: Padding, model: Model, bits_per_pixel: float
) -> list[Floats]:
    """What each of `trees` is given when this group is coded at this rate, in steps."""
    group_input = GroupInput.of(np.ascontiguousarray(pixels), padding)
    planned = plan(group_input, model, aim_at_bits(bits_per_pixel * pixels[:, 0].size), 1)
    layout, book = planned.layout, model.parsed(Codebook.of)
    trace = Trace.like(planned.coefficients, features=False)
    quantize(planned.coefficients, layout, model, layout.grid.allocate(), 1, trace)
    coded = trace.levels != UNUSED
    values = planned.coefficients[coded] / np.float32(layout.plane_steps[0])
    classes = trace.levels[coded].reshape(-1, 4).sum(axis=1) // LEVELS_A_VECTOR_CLASS
    vectors = np.clip(values.reshape(-1, 4), -VECTOR_REACH, VECTOR_REACH)
    symbols = trace.symbols[coded]
    near = (symbols >= 0) & (abs(values) < SCALAR_REACH)
    owners = (np.searchsorted(book.scalars.offsets, symbols[near], side="right") - 1) // 2
    magnitudes = abs(values[near, None])
    quiet = [vectors[classes == number] for number in range(book.vectors.count)]
    return quiet + [magnitudes[owners == number] for number in range(SCALAR_CLASSES)]
