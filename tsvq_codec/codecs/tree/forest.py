"""A model's trees, with their nodes numbered through, and the rule that gives a block its tree."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.estimators import Floats, Integers
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_TREE_DEPTH
from tsvq_codec.models.model import Model
from tsvq_codec.trees.tree import Nodes

SLOT_BITS = 16  # a tree's frequencies sum to 2 to this power
CODEWORD_UNIT = 1 / 64  # of the step
ZERO_LEAF, NONZERO_BRANCH = 1, 2  # the root's children in a mirrored tree
MOST_TREES = 128
MOST_REFINEMENTS = 3
_LEAST_SPAN_BITS = 9
_MOST_GAIN = 4096
_MOST_LEAVES = 32000  # of all the half trees, so that every leaf can be a symbol


def check_splits(splits: Nodes) -> None:
    """Refuse splits that are not those of a tree, or make too deep a one."""
    if (splits > 2 * np.arange(len(splits))).any() or np.bincount(splits, minlength=1).max() > 1:
        raise FormatError("damaged model: a tree is not valid")
    nodes = splits
    for _ in range(MAX_TREE_DEPTH):
        nodes = splits[(nodes[nodes > 0] - 1) >> 1]
        if not len(nodes):
            return
    raise LimitError(f"a tree may have depth {MAX_TREE_DEPTH}")


@dataclass(frozen=True, eq=False)
class MirroredTree:
    """A tree in which every codeword has its negative, so that a model need hold only half.

    The root parts the zero codeword from the others, and the next split is the sign. Below that
    stand the *half tree* and its mirror image, with their splits in turn.
    """

    half_splits: Nodes
    half_codewords: NDArray[np.int16]  # of its leaves, in CODEWORD_UNIT
    half_frequencies: NDArray[np.uint16]  # the zero codeword has what these leave, twice over

    @cached_property
    def twins(self) -> Nodes:
        """Each node of the half tree, as a node of the whole and as its mirror image."""
        split, side = np.divmod(np.arange(2 * len(self.half_splits)), 2)
        positive = 5 + 4 * split + side
        return np.vstack([(3, 4), np.column_stack([positive, positive + 2])]).astype(np.int32)

    @cached_property
    def twin_leaves(self) -> Nodes:
        return np.delete(self.twins, self.half_splits, axis=0)

    @cached_property
    def splits(self) -> Nodes:
        return np.append([0, NONZERO_BRANCH], self.twins[self.half_splits]).astype(np.int32)

    @cached_property
    def codewords(self) -> Floats:
        """Of each node, in steps; zero where it is not a leaf."""
        codewords = np.zeros((2 * len(self.splits) + 1, self.half_codewords.shape[1]), np.float32)
        half = self.half_codewords * np.float32(CODEWORD_UNIT)
        codewords[self.twin_leaves[:, 0]], codewords[self.twin_leaves[:, 1]] = half, -half
        return codewords

    @cached_property
    def frequencies(self) -> NDArray[np.int64]:
        """Of each node; zero where it is not a leaf."""
        frequencies = np.zeros(len(self.codewords), np.int64)
        frequencies[self.twin_leaves] = self.half_frequencies[:, None]
        frequencies[ZERO_LEAF] = (1 << SLOT_BITS) - frequencies.sum()
        return frequencies


@dataclass(frozen=True, eq=False)
class SymbolIndex:
    """The rANS symbols of all the trees. Slots are numbered through the trees too.

    Each tree's slots are cut into a few spans for each of its leaves. The general tables of the
    entropy coder cut all alike, which for trees of such different sizes would overflow the cache.
    """

    leaves: Nodes  # of each symbol
    starts: NDArray[np.uint32]  # each symbol's first slot, and then the end
    guesses: NDArray[np.uint16]  # the first symbol of each span
    guides: Integers  # for each tree: its first span, and log2 of the slots in one


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of the classes, in order, and last the refining tree if any class uses one.

    Each tree is followed by one unused node. So a first child is always odd, as in a single tree.
    """

    splits: tuple[Nodes, ...]  # of each tree, in its own numbering
    codewords: Floats  # of every node
    frequencies: NDArray[np.int64] | None = None  # of every node, where they are fixed
    class_table: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((1, 1, 1), np.uint8))
    # How many paths in the refining tree follow a path in each tree, and their codewords' factors,
    # from the last path back.
    refinements: Integers = field(default_factory=lambda: np.zeros(1, np.int32))
    gains: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    @cached_property
    def roots(self) -> Nodes:
        """Each tree's first node, and then the number of nodes."""
        return np.cumsum([0] + [2 * len(splits) + 2 for splits in self.splits], dtype=np.int32)

    @cached_property
    def children(self) -> Nodes:
        """Each node's first child, which the second follows; 0 for a leaf."""
        children = np.zeros(self.roots[-1], np.int32)
        for root, splits in zip(self.roots, self.splits, strict=False):
            children[root + splits] = root + 2 * np.arange(len(splits)) + 1
        return children

    def tree_of(self, nodes: Nodes) -> NDArray[np.uint8]:
        owners = np.arange(len(self.splits), dtype=np.uint8).repeat(np.diff(self.roots))
        return owners.take(nodes)

    @cached_property
    def symbols(self) -> SymbolIndex:
        assert self.frequencies is not None
        leaves = np.flatnonzero(self.frequencies).astype(np.int32)
        lengths = self.frequencies[leaves]
        ends = np.cumsum(lengths)
        sizes = np.array([len(splits) + 1 for splits in self.splits])
        span_bits = np.clip(np.frexp(sizes)[1] + 1, _LEAST_SPAN_BITS, SLOT_BITS).astype(np.int64)
        firsts = np.cumsum(1 << span_bits) - (1 << span_bits)
        # Each span stores the symbol at its first slot. This counts the spans of each symbol.
        shifts = np.repeat(SLOT_BITS - span_bits, sizes)
        spans = (-(ends - lengths) >> shifts) - (-ends >> shifts)
        return SymbolIndex(
            leaves,
            np.append(0, ends).astype(np.uint32),
            np.arange(len(leaves), dtype=np.uint16).repeat(spans),
            np.column_stack([firsts, SLOT_BITS - span_bits]).astype(np.int32),
        )


