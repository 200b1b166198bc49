"""Measures the error of an approximation, in a form that adds up over slices, groups and files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.peak import span_of
from tsvq_codec.threads import map_parts
from tsvq_codec.vectors import background_kernel
from tsvq_codec.vectors.background import Mask, Padding, Pixels, extent, find_background


@dataclass(frozen=True)
class Quality:
    """Peak and error leave out the background that `find_background` finds."""

    squared_error: int
    samples: int
    max_error: int
    peak: int  # the range of values that the original image or series uses

    @classmethod
    def total(cls, parts: Iterable["Quality"]) -> "Quality":
        parts = list(parts)
        return cls(
            sum(part.squared_error for part in parts),
            sum(part.samples for part in parts),
            max((part.max_error for part in parts), default=0),
            max((part.peak for part in parts), default=0),
        )

    @property
    def rmse(self) -> float:
        return math.sqrt(self.squared_error / max(self.samples, 1))

    @property
    def psnr(self) -> float | None:
        """In dB; None where there is no error."""
        return 20 * math.log10(max(self.peak, 1) / self.rmse) if self.squared_error else None


class SliceErrors(NamedTuple):
    """Each slice's error, over the samples that are not background."""

    squared: NDArray[np.int64]
    samples: NDArray[np.int64]
    largest: NDArray[np.int64]

    @classmethod
    def of(
        cls, original: Pixels, other: Pixels, background: Mask | None, threads: int = 1
    ) -> "SliceErrors":
        """Of two arrays of slices x channels x rows x columns, which agree in the background."""
        if original.shape != other.shape:
            raise ValueError("the two arrays differ in shape")
        common, size = np.result_type(original, other), original[0].size

        def measure(part: slice) -> NDArray[np.int64]:
            first = np.ascontiguousarray(original[part], common).reshape(-1, size)
            second = np.ascontiguousarray(other[part], common).reshape(-1, size)
            mask = None if background is None else background[part].view(np.uint8).reshape(-1, size)
            return np.asarray(background_kernel.errors(first, second, mask))

        return cls(*np.concatenate(map_parts(measure, len(original), size, threads)).T)

    @property
    def worst_mean_squared(self) -> float:
        return float((self.squared / np.maximum(self.samples, 1)).max())

    @property
    def by_slice(self) -> tuple[tuple[int, int, int], ...]:
        """The three numbers of each slice, as a `GroupHeader` holds them."""
        columns = self.squared.tolist(), self.samples.tolist(), self.largest.tolist()
        return tuple(zip(*columns, strict=True))


def measure_series(groups: Iterable[tuple[Pixels, Pixels]], padding: Padding) -> list[Quality]:
    """Each slice's error, from the (original, other) pixels of each group of one series.

    As in the encoder's own figures, a group with no error counts only towards the peak.
    """
    numbers: list[tuple[int, int, int]] = []
    ranges: list[Range | None] = []
    for original, other in groups:
        original = np.ascontiguousarray(original, original.dtype.newbyteorder("="))
        background = find_background(original, padding)
        ranges.append(extent(original, background))
        if background is not None:
            other = np.where(background, original, other)
        errors = SliceErrors.of(original, other, background)
        if errors.largest.any():
            numbers += errors.by_slice
    peak = span_of(ranges)
    return [Quality(*row, peak) for row in numbers]


def pooled_psnr(parts: Sequence[Quality]) -> float | None:
    """With each error against its own series' peak, so that a wide range flatters no other."""
    relative = sum(part.squared_error / max(part.peak, 1) ** 2 for part in parts)
    return 10 * math.log10(sum(part.samples for part in parts) / relative) if relative else None
