"""Takes a tile's planes through the closed loop and the filter, for the encoder and the decoder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.estimator_kernel import Filter
from tsvq_codec.codecs.tree.estimators import FixedWeights, Floats, Network
from tsvq_codec.codecs.tree.loop_kernel import PathLog
from tsvq_codec.codecs.tree.tiles import Tile
from tsvq_codec.cuts import even_ranges
from tsvq_codec.vectors.background import Pixels

# The step that each code stands for: 64 to an octave, from a quarter of a grey level up.
CODES_AN_OCTAVE = 64
STEPS = np.ldexp(np.arange(64, 128), np.arange(-8, 12)[:, None]).ravel().astype(np.float32)
UNIT_STEP = 2 * CODES_AN_OCTAVE  # the code of 1, which is a plain codebook's only step


def run_segments(estimator: Any, tile: Tile, step_codes: Sequence[int]) -> None:
    """Run a loop or a filter over a plane. Each step holds for an equal run of diagonals."""
    segments = even_ranges(tile.layout.count, len(step_codes))
    for segment, code in zip(segments, step_codes, strict=True):
        estimator.run(segment.start, segment.stop, STEPS[code])


class ClosedLoop:
    """One tile's way from paths to pixels. Planes are numbered by slice, then channel."""

    def __init__(self, book: Codebook, tile: Tile) -> None:
        self._book, self._tile = book, tile
        self.log = PathLog(tile.count * (1 + len(book.forest.gains)))
        self.planes: dict[int, Floats] = {}  # skewed, as they are before the filter
        self.step_codes: list[Sequence[int]] = []  # of each plane's segments

    def run(
        self, kind: Any, code_plane: Callable[[int, Any], Sequence[int]], out: Pixels | None
    ) -> None:
        """Code every plane, and write the pixels to `out`. Without that, `planes` are all kept.

        `code_plane` gets a plane's number and a new loop of this `kind`. It runs the loop, and
        returns the step codes that it used.
        """
        book, tile = self._book, self._tile
        slices, channels = tile.shape[:2]
        for index in range(slices):
            for plane in range(index * channels, (index + 1) * channels):
                self.planes[plane] = tile.layout.new_plane()
                loop = kind(
                    tile.layout,
                    tile.hidden_counts[plane],
                    *self.predictor_of(plane),
                    book.forest,
                    tile.level_range,
                    self.log,
                    plane * tile.hidden_counts[0].size,
                )
                self.step_codes.append(code_plane(plane, loop))
                if book.filters:
                    tile.layout.extend(self.planes[plane])
            # A slice is filtered once the next one is there, and is needed by the two after it.
            if out is not None and index > 0:
                self._write(index - 1, out)
                for plane in range((index - 2) * channels, (index - 1) * channels):
                    self.planes.pop(plane, None)
        if out is not None:
            self._write(slices - 1, out)

    def predictor_of(self, plane: int) -> tuple[FixedWeights | Network, list[Floats]]:
        """The weights, and the planes that they read: this, and the two slices before."""
        channels, predictors = self._tile.shape[1], self._book.predictors
        if plane >= channels and len(predictors) > 1:
            last = plane - channels
            before = last - channels if last >= channels else last
            return predictors[1], [self.planes[number] for number in (plane, last, before)]
        weights = predictors[0]
        if isinstance(weights, FixedWeights) and not len(weights.taps):
            # Such codewords are pixels, and not levels.
            weights = replace(weights, offset=-self._tile.value_range[0])
        return weights, [self.planes[plane]]

    def filter_of(self, plane: int) -> tuple[Network, list[Floats]]:
        """The network, and the planes that it reads: this, and the slices on either side."""
        (slices, channels, _, _), filters = self._tile.shape, self._book.filters
        if slices == 1 or len(filters) == 1:
            return filters[0], [self.planes[plane]]
        before, after = plane - channels, plane + channels
        if before < 0:
            before = after
        if after >= slices * channels:
            after = before
        return filters[1], [self.planes[number] for number in (plane, before, after)]

    def _write(self, index: int, out: Pixels) -> None:
        tile, channels, levels = self._tile, self._tile.shape[1], []
        for plane in range(index * channels, (index + 1) * channels):
            if self._book.filters:
                levels.append(tile.layout.new_levels())
                counts = tile.hidden_counts[plane]
                post_filter = Filter(tile.layout, counts, *self.filter_of(plane), levels[-1])
                run_segments(post_filter, tile, self.step_codes[plane])
            else:
                levels.append(tile.layout.straighten(self.planes[plane]))
        tile.restore(levels, out[index])
