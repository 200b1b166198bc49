"""What the encoder needs to find a vector's leaf: the trees' planes, and what each leaf costs."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.codebook import ClassCodebook, PlainCodebook
from tsvq_codec.codecs.tree.encode.leaves_kernel import BeamSearch, LeafSearch, TrellisSearch
from tsvq_codec.codecs.tree.encode.paths import parents_and_depths
from tsvq_codec.codecs.tree.estimators import Floats
from tsvq_codec.trees.mirrored import SLOT_BITS, ZERO_LEAF
from tsvq_codec.trees.tree import Nodes, Reals, Tree

# The encoder spends a bit wherever it lowers the squared error by SLOPE * step ** 2. A uniform
# quantizer of that step has this slope.
SLOPE = 0.115
_BIAS_GAIN = 3.0
# With classes, a block gets an escape where that takes more off its squared error than it costs.
_ESCAPE_BITS, _ESCAPE_BITS_A_PIXEL = 14, 4


_RULES = np.dtype("i4, i4, f4, f4, f4, f4")  # `Rules` in leaves_kernel.pxd


@dataclass(frozen=True, eq=False)
class Descent:
    """The rules of a `LeafSearch`."""

    children: Nodes  # of each node
    planes: Floats  # of each split, by half its first child's number


@dataclass(frozen=True, eq=False)
class MirroredDescent(Descent):
    """The rules of a `MirroredSearch`. Its nodes are those of the half trees, numbered through."""

    words: Floats  # of each node: its codeword, and then its bits as a leaf
    rules: NDArray[Any]  # of each tree
    power: float  # of the distance, as a distortion

    @classmethod
    def of(cls, book: ClassCodebook, raw: bool) -> "MirroredDescent":
        halves, firsts = half_trees(book), book.forest.roots[:-1]
        slopes, bits = book.statistics[:, 0], node_bits(book, raw)
        # As in the forest, an unused node after each tree keeps every first child odd.
        roots = np.cumsum([0] + [len(half.counts) + 1 for half in halves], dtype=np.int32)
        children = np.zeros(roots[-1], np.int32)
        planes = np.zeros((roots[-1] // 2, book.k + 1), np.float32)
        words = np.zeros((roots[-1], book.k + 1), np.float32)
        for half, tree, root, first in zip(halves, book.classes.trees, roots, firsts, strict=False):
            nodes = slice(root, root + len(half.counts))
            children[root + half.splits] = root + half.children[half.splits]
            planes[root // 2 :][: len(half.splits)] = half.planes
            words[nodes, :-1], words[nodes, -1] = half.codewords, bits[first + tree.twins[:, 0]]
        zero_bits = bits[firsts + ZERO_LEAF]

        # How far from zero the nearest point lies at which a leaf is as good as zero.
        lengths = np.sqrt(np.einsum("ij,ij->i", words[:, :-1], words[:, :-1])) + 1e-6
        owners = np.arange(len(halves)).repeat(np.diff(roots))
        extra_costs = slopes[owners] * (words[:, -1] - zero_bits[owners])
        distances = (lengths**2 + extra_costs) / (2 * lengths)
        distances[children > 0], distances[roots[1:] - 1] = np.inf, np.inf
        each = book.classes.trees_a_class
        reach = np.minimum.reduceat(distances, roots[:-1:each]).repeat(each)
        quiet_energies = np.square(np.maximum(reach, 0)) * (book.power == 2)
        weights = 1 / _power_slopes(slopes, book)
        roots = roots[:-1]
        rules = roots, firsts + ZERO_LEAF, zero_bits, weights, quiet_energies, 1 / lengths[roots]
        return cls(children, planes, words, np.rec.fromarrays(rules, _RULES), book.power)


@dataclass(frozen=True, eq=False)
class Search:
    """The rules of a `SearchLoop`."""

    kind: Any  # `LeafSearch`, or a subclass
    descent: Descent
    tolerance: float  # the squared error above which a block gets an escape
    escape_step: int = 1
    bias_gain: float = 0  # see `SearchLoop._track_bias`

    @classmethod
    def of_subtree(cls, book: PlainCodebook, splits: int, escape_scale: float) -> "Search":
        """Plain descent to the nearer child, with escapes for errors above `escape_scale`."""
        planes = book.tree.planes if splits else np.zeros((1, 1), np.float32)
        return cls(
            LeafSearch,
            Descent(book.children(splits), planes),
            # An escape costs some 10 bits a pixel, which pays once the error is about one step.
            tolerance=book.k * escape_scale**2,
            escape_step=max(1, round(min(escape_scale, 65535))),
        )

    @staticmethod
    @lru_cache(4)
    def of_classes(book: ClassCodebook, raw: bool) -> "Search":
        escape_bits = _ESCAPE_BITS + _ESCAPE_BITS_A_PIXEL * book.k
        escape_cost = _power_slopes(np.array([SLOPE]), book)[0] * escape_bits
        return Search(
            TrellisSearch if book.classes.has_trellis else BeamSearch,
            MirroredDescent.of(book, raw),
            tolerance=float(escape_cost ** (2 / book.power)),
            bias_gain=_BIAS_GAIN,
        )

    def leaf_search(self, k: int, most_vectors: int) -> Any:
        """A new `LeafSearch`, which only one thread may use."""
        return self.kind(self.descent, k, most_vectors)


def _power_slopes(slopes: Floats | Reals, book: ClassCodebook) -> Floats:
    """What a bit is worth in distance ** power, at the usual distance for each slope."""
    usual = book.k * slopes / (2 * math.log(2))
    return np.asarray(slopes * book.power / 2 * usual ** (book.power / 2 - 1), np.float32)


def leaf_bits(tree: Tree, raw: bool) -> Reals:
    """What each node costs as a leaf: exactly if raw, and else very nearly."""
    return np.asarray(tree.depths if raw else np.log2(tree.counts[0] / tree.counts), np.float64)


def node_bits(book: ClassCodebook, raw: bool) -> Floats:
    """What each leaf of the forest costs. The other nodes' numbers mean nothing."""
    assert book.forest.frequencies is not None
    if raw:
        return parents_and_depths(book.forest)[1].astype(np.float32)
    return np.asarray(SLOT_BITS - np.log2(np.maximum(book.forest.frequencies, 1), dtype=np.float32))


def half_trees(book: ClassCodebook) -> list[Tree]:
    rows = book.statistics.tolist()
    return [tree.half(*row) for tree, row in zip(book.classes.trees, rows, strict=True)]


def whole_trees(book: ClassCodebook) -> list[Tree]:
    rows = book.statistics.tolist()
    return [tree.whole(*row) for tree, row in zip(book.classes.trees, rows, strict=True)]
