"""Full search and Lloyd iteration: the flat quantizer against which a tree's loss is measured."""

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.errors import UsageError
from tsvq_codec.trees.search_kernel import nearest_codewords
from tsvq_codec.trees.tree import Nodes, Reals, Vectors, as_vectors

_MOST_PRODUCTS = 1 << 32  # about a second's work


def nearest(codewords: ArrayLike, vectors: ArrayLike, penalties: ArrayLike = 0) -> Nodes:
    """For each vector, the index of the codeword with the least squared distance plus penalty."""
    codewords, vectors = as_vectors(codewords), as_vectors(vectors)
    if vectors.shape[1:] != codewords.shape[1:]:
        raise UsageError("the vectors are not as long as the codewords")
    penalties = np.full(len(codewords), penalties, np.float32)
    indices: Nodes = nearest_codewords(codewords, penalties, vectors)
    return indices


def nearest_distortion(codewords: ArrayLike, vectors: ArrayLike) -> float:
    """The mean squared distance to the nearest codeword; of a sample, where both sets are large."""
    codewords, vectors = as_vectors(codewords), as_vectors(vectors)
    vectors = vectors[:: len(vectors) * codewords.size // _MOST_PRODUCTS | 1]
    errors = vectors - codewords[nearest(codewords, vectors)]
    return float(np.square(errors, dtype=np.float64).sum() / len(vectors))


def lloyd(
    codewords: ArrayLike, vectors: ArrayLike, iterations: int = 20, slope: float = 0.0
) -> tuple[Vectors, Reals]:
    """Refined codewords and their counts. A codeword that no vector chooses stays where it is.

    With a slope, vectors choose by squared distance + slope * bits from the second round on.
    """
    words, vectors = as_vectors(codewords).copy(), as_vectors(vectors)
    counts = np.ones(len(words))
    for _ in range(iterations):
        chosen = nearest(words, vectors, -slope * np.log2(np.maximum(counts, 0.5)))
        counts = np.bincount(chosen, minlength=len(words)).astype(np.float64)
        sums = np.column_stack([np.bincount(chosen, part, len(words)) for part in vectors.T])
        words[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    return words, counts
