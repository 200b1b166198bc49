"""The error of an approximation, in a form that adds up over slices, groups and files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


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


def pooled_psnr(parts: Sequence[Quality]) -> float | None:
    """With each error against its own series' peak, so that a wide range flatters no other."""
    relative = sum(part.squared_error / max(part.peak, 1) ** 2 for part in parts)
    return 10 * math.log10(sum(part.samples for part in parts) / relative) if relative else None
