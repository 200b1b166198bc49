"""Makes the integer frequencies that the entropy coder needs out of counts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def quantize_counts(counts: ArrayLike, bits: int) -> NDArray[np.int64]:
    """Frequencies near the counts' shares that sum to ``2**bits``. None is zero."""
    shares = np.asarray(counts, np.float64) + 1e-9
    rare = np.zeros(len(shares), bool)
    ideal = shares * (1 << bits) / shares.sum()
    while (ideal < 1 - 1e-9).any():
        rare |= ideal < 1
        ideal = np.where(rare, 1, shares * ((1 << bits) - rare.sum()) / shares[~rare].sum())
    frequencies: NDArray[np.int64] = np.maximum(ideal.astype(np.int64), 1)
    gains = shares * np.log1p(1 / frequencies)
    frequencies[np.argsort(-gains, kind="stable")[: (1 << bits) - frequencies.sum()]] += 1
    return frequencies
