"""Grows the class tree, whose leaves are the frequency tables, over the cells of the grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.lossless_trainer.network import distribution
from tsvq_codec.codecs.lossless.coding import REACH
from tsvq_codec.codecs.lossless.context_kernel import GRID
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.trees.growing import grow

Reals = NDArray[np.float64]

SYMBOLS = 2 * REACH + 3  # counted for a cell: each offset, and all beyond on either side
_PRIOR_COUNT = 1000  # what the network's own distribution counts for in a cell
_VECTORS = 40_000


def grow_classes(
    counts: Reals, most_tables: int, bits: int, scale_offset: float, seed: int
) -> dict[str, NDArray[Any]]:
    """The model's classes and tables, from cells x SYMBOLS counts."""
    counts = counts + _PRIOR_COUNT * _expected_shares(scale_offset)
    totals = counts.sum(axis=1)
    # Between square roots of shares, squared distance is near the cost of a wrong table.
    vectors = np.sqrt(counts / totals[:, None])
    weights = np.cumsum(totals**0.75)
    drawn = np.searchsorted(weights, np.linspace(0, weights[-1], _VECTORS, endpoint=False))
    tree = grow(vectors[drawn], max_leaves=most_tables, slope=1e-9, seed=seed)
    leaves, classes = np.unique(tree.search(vectors), return_inverse=True)
    tables = [_table(counts[classes == leaf].sum(axis=0), bits) for leaf in range(len(leaves))]
    return {
        "classes": classes.astype(np.uint8).reshape(GRID),
        "reaches": np.array([reach for reach, _ in tables], np.uint8),
        "frequencies": np.concatenate([table for _, table in tables]).astype(np.uint16),
    }


def _expected_shares(scale_offset: float) -> Reals:
    scale, shape, fraction, _ = np.indices(GRID, np.float32).reshape(len(GRID), -1, 1) + 0.5
    edges = np.arange(-REACH, REACH + 2, dtype=np.float32) - fraction / GRID[2]
    below = distribution(edges, scale / 8 - 6 + scale_offset, shape)[0].astype(np.float64)
    return np.maximum(np.diff(below, prepend=0, append=1), 0)


def _table(counts: Reals, bits: int) -> tuple[int, NDArray[np.int64]]:
    """How far a table reaches either way, and its frequencies, the escape's last."""
    common = np.flatnonzero(counts[1:-1] > counts.sum() * 0.1 / (1 << bits)) - REACH
    reach = int(np.abs(common).max())
    kept = counts[REACH + 1 - reach : REACH + 2 + reach]
    return reach, quantize_counts(np.append(kept, counts.sum() - kept.sum()), bits)
