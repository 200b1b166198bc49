"""The tree of a class of residuals, as a model holds it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.trees.tree import Nodes, Tree, Vectors, bisectors

SLOT_BITS = 16  # a tree's frequencies sum to 2 to this power
CODEWORD_UNIT = 1 / 64  # of the step
ZERO_LEAF, NONZERO_BRANCH = 1, 2  # the root's children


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
    def codewords(self) -> Vectors:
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

    def half(self, slope: float, vectors: float, error: float) -> Tree:
        """The half tree, from its statistics in training. The counts cover one sign."""
        return self._from_leaves(self.half_splits, self.twins[:, 0], slope, vectors, error)

    def whole(self, slope: float, vectors: float, error: float) -> Tree:
        """No plane decides between zero and the two halves, so the first two splits are forks."""
        return replace(self._from_leaves(self.splits, np.s_[:], slope, vectors, error), forks=2)

    def _from_leaves(
        self, splits: Nodes, nodes: Any, slope: float, vectors: float, error: float
    ) -> Tree:
        """A branch's codeword is the mean of the leaves below it. Decoders need none of this.

        A plane lies where distance + slope * bits is the same for both children. Its normal has
        length 1, so that a search can compare how close a vector is to different planes.
        """
        counts = self.frequencies[nodes] * (vectors / (1 << SLOT_BITS))
        words = self.codewords[nodes]
        energies = np.einsum("ij,ij->i", words, words) + error
        moments = np.column_stack([np.ones(len(words)), energies, words]) * counts[:, None]
        totals = Tree(splits, words, words, counts, counts).totals(moments)
        counts, means = totals[:, 0], totals[:, 2:] / totals[:, :1]
        distortions = totals[:, 1] - counts * np.einsum("ij,ij->i", means, means)
        planes = bisectors(means[1::2], means[2::2])
        planes[:, -1] += slope * np.log2(counts[1::2] / counts[2::2]) / 2
        planes /= np.sqrt(np.einsum("ij,ij->i", planes[:, :-1], planes[:, :-1]))[:, None] + 1e-6
        return Tree(splits, planes, means.astype(np.float32), counts, distortions)
