"""A model's trees, with their nodes numbered through, and the rule that gives a block its tree."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.estimators import Floats, Integers
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.models.model import Model
from tsvq_codec.models.tree_arrays import read_mirrored_trees
from tsvq_codec.trees.mirrored import SLOT_BITS, MirroredTree
from tsvq_codec.trees.tree import Nodes

_MOST_CLASSES = 128  # with the refining tree as one of them
_TRELLIS_STATES = 8
TRELLIS_VERSION = 3  # of the model file
MOST_REFINEMENTS = 3
_LEAST_SPAN_BITS = 9
_MOST_GAIN = 4096


@dataclass(frozen=True, eq=False)
class SymbolIndex:
    """The rANS symbols of all the trees. Slots are numbered through the trees too.

    Each tree's slots are cut into a few spans for each of its leaves. The general tables of the
    entropy coder cut all alike, which for trees of such different sizes would overflow the cache.
    """

    leaves: Nodes  # of each symbol
    starts: NDArray[np.uint32]  # each symbol's first slot, and then the end
    guesses: NDArray[np.uint16]  # the first symbol of each span
    guides: Integers  # for each tree: its first span, log2 of a span's slots, and branch 0's slots


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of the classes, in order, and last the refining tree if any class uses one.

    With a trellis each of those is a pair of trees, and is known by the first one's number.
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
    has_trellis: bool = False

    @property
    def refining_tree(self) -> int:
        return len(self.splits) - 1 - self.has_trellis

    @cached_property
    def branches(self) -> NDArray[np.uint8]:
        """Of the trellis, for each node: 1 in a mirror image. Without a trellis, all are 0."""
        nodes = np.arange(self.roots[-1]) - self.roots[:-1].repeat(np.diff(self.roots))
        in_image = np.where(nodes < 5, nodes == 4, (nodes - 5) & 2 > 0)
        return np.asarray(in_image & self.has_trellis, np.uint8)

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
        halves = 2 * self.tree_of(leaves).astype(np.uint16) + self.branches[leaves]
        first_branches = np.bincount(halves, self.frequencies[leaves])[::2]
        leaves = leaves[np.argsort(halves, kind="stable")]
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
            np.column_stack([firsts, SLOT_BITS - span_bits, first_branches]).astype(np.int32),
        )


@dataclass(frozen=True, eq=False)
class Classes:
    """A mirrored tree for each class of blocks, or with a trellis two, as a model holds them."""

    trees: tuple[MirroredTree, ...]
    table: NDArray[np.uint8]  # the class's first tree, at each of a predictor's coordinates
    refinements: Integers
    gains: Floats
    has_trellis: bool = False

    @property
    def trees_a_class(self) -> int:
        return 2 if self.has_trellis else 1

    @property
    def count(self) -> int:
        return len(self.trees) // self.trees_a_class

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
            self.has_trellis,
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
            "trellis": np.array([_TRELLIS_STATES] if self.has_trellis else [], np.uint8),
        }

    @classmethod
    def read(cls, model: Model, k: int) -> "Classes":
        trees = read_mirrored_trees(model.array, k)
        table = model.array("classes", np.uint8, None, None, None)
        refinements = model.array("refinements", np.uint8, len(trees)).astype(np.int32)
        gains = np.zeros(0, np.float32)
        if refinements.any():
            gains = model.array("gains", np.float32, int(refinements.max()))
        has_trellis = model.version >= TRELLIS_VERSION and "trellis" in model.arrays
        if has_trellis and model.array("trellis", np.uint8, 1)[0] != _TRELLIS_STATES:
            raise FormatError("damaged model: its trellis is not valid")
        classes = cls(trees, table, refinements, gains, has_trellis)
        if classes.count > _MOST_CLASSES:
            raise LimitError(f"a model may have {_MOST_CLASSES} classes")
        if not (
            table.max() < len(trees)
            and not (table % classes.trees_a_class).any()
            and not len(trees) % classes.trees_a_class
            and len(gains) <= MOST_REFINEMENTS
            and ((gains >= 1) & (gains <= _MOST_GAIN)).all()
        ):
            raise FormatError("damaged model: its classes are not valid")
        return classes