@dataclass(frozen=True, eq=False)
class Classes:
    """A mirrored tree for each class of blocks, as a model holds them."""

    trees: tuple[MirroredTree, ...]
    table: NDArray[np.uint8]  # the class at each of a predictor's coordinates
    refinements: Integers
    gains: Floats

    @cached_property
    def forest(self) -> Forest:
        unused = np.zeros_like(self.trees[0].codewords[:1])
        return Forest(
            tuple(tree.splits for tree in self.trees),
            np.concatenate([part for tree in self.trees for part in (tree.codewords, unused)]),
            np.concatenate([part for tree in self.trees for part in (tree.frequencies, [0])]),
            self.table,
            self.refinements,
            self.gains,
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "sizes": np.array([len(tree.half_codewords) for tree in self.trees], np.uint16),
            "splits": np.concatenate([tree.half_splits for tree in self.trees]).astype(np.uint16),
            "codewords": np.concatenate([tree.half_codewords for tree in self.trees]),
            "frequencies": np.concatenate([tree.half_frequencies for tree in self.trees]),
            "classes": self.table,
            "refinements": self.refinements.astype(np.uint8),
            "gains": self.gains,
        }

    @classmethod
    def read(cls, model: Model, k: int) -> "Classes":
        sizes = model.array("sizes", np.uint16, None).astype(np.int64)
        leaves = int(sizes.sum())
        if len(sizes) > MOST_TREES or leaves > _MOST_LEAVES:
            raise LimitError(f"a model may have {MOST_TREES} trees and {2 * _MOST_LEAVES} leaves")
        codewords = model.array("codewords", np.int16, leaves, k)
        frequencies = model.array("frequencies", np.uint16, leaves)
        table = model.array("classes", np.uint8, None, None, None)
        refinements = model.array("refinements", np.uint8, len(sizes)).astype(np.int32)
        splits, gains = np.zeros(0, np.int32), np.zeros(0, np.float32)
        if leaves > len(sizes):
            splits = model.array("splits", np.uint16, leaves - len(sizes)).astype(np.int32)
        if refinements.any():
            gains = model.array("gains", np.float32, int(refinements.max()))
        if not (
            sizes.min() > 0
            and table.max() < len(sizes)
            and len(gains) <= MOST_REFINEMENTS
            and ((gains >= 1) & (gains <= _MOST_GAIN)).all()
            and frequencies.min() > 0
        ):
            raise FormatError("damaged model: its classes are not valid")
        trees = []
        for number, (start, end) in enumerate(pairwise([0, *np.cumsum(sizes).tolist()])):
            half_splits = splits[start - number : end - number - 1]
            check_splits(half_splits)
            if 2 * int(frequencies[start:end].sum()) >= 1 << SLOT_BITS:
                raise FormatError("damaged model: its frequencies do not add up")
            trees.append(MirroredTree(half_splits, codewords[start:end], frequencies[start:end]))
        return cls(tuple(trees), table, refinements, gains)
