# mypy: ignore-errors
"""Plain bit streams, highest bit first: paths depth by depth, and Golomb-coded numbers."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t, uint64_t

from tsvq_codec.errors import FormatError

_NUMBER_BITS = cython.declare(cython.int, 30)


@cython.cfunc
@cython.inline
@cython.nogil
def _bit(data: cython.pointer[cython.const[uint8_t]], position: cython.Py_ssize_t) -> int32_t:
    return data[position >> 3] >> (~position & 7) & 1


def write_paths(splits: cython.const[int32_t][::1], leaves: cython.const[int32_t][::1]) -> bytes:
    """The first bit of every path, then the second bit of those that have one, and so on."""
    # A node's path from the lowest bit up, below a 1 that marks its end.
    codes: uint64_t[::1] = np.ones(2 * splits.shape[0] + 1, np.uint64)
    depths: int32_t[::1] = np.zeros(codes.shape[0], np.int32)
    pending: uint64_t[::1] = np.empty(leaves.shape[0], np.uint64)
    total: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    for index in range(1, codes.shape[0]):
        parent: int32_t = splits[(index - 1) >> 1]
        codes[index] = codes[parent] + (cython.cast(uint64_t, 2 - (index & 1)) << depths[parent])
        depths[index] = depths[parent] + 1
    for index in range(leaves.shape[0]):
        pending[index] = codes[leaves[index]]
        total += depths[leaves[index]]
    bits = np.empty(total, np.uint8)
    out: uint8_t[::1] = bits
    position: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t = leaves.shape[0]
    with cython.nogil:
        while position < total:
            kept: cython.Py_ssize_t = 0
            for index in range(count):
                code: uint64_t = pending[index]
                out[position + index], pending[kept] = code & 1, code >> 1
                kept += code > 3
            position, count = position + count, kept
    return np.packbits(bits).tobytes()


def read_paths(
    children: cython.const[int32_t][::1], data: cython.const[uint8_t][::1], count: cython.Py_ssize_t
) -> tuple:
    """The node that each path reaches before the data ends, and whether the data fitted exactly."""
    reached = np.zeros(count, np.int32)
    nodes: int32_t[::1] = reached
    moving: int32_t[::1] = np.arange(count, dtype=np.int32)
    position: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    count *= children[0] != 0
    with cython.nogil:
        while count and position < 8 * data.shape[0]:
            present: cython.Py_ssize_t = min(count, 8 * data.shape[0] - position)
            kept: cython.Py_ssize_t = 0
            for index in range(present):
                at: int32_t = moving[index]
                child: int32_t = children[nodes[at]]
                child += _bit(cython.address(data[0]), position + index)
                nodes[at], moving[kept] = child, at
                kept += children[child] != 0
            position, count = position + count, kept
    return reached, not count and position <= 8 * data.shape[0] < position + 8


def write_numbers(numbers: cython.const[uint32_t][::1]) -> bytes:
    """A byte for the order g that suits these numbers, then each one's excess and low bits.

    The excess is by how much the number's length in bits passes g, in unary.
    """
    lengths = np.frexp(numbers)[1]
    orders = np.arange(_NUMBER_BITS + 1)
    excesses = np.maximum(orders - orders[:, None], 0)
    costs = orders[:, None] + np.maximum(2 * excesses, 1)
    totals = costs @ np.bincount(lengths, minlength=len(orders))
    order: cython.int = totals.argmin()
    bits = np.zeros(totals[order], np.uint8)
    out: uint8_t[::1] = bits
    widths: int32_t[::1] = lengths
    position: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    place: cython.int
    with cython.nogil:
        for index in range(numbers.shape[0]):
            position += max(widths[index] - order, 0) + 1
            out[position - 1] = 1
            for place in range(max(widths[index] - 1, order) - 1, -1, -1):
                out[position] = numbers[index] >> place & 1
                position += 1
    return bytes([order]) + np.packbits(bits).tobytes()


def read_numbers(data: cython.const[uint8_t][::1], count: cython.Py_ssize_t) -> np.ndarray:
    """Exactly `count` numbers, each below 2**30."""
    end: cython.Py_ssize_t = 8 * data.shape[0]
    if count + 8 > end or data[0] > _NUMBER_BITS:
        raise FormatError("damaged: a list of numbers is too short")
    numbers = np.empty(count, np.int32)
    out: int32_t[::1] = numbers
    stream: cython.pointer[cython.const[uint8_t]] = cython.address(data[0])
    order: cython.int = data[0]
    position: cython.Py_ssize_t = 8
    done: cython.Py_ssize_t = 0
    with cython.nogil:
        while done < count:
            start: cython.Py_ssize_t = position
            while position < end and not _bit(stream, position):
                position += 1
            excess: cython.Py_ssize_t = position - start
            width: cython.Py_ssize_t = order + max(excess - 1, 0)
            if order + excess > _NUMBER_BITS or position + width >= end:
                break
            number: int32_t = excess > 0
            for start in range(position + 1, position + 1 + width):
                number = number << 1 | _bit(stream, start)
            out[done] = number
            position, done = position + 1 + width, done + 1
    if done < count or position + 8 <= end:
        raise FormatError("damaged: a list of numbers does not fit its bytes")
    return numbers
