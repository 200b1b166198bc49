"""What an encoder is given and gives back. Here it is chosen which pixels the canvas hides."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tsvq_codec.codecs.canvas import Canvas, Range
from tsvq_codec.codecs.quality import SliceErrors
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import (
    Mask,
    Padding,
    Pixels,
    extent,
    find_background,
    find_flat_area,
)

Mode = Literal["lossy", "bounded", "lossless"]

# A transform codes a constant area almost for nothing. So in lossy coding a mask pays only if the
# area's outline is a sharp step, of at least this share of the range.
_LOSSY_STEP = 1 / 16
_THREAD_WORTHY = 1 << 18  # samples in a slice; on smaller ones, threads only wait for the GIL


@dataclass(frozen=True)
class GroupInput:
    """A group as the encoder sees it. `pixels` is C-contiguous and in native byte order."""

    pixels: Pixels
    canvas: Canvas
    background: Mask | None  # left out of peak and error; always hidden too
    value_range: Range | None  # outside the background; None if there is nothing else

    @classmethod
    def of(
        cls, pixels: Pixels, padding: Padding, mode: Mode = "lossy", threads: int = 1
    ) -> "GroupInput":
        """Choose what to hide. A "lossless" group has no background, and must be coded exactly."""
        padding = None if mode == "lossless" else padding
        slices = [pixels[index : index + 1] for index in range(len(pixels))]
        threads = threads if pixels[0].size >= _THREAD_WORTHY else 1
        areas = thread_map(lambda one: _SliceAreas.of(one, padding, mode), slices, threads)
        hidden = background = _stack([each.background for each in areas])
        if any(each.hidden is not each.background for each in areas):
            hidden = _stack([each.hidden for each in areas])
        low, high = _union([each.shown_range for each in areas]) or (0, 0)
        ranges = tuple(each.shown_range or (low, high) for each in areas)
        if mode == "lossless" or set(ranges) == {(low, high)}:
            ranges = ()
        inner = padding if padding and low < padding[0] <= padding[1] < high else None
        hidden_ranges = [ends for each in areas for ends in each.hidden_ranges]
        values = () if hidden is None else _hidden_values(pixels, hidden, hidden_ranges)
        canvas = Canvas(pixels.shape, pixels.dtype, low, high, inner, hidden, values, ranges)
        return cls(pixels, canvas, background, _union([each.value_range for each in areas]))

    def errors(self, decoded: Pixels, threads: int = 1) -> SliceErrors:
        """The error of finished pixels."""
        return SliceErrors.of(self.pixels, decoded, self.background, threads)


class _SliceAreas(NamedTuple):
    """The areas of one slice that are kept exact, and the ranges inside and outside them."""

    background: Mask | None
    hidden: Mask | None  # the background or, where there is none, a flat area
    value_range: Range | None
    shown_range: Range | None
    hidden_ranges: list[Range | None]  # of each channel

    @classmethod
    def of(cls, one: Pixels, padding: Padding, mode: Mode) -> "_SliceAreas":
        hidden = background = None if mode == "lossless" else find_background(one, padding)
        shown_range = value_range = extent(one, background)
        if background is None and value_range:
            least_step = (value_range[1] - value_range[0]) * _LOSSY_STEP if mode == "lossy" else 0
            if (area := find_flat_area(one[0], least_step)) is not None:
                hidden = area[None, None]
                if one.shape[1] > 1:
                    hidden = hidden.repeat(one.shape[1], axis=1)
                shown_range = extent(one, hidden)
        hidden_ranges = [
            None if hidden is None else extent(plane, hidden[0, channel], True)
            for channel, plane in enumerate(one[0])
        ]
        return cls(background, hidden, value_range, shown_range, hidden_ranges)


def _stack(masks: list[Mask | None]) -> Mask | None:
    some = next((mask for mask in masks if mask is not None), None)
    if some is None or len(masks) == 1:
        return some
    return np.concatenate([np.zeros_like(some) if mask is None else mask for mask in masks])


def _union(ranges: list[Range | None]) -> Range | None:
    ends = [end for each in ranges for end in each or ()]
    return (min(ends), max(ends)) if ends else None


def _hidden_values(
    pixels: Pixels, hidden: Mask, ranges: list[Range | None]
) -> tuple[int, ...] | Pixels:
    if any(low < high for low, high in filter(None, ranges)):
        return pixels[hidden]
    usual = next(filter(None, ranges))
    return tuple((each or usual)[0] for each in ranges)


@dataclass(frozen=True)
class Coded:
    """A method's bytes, and the finished pixels that they decode to."""

    data: bytes
    pixels: Pixels
    errors: SliceErrors | None  # None when the pixels are exact
    remark: str = ""  # for the user, where the goal was missed harmlessly
