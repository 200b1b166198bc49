"""Writes and reads a stack of masks. Repeated and symmetric ones cost least."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.entropy import rans_kernel
from tsvq_codec.entropy.mask_kernel import MaskCoder, symmetric
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader, Writer

# A plane's kind. To _CODED is added 1 if only the top half is coded, and 2 if only the left half.
_EMPTY, _REPEATED, _CODED = 0, 1, 2


def write_masks(writer: Writer, masks: NDArray[np.bool_]) -> None:
    """Write planes x rows x columns, whose shape the reader must know."""
    coder, kinds = MaskCoder(None), []
    before = _blank(*masks.shape[1:])
    for plane in masks.view(np.uint8):
        if not plane.view(bool).any():
            kinds.append(_EMPTY)
        elif kinds and np.array_equal(plane, before):
            kinds.append(_REPEATED)
        else:
            top_half, left_half = symmetric(plane)
            kinds.append(_CODED + top_half + 2 * left_half)
            coder.code(plane, before, *_coded_shape(kinds[-1], *plane.shape))
        before = plane
    for first, second in zip(kinds[::2], [*kinds[1::2], _EMPTY], strict=False):
        writer.unsigned(first + 8 * second)
    writer.counted(rans_kernel.encode(coder.intervals()))


def read_masks(reader: Reader, planes: int, rows: int, columns: int) -> NDArray[np.bool_]:
    pairs = [reader.unsigned(63) for _ in range(0, planes, 2)]
    kinds = [kind for pair in pairs for kind in (pair % 8, pair // 8)]
    if max(kinds) > _CODED + 3 or any(kinds[planes:]):
        raise FormatError("damaged: unknown kind of mask")
    decoder = rans_kernel.Decoder(reader.counted())
    coder = MaskCoder(decoder)
    masks = np.zeros((planes, rows, columns), np.uint8)
    before = _blank(rows, columns)
    for kind, plane in zip(kinds, masks, strict=False):
        if kind == _REPEATED:
            plane[:] = before
        elif kind != _EMPTY:
            coder.code(plane, before, *_coded_shape(kind, rows, columns))
        before = plane
    decoder.finish()
    return masks.view(bool)


def _blank(rows: int, columns: int) -> NDArray[np.uint8]:
    """What stands before the first plane. It takes the memory of one row."""
    return np.broadcast_to(np.zeros(columns, np.uint8), (rows, columns))


def _coded_shape(kind: int, rows: int, columns: int) -> tuple[int, int]:
    left_half, top_half = divmod(kind - _CODED, 2)
    return (rows + 1) // 2 if top_half else rows, (columns + 1) // 2 if left_half else columns
