"""Entropy-codes the leaves of a subtree, by the counts that training found.

A tree may have half as many leaves as a table has slots, and each needs one at least. So the rare
leaves share one symbol in the first table, and a second table tells them apart.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.trees.tree import Nodes
from tsvq_codec.wire import Bytes

_BITS = 16
_RARE = 4096  # a leaf is rare below one vector in so many


class LeafCode:
    @staticmethod
    @lru_cache(8)
    def of(book: PlainCodebook, splits: int) -> "LeafCode":
        """The files of a batch mostly share a subtree."""
        return LeafCode(book, splits)

    def __init__(self, book: PlainCodebook, splits: int) -> None:
        leaves = np.flatnonzero(book.children(splits) == 0)
        counts = book.tree.counts[leaves].astype(np.int64)
        rare = counts * _RARE < counts.sum()
        common = np.append(counts[~rare], counts[rare].sum())
        tables = [common, counts[rare]] if rare.any() else [counts]
        self._frequencies = np.concatenate([_frequencies(table) for table in tables])
        self._tables = rans_kernel.Tables(self._frequencies, np.array([*map(len, tables)]), _BITS)
        self._other = len(common) - 1  # the symbol that the rare leaves share
        self._leaves = np.concatenate([leaves[~rare], [0], leaves[rare]]).astype(np.int32)
        self._symbols = np.zeros(2 * splits + 1, np.int32)
        self._symbols[leaves[~rare]] = np.arange(self._other)
        self._symbols[leaves[rare]] = np.arange(self._other + 1, len(self._leaves))

    def write(self, leaves: Nodes) -> bytes:
        symbols = self._symbols.take(leaves)
        both = np.concatenate([np.minimum(symbols, self._other), symbols[symbols > self._other]])
        return bytes(rans_kernel.encode(self._tables.intervals.take(both)))

    def read(self, data: Bytes, count: int) -> Nodes:
        decoder = rans_kernel.Decoder(data)
        symbols = decoder.read(self._tables, np.zeros(count, np.int32))
        rare = np.flatnonzero(symbols == self._other)
        symbols[rare] = decoder.read(self._tables, np.ones(len(rare), np.int32))
        decoder.finish()
        leaves: Nodes = self._leaves.take(symbols)
        return leaves


def _frequencies(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """One slot each, and the rest by rounding the running total down: integers only."""
    ends = np.cumsum(counts) * ((1 << _BITS) - len(counts)) // counts.sum()
    return np.asarray(np.diff(ends, prepend=0) + 1)
