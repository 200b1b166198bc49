"""The trees in the arrays of a pixels or residuals model, checked as the kernels need them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_TREE_LEAVES
from tsvq_codec.trees.mirrored import SLOT_BITS, MirroredTree
from tsvq_codec.trees.tree import Tree, bisectors, check_splits

ArrayReader = Callable[..., NDArray[Any]]  # `Model.array`

CLASSES_VERSION = 2  # of the model file: from it on, a residuals model has mirrored trees
_MOST_CODEWORD = 1 << 22  # of a plain model: the size of a prediction, with room to spare
_MOST_TREES = 256
_MOST_LEAVES = 32000  # of all the half trees, so that every leaf can be a symbol


def read_trees(kind: str, version: int, array: ArrayReader) -> tuple[Tree, ...]:
    """With the counts and distortions of training. Other kinds of model have no trees."""
    if kind not in ("pixels", "residuals"):
        return ()
    if kind == "pixels" or version < CLASSES_VERSION:
        return (read_plain_tree(array, None),)
    trees = read_mirrored_trees(array, None)
    statistics = read_statistics(array, len(trees)).tolist()
    return tuple(tree.whole(*row) for tree, row in zip(trees, statistics, strict=True))


def read_plain_tree(array: ArrayReader, k: int | None) -> Tree:
    codewords = array("codewords", np.float32, None, k)
    counts = array("counts", np.uint32, len(codewords)).astype(np.float64)
    distortions = array("distortions", np.float32, len(codewords)).astype(np.float64)
    splits = _read_splits(array, len(codewords) // 2)
    if len(splits) >= MAX_TREE_LEAVES:
        raise LimitError(f"a tree may have {MAX_TREE_LEAVES} leaves")
    check_splits(splits)
    if not (len(codewords) % 2 and counts.min() > 0 and np.abs(codewords).max() <= _MOST_CODEWORD):
        raise FormatError("damaged model: its tree is not valid")
    return Tree(splits, bisectors(codewords[1::2], codewords[2::2]), codewords, counts, distortions)


def read_mirrored_trees(array: ArrayReader, k: int | None) -> tuple[MirroredTree, ...]:
    sizes = array("sizes", np.uint16, None).astype(np.int64)
    leaves = int(sizes.sum())
    if len(sizes) > _MOST_TREES or leaves > _MOST_LEAVES:
        raise LimitError(f"a model may have {_MOST_TREES} trees and {2 * _MOST_LEAVES} leaves")
    codewords = array("codewords", np.int16, leaves, k)
    frequencies = array("frequencies", np.uint16, leaves)
    if not (sizes.min() > 0 and frequencies.min() > 0):
        raise FormatError("damaged model: its classes are not valid")
    splits, trees = _read_splits(array, leaves - len(sizes)), []
    for number, (start, end) in enumerate(pairwise([0, *np.cumsum(sizes).tolist()])):
        half_splits = splits[start - number : end - number - 1]
        check_splits(half_splits)
        if 2 * int(frequencies[start:end].sum()) >= 1 << SLOT_BITS:
            raise FormatError("damaged model: its frequencies do not add up")
        trees.append(MirroredTree(half_splits, codewords[start:end], frequencies[start:end]))
    return tuple(trees)


def read_statistics(array: ArrayReader, trees: int) -> NDArray[np.float32]:
    """For each tree: its slope, its training vectors, and their mean squared error."""
    statistics = array("statistics", np.float32, trees, 3)
    if not 0 < statistics.min() <= statistics.max() <= 1 << 34:
        raise FormatError("damaged model: its statistics are out of range")
    return statistics


def _read_splits(array: ArrayReader, count: int) -> NDArray[np.int32]:
    """An array that would be empty is left out of a model."""
    return array("splits", np.uint16, count).astype(np.int32) if count else np.zeros(0, np.int32)
