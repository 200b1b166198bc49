"""What the scans of JPEG Lossless and JPEG-LS have in common: each codes some of the channels."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader


def read_channels(reader: Reader, uncoded: set[int]) -> tuple[int, ...]:
    """A scan's channels, which are taken out of `uncoded`."""
    channels = tuple(reader.counted())
    if not channels or len(set(channels) & uncoded) != len(channels):
        raise FormatError("damaged: a scan names the wrong channels")
    uncoded.difference_update(channels)
    return channels


def scan_values(
    values: NDArray[np.uint16], channels: tuple[int, ...], point_transform: int
) -> NDArray[np.uint16]:
    """What a scan codes, as rows x columns x its own channels."""
    if channels != tuple(range(values.shape[2])):
        values = np.ascontiguousarray(values[:, :, channels])
    return values >> np.uint16(point_transform) if point_transform else values
