"""The nested subtrees of a plain codebook, and the choice of one to meet a limit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tsvq_codec.codecs.rate_search import search_rate
from tsvq_codec.codecs.tree.closed_loop import UNIT_STEP
from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.codecs.tree.encode.quantize import Original, Quantized, quantize
from tsvq_codec.codecs.tree.encode.search import Search
from tsvq_codec.trees.tree import Nodes, Reals
from tsvq_codec.vectors.background import Pixels

_NARROW = 3  # times less range than in training


_SCALE_OCTAVES = np.arange(-1, 17, 1 / 256)
_ESCAPE_SLOPE = 0.4  # bytes fall, and the error rises, about as the escapes' scale to this power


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


Measure = Callable[[Setting], tuple[float, float]]  # gives mean squared error and bytes


@dataclass(frozen=True)
class Limit:
    most: float
    on_bytes: bool  # or else on the mean squared error

    @property
    def enough(self) -> float:
        """The share of the limit at which to stop looking: within 2.5%, or 0.18 dB."""
        return 0.975 if self.on_bytes else 0.96

    def share(self, error: float, size: float) -> float:
        return (size if self.on_bytes else error) / max(self.most, 1e-9)

    def cost(self, error: float, size: float) -> float:
        """What is to be least within the limit."""
        return error if self.on_bytes else size


class Chooser:
    """Settings are ranked towards the limit: larger subtrees for bytes, smaller for an error."""

    def __init__(self, subtrees: Subtrees, limit: Limit, raw: bool, blocks: int) -> None:
        tree = subtrees.book.tree
        self._limit, self._last = limit, len(tree.splits)
        depths, self._errors = subtrees.expected(np.arange(self._last + 1, dtype=np.int32))
        bits = depths if raw else np.append(0, np.cumsum(tree.split_rates("entropy")))
        usual = (np.maximum(bits, 0) + 0.1) * blocks / 8 if limit.on_bytes else self._errors[::-1]
        # A small increment breaks ties between subtrees.
        self._scale = np.maximum.accumulate(np.log2(usual + 1e-3)) + 1e-9 * np.arange(len(usual))
        start = np.searchsorted(self._scale, math.log2(max(limit.most, 1e-9)))
        self._start, self._slope = min(int(start), self._last), 1.0

    def choose(self, measure: Measure) -> Setting | None:
        """The best setting that was tried and kept to the limit. A later call starts from there."""
        limit, costs = self._limit, {}

        def share_of(setting: Setting) -> tuple[float, None]:
            result = measure(setting)
            if (share := limit.share(*result)) <= 1:
                costs[setting] = limit.cost(*result)
            return share, None

        found = search_rate(
            lambda rank: share_of(self._at(rank)),
            self._scale,
            self._start,
            self._slope,
            limit.enough,
        )
        self._start, self._slope = (found.index, found.slope) if found else (0, self._slope)
        if found is None and limit.on_bytes:  # even the root needs too many escapes
            self._move_escapes(self._at(0), share_of)
        elif found is not None and found.index < self._last and found.share < limit.enough:
            # One split is too large a change: more escapes make up for it in the smaller subtree.
            smaller = found.index if limit.on_bytes else found.index + 1
            self._move_escapes(self._at(smaller), share_of)
        return min(costs, key=costs.__getitem__, default=None)

    def _at(self, rank: int) -> Setting:
        splits = rank if self._limit.on_bytes else self._last - rank
        return Setting.for_error(splits, self._errors[splits])

    def _move_escapes(
        self, setting: Setting, share_of: Callable[[Setting], tuple[float, None]]
    ) -> None:
        start = np.abs(_SCALE_OCTAVES - math.log2(max(setting.escape_scale, 0.5)) + 0.25).argmin()
        search_rate(
            lambda index: share_of(Setting(setting.splits, 2 ** float(_SCALE_OCTAVES[index]))),
            _SCALE_OCTAVES,
            int(start),
            -_ESCAPE_SLOPE if self._limit.on_bytes else _ESCAPE_SLOPE,
            self._limit.enough,
        )
