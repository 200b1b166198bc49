"""The trees behind a transform model's tables, kept in the model for those who study it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import Arrays
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model
from tsvq_codec.tree.tree import Tree, bisectors

# Trees are grown on values within so many steps. Past a scalar tree, codewords are a step apart.
VECTOR_REACH = 4
SCALAR_REACH = 3.5
_LENGTHS = {"vector": 4, "scalar": 1}


def _planes(codewords: Floats) -> Floats:
    return bisectors(codewords[1::2], codewords[2::2])


def tree_arrays(kind: str, trees: Sequence[Tree], samples: Sequence[Floats]) -> Arrays:
    """Each tree's splits end with -1. A node has its samples' count and error, and its codeword."""
    trees = [
        replace(tree, planes=_planes(tree.codewords)).measured(own) if len(own) else tree
        for tree, own in zip(trees, samples, strict=True)
    ]
    nodes = [np.column_stack([tree.counts, tree.distortions, tree.codewords]) for tree in trees]
    return {
        f"{kind} tree splits": np.concatenate([[*tree.splits, -1] for tree in trees]).astype("<i2"),
        f"{kind} tree nodes": np.vstack(nodes).astype("<f4"),
    }


def read_trees(model: Model, kind: str) -> list[Tree]:
    """One for each class of this kind: "vector" or "scalar"."""
    all_splits = model.array(f"{kind} tree splits", "<i2", None).astype(np.int32)
    ends = np.flatnonzero(all_splits < 0) + 1
    rows = model.array(
        f"{kind} tree nodes", "<f4", 2 * len(all_splits) - len(ends), 2 + _LENGTHS[kind]
    )
    trees = []
    for marked in np.split(all_splits, ends)[:-1]:
        splits = marked[:-1]
        if (splits > 2 * np.arange(len(splits))).any() or len(set(splits)) < len(splits):
            raise FormatError("damaged model: its splits do not make a tree")
        nodes, rows = np.split(rows, [2 * len(splits) + 1])
        codewords = nodes[:, 2:].copy()
        planes = _planes(codewords)
        trees.append(Tree(splits, planes, codewords, *nodes[:, :2].T.astype(np.float64, order="C")))
    return trees
