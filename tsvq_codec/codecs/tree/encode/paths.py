"""Writes the paths of a codebook of classes, in the order in which they were chosen."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.forest import Forest
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.trees.tree import Nodes


@lru_cache(4)
def _intervals(forest: Forest) -> NDArray[np.uint32]:
    """Each leaf's interval, as the rANS encoder takes it."""
    starts, leaves = forest.symbols.starts, forest.symbols.leaves
    intervals = np.zeros(len(forest.children), np.uint32)
    intervals[leaves] = (starts[:-1] << 16) | (np.diff(starts) - 1)
    return intervals


def entropy_coded(forest: Forest, leaves: Nodes) -> bytes:
    return bytes(rans_kernel.encode(_intervals(forest).take(leaves)))


@lru_cache(4)
def parents_and_depths(forest: Forest) -> tuple[Nodes, NDArray[np.int64]]:
    """Of each node. A root's parent is -1."""
    parents = np.full(len(forest.children), -1, np.int32)
    branches = np.flatnonzero(forest.children)
    parents[forest.children[branches]] = parents[forest.children[branches] + 1] = branches
    depths = np.zeros(len(parents), np.int64)
    while not np.array_equal(deeper := np.where(parents < 0, 0, depths[parents] + 1), depths):
        depths = deeper
    return parents, depths


def raw(forest: Forest, leaves: Nodes) -> bytes:
    """Each path's branches, from the root down. They are found from the leaves up."""
    parents, depths = parents_and_depths(forest)
    ends = np.cumsum(depths[leaves])
    bits = np.zeros(ends[-1] if len(ends) else 0, np.uint8)
    while len(leaves):
        ends -= 1
        bits[ends] = 1 - (leaves & 1)
        leaves = parents[leaves]
        below_root = parents[leaves] >= 0
        leaves, ends = leaves[below_root], ends[below_root]
    return np.packbits(bits).tobytes()
