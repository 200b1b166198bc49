"""How an array's axes map to those of a group: slices, channels, rows and columns."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.group_header import check_shape
from tsvq_codec.container.framing import ARRAY
from tsvq_codec.errors import FormatError, InputError, LimitError, UsageError
from tsvq_codec.limits import MAX_FRAMES
from tsvq_codec.vectors.background import Pixels


def is_stack(pixels: NDArray[Any], channel_axis: int | None) -> bool:
    """Whether `Axes` is the one to describe an array, or to say what is wrong with it."""
    spatial = pixels.ndim - (channel_axis is not None)
    return spatial < 2 or not pixels.size or (spatial <= 3 and _is_narrow(pixels))


def _is_narrow(pixels: NDArray[Any]) -> bool:
    return pixels.dtype.kind in "iu" and pixels.itemsize <= 2


class Axes(NamedTuple):
    stacked: bool  # whether there is an axis of slices
    channel_axis: int | None
    big_endian: bool

    @classmethod
    def of_array(cls, pixels: NDArray[Any], channel_axis: int | None) -> "Axes":
        spatial = pixels.ndim - (channel_axis is not None)
        if spatial not in (2, 3) or not pixels.size:
            raise InputError(
                "pixels must be rows x columns or slices x rows x columns, with channel_axis for"
                f" colour, and not empty; the shape is {pixels.shape}"
            )
        if not _is_narrow(pixels):
            raise InputError(f"pixels must be integers of 8 or 16 bits, not {pixels.dtype}")
        if channel_axis is not None:
            if not -pixels.ndim <= channel_axis < pixels.ndim:
                raise UsageError(f"channel_axis {channel_axis} is out of range")
            channel_axis %= pixels.ndim
        order = pixels.dtype.byteorder
        return cls(
            spatial == 3, channel_axis, order == ">" or (order, sys.byteorder) == ("=", "big")
        )

    @classmethod
    def of_kind(cls, kind: int) -> "Axes":
        if kind < ARRAY:
            raise InputError("this .tsvq file holds files, not an array: use decode_file")
        stacked, channel = bool(kind & 8), kind & 7
        if channel > 3 + stacked:
            raise FormatError("damaged: an unknown kind of file")
        return cls(stacked, channel - 1 if channel else None, bool(kind & 16))

    @property
    def kind(self) -> int:
        channel = 0 if self.channel_axis is None else self.channel_axis + 1
        return ARRAY | (self.big_endian << 4) | (self.stacked << 3) | channel

    def to_stack(self, pixels: Pixels) -> Pixels:
        """A view with the four axes of a group."""
        if self.channel_axis is None:
            pixels = pixels[..., None, :, :]
        else:
            pixels = np.moveaxis(pixels, self.channel_axis, -3)
        stack = pixels if self.stacked else pixels[None]
        check_shape(stack[:1].shape)
        if len(stack) > MAX_FRAMES:
            raise LimitError(f"an array may have at most {MAX_FRAMES} slices")
        return stack

    def check(self, slices: int, channels: int) -> None:
        if (slices > 1 and not self.stacked) or (channels > 1 and self.channel_axis is None):
            raise FormatError("damaged: the pixels do not fit the array's axes")
        if slices > MAX_FRAMES:
            raise LimitError(f"an array may have at most {MAX_FRAMES} slices")

    def from_stack(self, stack: Pixels) -> Pixels:
        self.check(*stack.shape[:2])
        pixels = stack if self.stacked else stack[0]
        if self.channel_axis is None:
            pixels = pixels[..., 0, :, :]
        else:
            pixels = np.moveaxis(pixels, -3, self.channel_axis)
        order = ">" if self.big_endian else "<"
        native = order == ("<" if sys.byteorder == "little" else ">")
        return np.ascontiguousarray(pixels, None if native else stack.dtype.newbyteorder("S"))
