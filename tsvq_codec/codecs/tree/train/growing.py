"""Grows, prunes and refines the mirrored tree of one class."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.tree.encode.search import SLOPE
from tsvq_codec.codecs.tree.estimators import Floats
from tsvq_codec.codecs.tree.forest import MOST_REFINEMENTS
from tsvq_codec.codecs.tree.train import spread
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.mirrored import (
    CODEWORD_UNIT,
    NONZERO_BRANCH,
    SLOT_BITS,
    ZERO_LEAF,
    MirroredTree,
)
from tsvq_codec.trees.pruning import prune
from tsvq_codec.trees.tree import Reals, Tree, Vectors

_REFINING_BITS = 6.4  # what one path in the refining tree adds, about
# A tree needs more than 2 ** bits leaves, so one path may take only so many bits. A model for a low
# rate seldom meets busy blocks, and can be smaller.
_PATH_BITS_AT_NO_RATE, _PATH_BITS_A_RATE, _MOST_PATH_BITS = 7, 4, 11
_COARSENING = 0.9  # by a little less than the branch's bit, since unused leaves cost nothing
_ODD_ZEROS = 0.1  # of the even states' zeros, to start with; the odd states come to have few
_ENOUGH_VECTORS = 20_000  # for a covariance
_UNSEEN_COUNT = 0.3  # is added to every leaf's
_OVERGROWTH = 0.6  # of the slope, before pruning
_MAX_DEPTH = 30
_MIN_CELL = 4
_FOLD_ROUNDS = 4
_MOST_CODEWORD = 32767


def refining_gain(k: int) -> float:
    """The factor by which one path in the refining tree shrinks the error."""
    return float(2 ** (_REFINING_BITS / k))


def refining_gains(k: int, refinements: NDArray[np.int32]) -> Floats:
    """The factors of the refining tree's codewords, from the last path back."""
    return np.asarray(refining_gain(k) ** np.arange(refinements.max()), np.float32)


def squared_slope(refinements: int, k: int) -> float:
    """The squared error that a bit is worth in a tree that so many refining paths follow."""
    return float(SLOPE * refining_gain(k) ** (2 * refinements))


def refinements_for(bits: float, rate: float) -> int:
    """How many refining paths vectors of so many bits get, in a model for `rate` bits a pixel."""
    most_bits = min(_PATH_BITS_AT_NO_RATE + _PATH_BITS_A_RATE * rate, _MOST_PATH_BITS)
    return min(max(math.ceil((bits - most_bits) / _REFINING_BITS), 0), MOST_REFINEMENTS)


