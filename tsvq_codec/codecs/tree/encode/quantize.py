"""Runs the encoder's closed loop over one tile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.closed_loop import ClosedLoop, run_segments
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode.original import Original
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.codecs.tree.encode.search_loop_kernel import SearchLoop
from tsvq_codec.codecs.tree.estimators import Integers
from tsvq_codec.codecs.tree.stream import Escapes
from tsvq_codec.trees.tree import Nodes, Vectors
from tsvq_codec.vectors.background import Pixels

# Runs a plane's loop, given the plane's number, and returns the step codes that it used.
Pacer = Callable[[int, Any], Sequence[int]]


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
