# mypy: ignore-errors
"""Makes a plane smaller, so that subsampled colour can be predicted from the brightness."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.coefficients.layout import Floats, load, store

from tsvq_codec.codecs.coefficients.planes import ACROSS, DOWN

Index = cython.typedef(cython.Py_ssize_t)
Float = cython.typedef(cython.float)
Matrix = cython.typedef(cython.pointer[cython.const[Float]])

LARGEST = cython.declare(Float, 32767)
NATURAL = cython.declare(uint8_t[64], (8 * DOWN + ACROSS).tolist())  # each place's, row by row
PLACES = cython.declare(uint8_t[64], np.argsort(8 * DOWN + ACROSS).tolist())


@cython.cfunc
@cython.inline
@cython.nogil
def _multiply(out: cython.pointer[Float], left: Matrix, right: Matrix) -> cython.void:
    y: Index
    k: Index
    for y in range(8):
        total: Floats = load(right) * left[8 * y]
        for k in range(1, 8):
            total = total + load(right + 8 * k) * left[8 * y + k]
        store(out + 8 * y, total)


def shrink(plane: object, rows: Index, columns: Index, merges: np.ndarray) -> np.ndarray:
    """Dequantized blocks, each from the low frequencies of the plane's blocks that it covers.

    `merges` has the matrices that join 1, 2 and 4 blocks into one.
    """
    blocks: cython.const[int16_t][:, :, :, ::1] = plane.values
    down: Index = (2 * blocks.shape[1] >= 3 * rows) + (blocks.shape[1] >= 3 * rows)  # log2
    across: Index = (2 * blocks.shape[2] >= 3 * columns) + (blocks.shape[2] >= 3 * columns)
    matrices: Float[:, :, ::1] = np.array([merges[down], merges[across].T], order="C")
    parts = cython.declare(uint8_t[64])  # the block and the place from which each number comes
    places = cython.declare(uint8_t[64])
    steps = cython.declare(Float[64])
    k: Index
    for k in range(64):
        parts[k] = (k // 8 >> 3 - down << across) + (k % 8 >> 3 - across)
        places[k] = PLACES[8 * (k // 8 % (8 >> down)) + k % (8 >> across)]
        steps[k] = plane.form.steps[places[k]]
    result = np.empty((blocks.shape[0], rows, columns, 64), np.int16)
    out: int16_t[:, :, :, ::1] = result
    covered = cython.declare(cython.pointer[cython.const[int16_t]][16])
    shorts = cython.declare(int16_t[64])
    block = cython.declare(Float[64])
    half_done = cython.declare(Float[64])
    most: Float = LARGEST
    picture: Index
    row: Index
    column: Index
    with cython.nogil:
        for picture in range(blocks.shape[0]):
            for row in range(rows):
                for column in range(columns):
                    for k in range(1 << down + across):
                        y: Index = min((row << down) + (k >> across), blocks.shape[1] - 1)
                        x: Index = min((column << across) + k % (1 << across), blocks.shape[2] - 1)
                        covered[k] = cython.address(blocks[picture, y, x, 0])
                    for k in range(64):
                        shorts[k] = covered[parts[k]][places[k]]
                    for k in range(64):
                        block[k] = shorts[k] * steps[k]
                    _multiply(half_done, cython.address(matrices[0, 0, 0]), block)
                    _multiply(block, half_done, cython.address(matrices[1, 0, 0]))
                    for k in range(64):
                        shorts[k] = cython.cast(int32_t, clip(block[k], -most, most))
                    for k in range(64):
                        out[picture, row, column, k] = shorts[NATURAL[k]]
    return result
