"""The tree, with what it measured on its training vectors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsvq_codec.errors import UsageError
from tsvq_codec.trees import search_kernel

Vectors = NDArray[np.float32]  # n x k
Nodes = NDArray[np.int32]
Reals = NDArray[np.float64]
RateKind = Literal["depth", "entropy"]


def as_vectors(vectors: ArrayLike) -> Vectors:
    """Contiguous n x k float32; a flat array is n scalars."""
    array = np.ascontiguousarray(vectors, np.float32)
    return array[:, None] if array.ndim == 1 else array


def bisectors(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float32]:
    """The planes that send a vector to the nearer codeword of each pair."""
    normals = right.astype(np.float64) - left
    thresholds = (normals * (left + normals / 2)).sum(axis=1)
    return np.column_stack([normals, thresholds]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root, and split i divides node ``splits[i]`` into nodes 2i + 1 and 2i + 2.

    So the first splits of a tree, however many, are one of its subtrees.
    """

    splits: Nodes
    planes: NDArray[np.float32]  # a split's normal, then threshold; above it lies the second child
    codewords: Vectors  # of each node
    counts: Reals  # the training vectors that reach each node
    distortions: Reals  # their total distortion, if that node is a leaf

    @cached_property
    def children(self) -> Nodes:
        """Each node's first child, which the second follows; 0 for a leaf."""
        children = np.zeros(len(self.codewords), np.int32)
        children[self.splits] = 2 * np.arange(len(self.splits)) + 1
        return children

    @cached_property
    def leaves(self) -> Nodes:
        return np.flatnonzero(self.children == 0).astype(np.int32)

    @cached_property
    def depths(self) -> Nodes:
        depths = [0]
        for node in self.splits.tolist():
            depths += [depths[node] + 1] * 2
        return np.array(depths, np.int32)

    @property
    def rate(self) -> float:
        """The expected depth of a leaf, in bits a vector."""
        return float(self.split_rates("depth").sum())

    @property
    def entropy(self) -> float:
        """Of the leaves, in bits a vector."""
        return float(self.split_rates("entropy").sum())

    @property
    def distortion(self) -> float:
        """The mean for a vector."""
        return float(self.distortions[self.leaves].sum() / self.counts[0])

    def split_rates(self, by: RateKind) -> Reals:
        """What each split adds to the rate."""
        if by == "depth":
            return np.asarray(self.counts[self.splits] / self.counts[0])
        return self._split_drops(self.counts * np.log2(np.maximum(self.counts, 1e-300)))

    def split_gains(self) -> Reals:
        """What each split takes off the distortion."""
        return self._split_drops(self.distortions)

    def _split_drops(self, totals: Reals) -> Reals:
        return np.asarray((totals[self.splits] - totals[1::2] - totals[2::2]) / self.counts[0])

    def search(self, vectors: ArrayLike) -> Nodes:
        """The leaf, as a node number, to which each vector descends."""
        vectors = as_vectors(vectors)
        if vectors.shape[1:] != self.codewords.shape[1:]:
            raise UsageError("the vectors are not as long as the tree's codewords")
        leaves: Nodes = search_kernel.descend(self.children, self.planes, vectors)
        return leaves

    def subtree(self, chosen: NDArray[np.integer[Any]]) -> "Tree":
        """The tree of these splits, in this order; each must come after the one above it."""
        nodes = np.concatenate([[0], (2 * chosen[:, None] + [1, 2]).ravel()])
        numbers = np.zeros(len(self.codewords), np.int32)
        numbers[nodes] = np.arange(len(nodes))
        return Tree(
            numbers[self.splits[chosen]],
            self.planes[chosen],
            self.codewords[nodes],
            self.counts[nodes],
            self.distortions[nodes],
        )

    def first(self, splits: int) -> "Tree":
        """The subtree of the first so many splits. Nodes keep their numbers."""
        return self.subtree(np.arange(splits))

    def totals(self, values: NDArray[Any]) -> Reals:
        """Each node's value (or row of values) plus those of all the nodes below it."""
        totals = values.astype(np.float64, order="C")
        search_kernel.add_upwards(self.splits, totals.reshape(len(totals), -1))
        return totals

    def measured(self, vectors: ArrayLike, power: float = 2.0) -> "Tree":
        """The same tree, with the counts and distortions of these vectors."""
        vectors = as_vectors(vectors)
        leaves = self.search(vectors)
        counts = self.totals(np.bincount(leaves, minlength=len(self.codewords)))
        distortions = search_kernel.path_distortions(
            self.splits, self.codewords, vectors, leaves, power
        )
        return replace(self, counts=counts, distortions=distortions)
