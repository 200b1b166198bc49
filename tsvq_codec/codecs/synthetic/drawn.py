"""Codes a group of one channel in which text and graphics recur. `drawn_kernel` does the work."""

from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.codecs.synthetic.drawn_kernel import MARGIN, DrawnCoder
from tsvq_codec.entropy import rans_kernel
from tsvq_codec.errors import FormatError
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Reader, Writer


def write_drawn(writer: Writer, pixels: Pixels) -> None:
    rows, columns = pixels.shape[2:]
    coder, before = DrawnCoder(columns), _blank(rows, columns)
    for picture in pixels[:, 0]:
        plane, row = np.pad(picture.astype(np.uint16), MARGIN), 0
        while row < rows:
            stop, intervals = coder.code(plane, before, row, rows, None)
            writer.unsigned(stop - row)
            writer.counted(rans_kernel.encode(intervals))
            row = stop
        before = plane


def read_drawn(reader: Reader, shape: Shape, dtype: np.dtype[Any]) -> Pixels:
    _, channels, rows, columns = shape
    if channels > 1 or is_wide(dtype):
        raise FormatError("damaged: a drawn group must have one channel of 8 or 16 bits")
    pixels: Pixels = np.empty(shape, dtype)
    coder, before = DrawnCoder(columns), _blank(rows, columns)
    for picture in pixels[:, 0]:
        plane, row = _blank(rows, columns), 0
        while row < rows:
            stop = row + reader.unsigned(rows - row, least=1)
            decoder = rans_kernel.Decoder(reader.counted())
            row, _ = coder.code(plane, before, row, stop, decoder)
            decoder.finish()
        picture[:], before = plane[MARGIN:-MARGIN, MARGIN:-MARGIN], plane
    reader.end()
    return pixels


def _blank(rows: int, columns: int) -> Pixels:
    return np.zeros((rows + 2 * MARGIN, columns + 2 * MARGIN), np.uint16)
