"""The nested subtrees of a plain codebook, and what each gave in training."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tsvq_codec.codecs.tree.closed_loop import UNIT_STEP
from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.codecs.tree.encode.original import Original
from tsvq_codec.codecs.tree.encode.quantize import Quantized, quantize
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.trees.tree import Nodes, Reals
from tsvq_codec.vectors.background import Pixels

_NARROW = 3  # times less range than in training


@dataclass(frozen=True)
class Setting:
    """The encoder's choices: a subtree, and how large an error must be to be corrected."""

    splits: int
    escape_scale: float  # the corrections' unit, before it is rounded

    @classmethod
    def for_error(cls, splits: int, mean_squared_error: float) -> "Setting":
        """With the step of a uniform quantizer that has this error."""
        return cls(splits, (12 * mean_squared_error) ** 0.5)

    def quantize(
        self, book: PlainCodebook, original: Original, out: Pixels, keep_vectors: bool = False
    ) -> Quantized:
        search = Search.of_subtree(book, self.splits, self.escape_scale)
        steps = [UNIT_STEP] * len(original.tile.hidden_counts)
        return quantize(book, search, original, steps, out, keep_vectors)


@dataclass(frozen=True)
class Subtrees:
    book: PlainCodebook

    @staticmethod
    @lru_cache(4)
    def of(book: PlainCodebook) -> "Subtrees":
        return Subtrees(book)

    @cached_property
    def rates(self) -> Reals:
        """The expected depth of each subtree, by the nodes' counts."""
        return np.concatenate([[0], np.cumsum(self.book.tree.split_rates("depth"))])

    def spread(self, count: int) -> list[int]:
        """Up to so many subtrees, from the root to the whole tree, at even steps of rate."""
        wanted = np.linspace(0, self.rates[-1], count)
        return [int(splits) for splits in np.unique(np.searchsorted(self.rates, wanted))]

    def expected(self, splits: int | Nodes) -> tuple[Any, Any]:
        """The expected depth and mean squared error of subtrees, on the training images."""
        known, depths, errors = self.book.curve.T
        at, known = self.rates[splits], self.rates[known.astype(int)]
        return np.interp(at, known, depths), np.expm1(np.interp(at, known, np.log1p(errors)))

    def setting(self, splits: int) -> Setting:
        """A subtree, with escapes to suit its usual error."""
        return Setting.for_error(splits, self.expected(splits)[1])

    def as_trained(self, span: int) -> Setting:
        """The whole tree. The usual error would swamp a far narrower image, so that gets less."""
        whole = self.setting(len(self.book.tree.splits))
        narrowing = min(_NARROW * span / max(self.book.peak, 1), 1)
        return Setting(whole.splits, whole.escape_scale * narrowing)
