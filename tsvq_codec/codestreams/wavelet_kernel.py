# mypy: ignore-errors
"""The reversible 5/3 wavelet of JPEG 2000, in place, with the subbands left interleaved."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t

Index = cython.typedef(cython.Py_ssize_t)
Values = cython.typedef(cython.pointer[int32_t])


@cython.cfunc
@cython.inline
@cython.nogil
def _lift(
    values: Values, before: Values, after: Values, count: Index, step: Index, high_pass: cython.bint
) -> cython.void:
    k: Index
    if high_pass:
        for k in range(count):
            values[k * step] -= (before[k * step] + after[k * step]) >> 1
    else:
        for k in range(count):
            values[k * step] += (before[k * step] + after[k * step] + 2) >> 2


@cython.cfunc
@cython.inline
@cython.nogil
def _filter_columns(
    first: Values, rows: Index, pitch: Index, columns: Index, step: Index, odd: Index
) -> cython.void:
    """`odd` says whether the first row is a high-pass one. The ends are mirrored."""
    y: Index
    high_pass: Index
    if rows == 1:
        for y in range(columns):
            first[y * step] *= 1 + odd
        return
    for high_pass in range(1, -1, -1):
        for y in range(high_pass ^ odd, rows, 2):
            row: Values = first + y * pitch
            before: Values = row - pitch if y else row + pitch
            after: Values = row + pitch if y + 1 < rows else row - pitch
            _lift(row, before, after, columns, step, high_pass)


@cython.cfunc
@cython.inline
@cython.nogil
def _filter_row(row: Values, columns: Index, step: Index, odd: Index) -> cython.void:
    high_pass: Index
    if columns == 1:
        row[0] *= 1 + odd
        return
    last: Values = row + (columns - 1) * step
    for high_pass in range(1, -1, -1):
        start: Index = high_pass ^ odd
        if start == 0:
            _lift(row, row + step, row + step, 1, 1, high_pass)
        if (columns - 1) & 1 == start:
            _lift(last, last - step, last - step, 1, 1, high_pass)
        inner: Values = row + (2 - start) * step
        _lift(inner, inner - step, inner + step, (columns - 2 + start) // 2, 2 * step, high_pass)


def transform(tile: int32_t[:, :], left: int64_t, top: int64_t, levels: Index) -> None:
    """Transform a tile that lies at `left` and `top` on the grid. Its rows are contiguous."""
    pitch: Index = tile.strides[0] // 4
    level: Index
    y: Index
    with cython.nogil:
        for level in range(levels):
            step: int64_t = cython.cast(int64_t, 1) << level
            x0: int64_t = -left & (step - 1)
            y0: int64_t = -top & (step - 1)
            if x0 >= tile.shape[1] or y0 >= tile.shape[0]:
                break
            columns: Index = (tile.shape[1] - x0 + step - 1) >> level
            rows: Index = (tile.shape[0] - y0 + step - 1) >> level
            first: Values = cython.address(tile[y0, x0])
            _filter_columns(first, rows, pitch * step, columns, step, ((top + y0) >> level) & 1)
            for y in range(rows):
                _filter_row(first + y * pitch * step, columns, step, ((left + x0) >> level) & 1)
