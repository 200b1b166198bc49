# mypy: ignore-errors
"""Single passes over planes of pixels and their masks. A mask holds one byte a pixel, 0 or 1."""

import cython
import numpy as np
from cython.cimports.libc.stdint import (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)

sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t)
# Images of two types are compared in 32 bits.
any_sample = cython.fused_type(uint8_t, int8_t, uint16_t, int16_t, int32_t)


def finish(
    planes: sample[:, ::1],
    numbers: cython.const[int32_t][:, ::1],
    masks: cython.const[uint8_t][:, ::1] | None,
    first: cython.int,
    last: cython.int,
) -> None:
    """Clip each plane, move its values from `first` to `last` to the nearer side, and paint it.

    Each plane has three `numbers`: its lowest value, its highest, and that of its marked pixels.
    No value moves if first > last, and `masks` may be None.
    """
    count: cython.Py_ssize_t = planes.shape[1]
    masked: cython.bint = masks is not None
    plane: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for plane in range(planes.shape[0]):
            values: cython.pointer[sample] = cython.address(planes[plane, 0])
            least: sample = numbers[plane, 0]
            most: sample = numbers[plane, 1]
            for index in range(count):  # vectorised
                values[index] = min(max(values[index], least), most)
            if first <= last:
                for index in range(count):
                    value: cython.int = values[index]
                    moved: cython.int = first - 1 if 2 * value <= first + last else last + 1
                    values[index] = moved if (first <= value) & (value <= last) else value
            if masked:
                _paint(values, cython.address(masks[plane, 0]), count, numbers[plane, 2])


def paint(pixels: sample[::1], mask: cython.const[uint8_t][::1], value: cython.int) -> None:
    """Set the marked pixels to a value."""
    count: cython.Py_ssize_t = min(pixels.shape[0], mask.shape[0])
    with cython.nogil:
        _paint(cython.address(pixels[0]), cython.address(mask[0]), count, value)


@cython.cfunc
@cython.inline
@cython.nogil
def _paint(
    values: cython.pointer[sample],
    marks: cython.pointer[cython.const[uint8_t]],
    count: cython.Py_ssize_t,
    value: cython.int,
) -> cython.void:
    index: cython.Py_ssize_t
    for index in range(count):  # vectorised
        marked: sample = -marks[index]
        values[index] = (values[index] & ~marked) | (value & marked)


def errors(
    original: cython.const[any_sample][:, ::1],
    other: cython.const[any_sample][:, ::1],
    masks: cython.const[uint8_t][:, ::1] | None,
) -> np.ndarray:
    """For each row: the sum of squared differences, the unmarked samples, the largest difference.

    The three arrays have one shape, but `masks` may be None.
    """
    result = np.empty((original.shape[0], 3), np.int64)
    out: int64_t[:, ::1] = result
    count: cython.Py_ssize_t = original.shape[1]
    masked: cython.bint = masks is not None
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for row in range(original.shape[0]):
            a: cython.pointer[cython.const[any_sample]] = cython.address(original[row, 0])
            b: cython.pointer[cython.const[any_sample]] = cython.address(other[row, 0])
            squared: uint64_t = 0
            largest: uint32_t = 0
            marked: uint32_t = 0
            for index in range(count):  # vectorised
                distance: uint32_t = max(a[index], b[index]) - min(a[index], b[index])
                squared += cython.cast(uint64_t, distance) * distance
                largest = max(largest, distance)
            if masked:
                for index in range(count):
                    marked += masks[row, index]
            out[row, 0], out[row, 1], out[row, 2] = squared, count - marked, largest
    return result
