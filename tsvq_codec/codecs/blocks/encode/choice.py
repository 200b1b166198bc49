"""Chooses the subtree, and the scale of the escapes, that best meet a limit on bytes or error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook, Setting
from tsvq_codec.codecs.blocks.encode.ladder import climb

Measure = Callable[[Setting], tuple[float, float]]  # gives mean squared error and bytes

_SCALE_OCTAVES = np.arange(-1, 17, 1 / 256)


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
    """Rungs go up towards the limit: to larger subtrees for bytes, to smaller ones for an error."""

    def __init__(self, book: Codebook, limit: Limit, raw: bool, blocks: int) -> None:
        self._limit, self._last = limit, len(book.tree.splits)
        depths, self._errors = book.expected(np.arange(self._last + 1, dtype=np.int32))
        bits = depths if raw else np.append(0, np.cumsum(book.tree.split_rates("entropy")))
        usual = (np.maximum(bits, 0) + 0.1) * blocks / 8 if limit.on_bytes else self._errors[::-1]
        self._heights = np.maximum.accumulate(np.log(usual + 1e-3))
        start = np.searchsorted(self._heights, math.log(max(limit.most, 1e-9)))
        self._start, self._slope = min(int(start), self._last), 1.0

    def choose(self, measure: Measure) -> Setting | None:
        """The best setting that was tried and kept to the limit. A later call starts from there."""
        limit, costs = self._limit, {}

        def load(setting: Setting) -> float:
            result = measure(setting)
            if (share := limit.share(*result)) <= 1:
                costs[setting] = limit.cost(*result)
            return share

        found, self._slope = climb(
            self._heights, lambda rung: load(self._at(rung)), self._start, self._slope, limit.enough
        )
        self._start = found or 0
        if found is None and limit.on_bytes:  # even the root needs too many escapes
            self._move_scale(self._at(0), load)
        elif found is not None and found < self._last and load(self._at(found)) < limit.enough:
            # One split is too large a change: more escapes make up for it in the smaller subtree.
            self._move_scale(self._at(found + (not limit.on_bytes)), load)
        return min(costs, key=costs.__getitem__, default=None)

    def _at(self, rung: int) -> Setting:
        splits = rung if self._limit.on_bytes else self._last - rung
        return Setting.for_error(splits, self._errors[splits])

    def _move_scale(self, setting: Setting, load: Callable[[Setting], float]) -> None:
        octaves = _SCALE_OCTAVES[::-1] if self._limit.on_bytes else _SCALE_OCTAVES
        start = np.abs(octaves - math.log2(max(setting.escape_scale, 0.5)) + 0.25).argmin()
        climb(
            _SCALE_OCTAVES,
            lambda rung: load(Setting(setting.splits, 2 ** float(octaves[rung]))),
            int(start),
            0.3,
            self._limit.enough,
        )
