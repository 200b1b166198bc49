"""One quiet class's codebook of four-component vectors, and its frequency table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import TABLE_BITS
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.trees.tree import Reals, Tree

MOST_LEAVES = 48


@dataclass(frozen=True, eq=False)
class VectorClass:
    leaves: Reals  # the codewords, the likeliest first; that one is zero
    counts: Reals  # theirs, and then the escape's

    @classmethod
    def of(cls, tree: Tree) -> "VectorClass":
        nodes = tree.leaves[np.argsort(-tree.counts[tree.leaves], kind="stable")]
        leaves = tree.codewords[nodes].astype(np.float64)
        leaves[0] = 0
        return cls(leaves, np.append(tree.counts[nodes], 1e-3 * tree.counts[0]))

    def refined(self, vectors: Floats, chosen: NDArray[Any]) -> "VectorClass":
        """One Lloyd step, after the encoder has given these vectors these symbols."""
        counts = np.bincount(chosen, None, len(self.counts)).astype(np.float64)
        sums = np.column_stack([np.bincount(chosen, part, len(counts)) for part in vectors.T])
        leaves = (sums[:-1] + self.leaves) / (counts[:-1, None] + 1)
        leaves[0] = 0
        return replace(self, leaves=leaves, counts=counts)

    def table(self) -> dict[str, NDArray[Any]]:
        return {
            "vector sizes": np.array([len(self.counts)], "<u2"),
            "vector frequencies": quantize_counts(self.counts + 0.3, TABLE_BITS).astype("<u2"),
            "vector codewords": np.vstack([self.leaves, np.zeros(4)]).astype("<f4"),
        }