def ideal_bits(vectors: Vectors) -> float:
    """What a vector would take if these were Gaussian. The widest few are left out."""
    vectors = vectors[:: len(vectors) // _ENOUGH_VECTORS + 1]
    energies = np.square(vectors).sum(axis=1)
    usual = vectors[energies <= np.quantile(energies, 0.98)].astype(np.float64)
    variances = np.linalg.eigvalsh(usual.T @ usual / len(usual))
    return float(np.log2(1 + variances / spread.FLOOR).sum() / 2)


@dataclass(frozen=True)
class GrownTree:
    """Half a tree, for the vectors that are not coded as zero."""

    half: Tree
    zeros: float  # how many vectors are
    slope: float  # the squared error that a bit is worth

    def pruned(self, leaf_price: float) -> "GrownTree":
        """The best subtree if each leaf costs so many bits, which also keeps rare ones out."""
        half, price = self.half, leaf_price * self.slope
        priced = replace(half, distortions=half.distortions + price)
        half = prune(priced, slope=self.slope, by="entropy")
        return replace(self, half=replace(half, distortions=half.distortions - price))

    def leftovers(self, vectors: Vectors) -> Vectors:
        """What the tree leaves of these vectors, up to sign."""
        folded = _folded(vectors, self.half.codewords[0])
        return np.asarray(folded - self.half.codewords[self.half.search(folded)])

    def mirrored(self) -> MirroredTree:
        leaves = self.half.leaves
        return with_leaves(
            self.half.splits, self.half.codewords[leaves], self.half.counts[leaves], self.zeros
        )

    def pair(self) -> tuple[MirroredTree, MirroredTree]:
        """The two trees with which a class starts in a trellis.

        Each one's half tree is this tree with its mirror image, moved by a quarter of a cell along
        the two widest axes. With their own images that makes four sets, which interleave.
        """
        whole = self.mirrored()
        leaves = np.flatnonzero(whole.frequencies)[1:]
        words, counts = whole.codewords[leaves], whole.frequencies[leaves].astype(np.float64)
        second, first = np.linalg.eigh((words.T * counts) @ words)[1].T[-2:]
        quarter, zeros = math.sqrt(self.slope / SLOPE) / 4, whole.frequencies[ZERO_LEAF]
        splits = whole.splits[1:] - NONZERO_BRANCH
        return (
            with_leaves(splits, words + quarter * (first + second), counts, zeros),
            with_leaves(splits, words + quarter * (first - second), counts, zeros * _ODD_ZEROS),
        )


def coarsening(k: int) -> float:
    """Of the slope, for a tree that a trellis is made from. The branch takes one of its bits."""
    return float(_COARSENING * 4 ** (1 / k))


def grow_tree(
    vectors: Vectors,
    is_zero: NDArray[np.bool_],
    slope: float,
    max_leaves: int,
    training: Training,
) -> GrownTree:
    """Grow on each vector or its negative, whichever lies on the positive side of one plane."""
    k, moving = vectors.shape[1], vectors[~is_zero]
    if not len(moving):
        moving = np.full((1, k), math.sqrt(slope / SLOPE), np.float32)
    some = moving[:: len(moving) // _ENOUGH_VECTORS + 1].astype(np.float64)
    normal = np.linalg.eigh(some.T @ some)[1][:, -1]
    for _ in range(_FOLD_ROUNDS):
        normal = np.where(some @ normal < 0, -1, 1) @ some
    half = grow(
        _folded(moving, normal),
        slope=slope * _OVERGROWTH if training.prune else slope,
        max_leaves=max_leaves,
        max_depth=_MAX_DEPTH,
        min_cell=_MIN_CELL,
        seed=training.seed,
    )
    return GrownTree(half, float(np.count_nonzero(is_zero)), slope)


def _folded(vectors: Vectors, normal: Floats | Reals) -> Vectors:
    return np.asarray(vectors * np.where(vectors @ normal < 0, -1, 1).astype(np.float32)[:, None])


def with_leaves(
    half_splits: NDArray[np.int32], codewords: Floats | Reals, counts: Reals, zeros: float
) -> MirroredTree:
    """With codewords and counts rounded as a model holds them. A count is of both signs."""
    units = np.clip(np.rint(codewords / CODEWORD_UNIT), -_MOST_CODEWORD, _MOST_CODEWORD)
    frequencies = quantize_counts(np.append(counts, zeros) + _UNSEEN_COUNT, SLOT_BITS - 1)[:-1]
    return MirroredTree(half_splits, units.astype(np.int16), frequencies.astype(np.uint16))


def lloyd_step(tree: MirroredTree, counts: Reals, sums: Reals, overshoot: float) -> MirroredTree:
    """Move each leaf to the mean of the vectors that chose it, or `overshoot` times as far."""
    positive, negative = tree.twin_leaves.T
    totals, codewords = counts[positive] + counts[negative], tree.codewords[positive]
    # The old codeword counts as one vector, so that an unused leaf stays where it is.
    means = (sums[positive] - sums[negative] + codewords) / (totals[:, None] + 1)
    codewords = codewords + overshoot * (means - codewords)
    return with_leaves(tree.half_splits, codewords, totals, counts[ZERO_LEAF])
