"""Runs the encoder's closed loop over one plane."""

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Setting
from tsvq_codec.codecs.blocks.encode.search_loop_kernel import SearchLoop
from tsvq_codec.codecs.blocks.planes import Grid, Levels, Paths
from tsvq_codec.tree.tree import Vectors
from tsvq_codec.vectors.background import Mask


def quantize(
    book: Codebook,
    setting: Setting,
    grid: Grid,
    levels: Levels,
    residuals: Vectors | None = None,
    kept: Mask | None = None,
) -> Paths:
    """Turn `levels` into what the decoder will see, and give the paths of the `kept` blocks.

    `residuals`, as rows x columns of blocks x k, is filled with the vectors that were coded.
    """
    nodes = np.empty(grid.coded.shape, np.int32)
    loop = SearchLoop(levels, nodes, book.codewords, book.weights, grid.value_range)
    planes = book.tree.planes if setting.splits else np.zeros((1, 1), np.float32)
    # An escape costs some 10 bits a pixel, which pays once the error is about one step.
    tolerance = book.k * setting.escape_scale**2
    tree = book.children(setting.splits), planes, book.spine(setting.splits)
    escapes = loop.search(tree, grid.hidden, grid.hidden_counts, setting.step, tolerance, residuals)
    kept = grid.coded if kept is None else kept
    escapes = escapes[np.argsort(escapes[:, 0])]
    escapes = escapes[kept.ravel()[escapes[:, 0]]]
    return Paths(nodes[kept], np.searchsorted(np.flatnonzero(kept), escapes[:, 0]), escapes[:, 1:])
