"""What the encoder needs to find a vector's leaf: the trees' planes, and what each leaf costs."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsvq_codec.codecs.tree.codebook import ClassCodebook, PlainCodebook
from tsvq_codec.codecs.tree.estimators import Floats
from tsvq_codec.codecs.tree.forest import NONZERO_BRANCH, ZERO_LEAF, MirroredTree
from tsvq_codec.trees.tree import Nodes, Reals, Tree, bisectors

# The squared error, in steps, that one bit is worth. A uniform quantizer of step 1 has this slope.
SLOPE = 0.115
_BIAS_GAIN = 3.0
_BEAM = 0.3  # a wider beam gains a thousandth
# With classes, a block gets an escape where that takes more off its squared error than it costs.
_ESCAPE_BITS, _ESCAPE_BITS_A_PIXEL = 14, 4


@dataclass(frozen=True, eq=False)
class Search:
    """The rules of a `SearchLoop`."""

    children: Nodes  # of each node of the forest
    planes: Floats  # of each split, by half its first child's number
    bits: Floats  # of each node as a leaf
    starts: Nodes  # for each tree: the node where descent begins,
    zero_leaves: Nodes  # the leaf with the zero codeword,
    quiet_energies: Floats  # the squared length up to which no other leaf can be better,
    slopes: Floats  # and the distortion that a bit is worth
    tolerance: float  # the squared error above which a block gets an escape
    escape_step: int = 1
    beam: float = 0  # the squared margin, over the slope, within which a second path is followed
    bias_gain: float = 0  # see `SearchLoop._track_bias`
    power: float = 2.0  # of the distance, as a distortion

    @classmethod
    def of_subtree(cls, book: PlainCodebook, splits: int, escape_scale: float) -> "Search":
        """Plain descent to the nearer child, with escapes for errors above `escape_scale`."""
        planes = book.tree.planes if splits else np.zeros((1, 1), np.float32)
        root, never = np.zeros(1, np.int32), np.full(1, -1, np.float32)
        return cls(
            book.children(splits),
            planes,
            np.zeros(2 * splits + 1, np.float32),
            root,
            root,
            never,
            never,
            # An escape costs some 10 bits a pixel, which pays once the error is about one step.
            tolerance=book.k * escape_scale**2,
            escape_step=max(1, round(min(escape_scale, 65535))),
        )

    @staticmethod
    @lru_cache(4)
    def of_classes(book: ClassCodebook, raw: bool) -> "Search":
        planes, bits, quiet_energies = [], [], []
        for tree, slope in zip(whole_trees(book), book.statistics[:, 0], strict=True):
            costs = leaf_bits(tree, raw)
            planes += [tree.planes, np.zeros((1, book.k + 1), np.float32)]
            bits += [costs, np.zeros(1)]
            quiet_energies.append(_quiet_energy(tree, slope * costs) if book.power == 2 else 0)
        roots = book.forest.roots[:-1]
        escape_bits = _ESCAPE_BITS + _ESCAPE_BITS_A_PIXEL * book.k
        escape_cost = _power_slopes(np.array([SLOPE]), book)[0] * escape_bits
        return Search(
            book.forest.children,
            np.concatenate(planes),
            np.concatenate(bits, dtype=np.float32),
            roots + NONZERO_BRANCH,
            roots + ZERO_LEAF,
            np.array(quiet_energies, np.float32),
            _power_slopes(book.statistics[:, 0], book),
            tolerance=float(escape_cost ** (2 / book.power)),
            beam=_BEAM if book.power == 2 else math.inf,
            bias_gain=_BIAS_GAIN,
            power=book.power,
        )


def _power_slopes(slopes: Floats | Reals, book: ClassCodebook) -> Floats:
    """What a bit is worth in distance ** power, at the usual distance for each slope."""
    usual = book.k * slopes / (2 * math.log(2))
    return np.asarray(slopes * book.power / 2 * usual ** (book.power / 2 - 1), np.float32)


def leaf_bits(tree: Tree, raw: bool) -> Reals:
    """What each node costs as a leaf: exactly if raw, and else very nearly."""
    return np.asarray(tree.depths if raw else np.log2(tree.counts[0] / tree.counts), np.float64)


def whole_trees(book: ClassCodebook) -> list[Tree]:
    """Each class's whole tree, with the counts and distortions of training."""
    return [
        _whole_tree(tree, slope, vectors, error)
        for tree, (slope, vectors, error) in zip(
            book.classes.trees, book.statistics.tolist(), strict=True
        )
    ]


def _whole_tree(mirrored: MirroredTree, slope: float, vectors: float, error: float) -> Tree:
    """A model holds only leaves. A branch's codeword is the mean of those below it.

    A plane lies where distance + slope * bits is the same for both children. Its normal has
    length 1, so that the beam can compare how close a vector is to different planes.
    """
    counts = mirrored.frequencies * (vectors / mirrored.frequencies.sum())
    words = mirrored.codewords
    energies = np.einsum("ij,ij->i", words, words) + error
    moments = np.column_stack([np.ones(len(words)), energies, words]) * counts[:, None]
    totals = Tree(mirrored.splits, words, words, counts, counts).totals(moments)
    counts, means = totals[:, 0], totals[:, 2:] / totals[:, :1]
    distortions = totals[:, 1] - counts * np.einsum("ij,ij->i", means, means)
    planes = bisectors(means[1::2], means[2::2])
    planes[:, -1] += slope * np.log2(counts[1::2] / counts[2::2]) / 2
    planes /= np.sqrt(np.einsum("ij,ij->i", planes[:, :-1], planes[:, :-1]))[:, None] + 1e-6
    return Tree(mirrored.splits, planes, means.astype(np.float32), counts, distortions)


def _quiet_energy(tree: Tree, penalties: Reals) -> float:
    """The squared distance from zero to the nearest point at which another leaf is as good."""
    others = tree.leaves[1:]
    lengths = np.linalg.norm(tree.codewords[others], axis=1) + 1e-6
    distances = (lengths**2 + penalties[others] - penalties[ZERO_LEAF]) / (2 * lengths)
    return float(max(distances.min(), 0) ** 2)
