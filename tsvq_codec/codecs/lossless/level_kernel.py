# mypy: ignore-errors
"""Maps values to their ranks, and back."""

import cython
from cython.cimports.libc.stdint import uint16_t


def look_up(indices: uint16_t[::1], table: cython.const[uint16_t][::1]) -> None:
    """Replace each index by its entry, or by the last entry if it lies beyond."""
    last: uint16_t = table.shape[0] - 1
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(indices.shape[0]):
            indices[index] = table[min(indices[index], last)]
