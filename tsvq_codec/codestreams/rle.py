"""DICOM's RLE (PS3.5 annex G); see docs/format/rle.md.

The standard leaves open where packets end, and encoders differ in habit. So each choice is
predicted from its context, and a recipe lists the wrong predictions, from which the next learn.
"""

import struct
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.rle_kernel import PacketModel
from tsvq_codec.limits import MAX_RLE_EXCEPTIONS
from tsvq_codec.wire import Bytes, Reader

HEADER = struct.Struct("<16I")  # the number of segments, and where each starts
LAST_ACTION = 130


def byte_planes(values: NDArray[np.uint16], sample_bytes: int) -> list[NDArray[np.uint8]]:
    """What the segments hold: each channel's high bytes, if it has any, and then its low bytes."""
    return [
        (values[:, :, channel] >> (8 * byte)).astype(np.uint8)
        for channel in range(values.shape[2])
        for byte in reversed(range(sample_bytes))
    ]


def encode(parameters: Reader, values: NDArray[np.uint16], threads: int) -> Bytes:
    model, segments, allowed = PacketModel(), [], MAX_RLE_EXCEPTIONS
    for plane in byte_planes(values, parameters.unsigned(2, least=1)):
        count = parameters.unsigned(min(allowed, plane.size))
        allowed -= count
        gaps = np.array([parameters.unsigned(plane.size) for _ in range(count)], np.int64)
        actions = [parameters.unsigned(LAST_ACTION) for _ in range(count)]
        places = np.cumsum(gaps + 1) - 1
        segment = model.encode(plane, places, np.array(actions, np.uint8))
        segments.append(segment + b"\0" * (len(segment) % 2))
    starts = list(accumulate(map(len, segments[:-1]), initial=HEADER.size))
    return b"".join([HEADER.pack(len(starts), *starts, *[0] * (15 - len(starts))), *segments])
