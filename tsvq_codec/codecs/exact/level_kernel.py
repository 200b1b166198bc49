# mypy: ignore-errors
"""Counts values, and maps them to ranks and back."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint16_t, uint32_t


def count_values(indices: cython.const[uint16_t][::1], size: cython.Py_ssize_t) -> np.ndarray:
    """How often each value below `size` occurs. Larger values count as `size`, and are dropped."""
    counts = np.zeros((2, size + 1), np.uint32)
    view: uint32_t[:, ::1] = counts
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(indices.shape[0]):
            view[index & 1, min(indices[index], size)] += 1  # two rows: runs do not wait on one
    return counts[:, :size].sum(axis=0, dtype=np.int64)


def look_up(indices: uint16_t[::1], table: cython.const[uint16_t][::1]) -> None:
    """Replace each index by its entry, or by the last entry if it lies beyond."""
    last: uint16_t = table.shape[0] - 1
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(indices.shape[0]):
            indices[index] = table[min(indices[index], last)]
