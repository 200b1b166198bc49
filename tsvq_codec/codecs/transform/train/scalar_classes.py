"""One class's scalar codebook: its magnitudes alternate between the trellis's two quantizers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.codebook import TABLE_BITS, WIDEST_ESCAPE
from tsvq_codec.codecs.transform.encode.search_tables import SEARCHED_RANKS
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.trees.tree import Reals, Tree

TREE_SLOPE = 0.06  # low, since the trellis needs leaves about one step apart, and no dead zone
MOST_LEAVES = 4
_MOST_DIRECT = 15
_RANKS = 1 << 13  # that are counted


@dataclass(frozen=True, eq=False)
class ScalarClass:
    leaves: Reals  # in order, from zero
    counts: Reals  # of each rank, in the even and in the odd table

    @classmethod
    def of(cls, tree: Tree, magnitudes: Floats) -> "ScalarClass":
        leaves = np.sort(tree.codewords[tree.leaves, 0]).astype(np.float64)
        leaves[0] = 0
        ranks = [np.minimum((magnitudes + odd + 0.8) // 2, _RANKS - 1) for odd in (0, 1)]
        return cls(leaves, np.array([np.bincount(r.astype(int), None, _RANKS) for r in ranks]))

    def magnitudes(self, ranks: NDArray[Any], odd: Any) -> Reals:
        places = np.maximum(2 * ranks - odd, 0)
        leaf = np.minimum(places, len(self.leaves) - 1)
        return np.asarray(self.leaves[leaf] + (places - leaf))

    def refined(self, magnitudes: Floats, ranks: NDArray[Any], odd: NDArray[Any]) -> "ScalarClass":
        """One Lloyd step, after the trellis has given these magnitudes these ranks."""
        leaf = np.clip(2 * ranks - odd, 0, len(self.leaves) - 1)
        near = ranks <= 4  # further out, the error of a codeword says little
        misses = (magnitudes - self.magnitudes(ranks, odd)) * near
        sums, counts = (np.bincount(leaf, part, len(self.leaves)) for part in (misses, near))
        leaves = self.leaves + sums / (counts + 100)
        leaves[0] = 0
        totals = np.bincount(odd * _RANKS + np.minimum(ranks, _RANKS - 1), None, 2 * _RANKS)
        return replace(self, leaves=leaves, counts=totals.reshape(2, _RANKS).astype(np.float64))

    def table(self, odd: int) -> dict[str, NDArray[Any]]:
        """Signed leaves for the common ranks, then escapes for ever wider spans of the others."""
        counts = self.counts[odd] + 1e-3 * 0.5 ** np.minimum(np.arange(_RANKS), 99)
        tails = np.cumsum(counts[::-1])[::-1] / counts.sum()
        direct = int(np.clip(np.count_nonzero(tails > 1e-3) - 1, 1, _MOST_DIRECT))
        reach = max(np.count_nonzero(tails > 2e-5), SEARCHED_RANKS + 16 * tails[1:].sum())
        starts, widths = [direct + 1], list[int]()
        while starts[-1] < reach:
            usual = bool(tails[min(starts[-1], _RANKS - 1)] > 1e-3)
            widths.append(max(starts[-1].bit_length() - 1 - 2 * usual, 1))
            starts.append(starts[-1] + (1 << widths[-1]))
        signed = np.arange(-direct, direct + 1)
        ranks = np.concatenate([abs(signed), starts])
        beyond = np.append(tails, 0)[np.minimum(starts, _RANKS)]
        shares = counts[abs(signed)] / counts.sum() / (1 + (signed != 0))
        shares = np.concatenate([shares, -np.diff(beyond, append=0)])
        signs = np.concatenate([np.sign(signed), np.ones(len(starts))])
        return {
            "scalar sizes": np.array([len(ranks)], "<u2"),
            "scalar frequencies": quantize_counts(1e6 * np.maximum(shares, 0), TABLE_BITS).astype(
                "<u2"
            ),
            "scalar values": (signs * self.magnitudes(ranks, odd)).astype("<f4"),
            "scalar ranks": ranks.astype("<u2"),
            "scalar widths": np.array([0] * len(signed) + [*widths, WIDEST_ESCAPE], "u1"),
        }
