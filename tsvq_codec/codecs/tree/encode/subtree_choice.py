"""Chooses the subtree, and the scale of the escapes, that best meet a limit on bytes or error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.rate_search import search_rate
from tsvq_codec.codecs.tree.encode.subtrees import Setting, Subtrees

Measure = Callable[[Setting], tuple[float, float]]  # gives mean squared error and bytes

_SCALE_OCTAVES = np.arange(-1, 17, 1 / 256)
_ESCAPE_SLOPE = 0.4  # bytes fall, and the error rises, about as the escapes' scale to this power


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
