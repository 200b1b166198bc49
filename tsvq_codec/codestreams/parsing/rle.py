"""Decodes an RLE frame, and notes where its encoder ended packets."""

import numpy as np

from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed
from tsvq_codec.codestreams.rle import HEADER
from tsvq_codec.codestreams.rle_kernel import PacketModel, decode_segment
from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_RLE_EXCEPTIONS
from tsvq_codec.wire import Writer

_MOST_PADDING = 8  # bytes after a segment's last packet; more means that the frame is larger


def parse(stream: bytes, shape: FrameShape) -> Parsed:
    rows, columns, channels = shape
    count, *starts = HEADER.unpack_from(stream.ljust(HEADER.size, b"\0"))
    if count not in (channels, 2 * channels):
        raise FormatError("a frame does not match the header")
    sample_bytes, ends = count // channels, [*starts[1:count], len(stream)]
    values, model, parameters = np.zeros(shape, np.uint16), PacketModel(), Writer()
    plane, headers = np.empty((rows, columns), np.uint8), np.empty(rows * columns, np.uint8)
    parameters.unsigned(sample_bytes)
    allowed = MAX_RLE_EXCEPTIONS
    for number, (start, end) in enumerate(zip(starts, ends, strict=False)):
        segment = stream[start:end]
        used = decode_segment(segment, plane.reshape(-1), headers)
        if used < 0:
            raise FormatError("a segment is cut short")
        if len(segment[used:].rstrip(b"\0\x80")) > _MOST_PADDING:
            raise FormatError("a frame does not match the header")
        channel = values[:, :, number // sample_bytes]
        channel <<= 8
        channel |= plane
        places, actions = model.exceptions(plane, headers, min(allowed, plane.size))
        allowed -= len(places)
        gaps = np.diff(places, prepend=-1) - 1
        parameters.unsigned(len(places), *gaps.tolist(), *actions.tolist())
    return Parsed(values, bytes(parameters.data))
