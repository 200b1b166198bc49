# mypy: ignore-errors
"""Moves pixels between a plane and the lanes, by way of a *slab* of eight diagonals.

Each pixel of a diagonal lies in another cache line of the plane, so a row's eight pixels are moved
at once. The slab keeps them in pairs, with the earlier pixel in the low half of a word.
"""

import cython
from cython.cimports.libc.stdint import uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.arithmetic import prefetch, round_down
from cython.cimports.tsvq_codec.codecs.lossless.layout import SLAB, SLAB_PAIRS, Lanes

Index = cython.typedef(cython.Py_ssize_t)


def load_slab(lanes: cython.pointer[Lanes], plane: uint16_t[:, :], diagonal: Index) -> cython.void:
    _move(lanes, plane, round_down(diagonal, SLAB), True)


def store_slab(lanes: cython.pointer[Lanes], plane: uint16_t[:, :], diagonal: Index) -> cython.void:
    """Hidden pixels may get any value."""
    _move(lanes, plane, round_down(diagonal, SLAB), False)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _move(
    lanes: cython.pointer[Lanes], plane: uint16_t[:, :], diagonal: Index, loading: cython.bint
) -> cython.void:
    bottom: Index = plane.shape[0] - 1
    columns: Index = plane.shape[1]
    top_row: Index = max((diagonal - columns + 2) >> 1, 0)
    y: Index
    k: Index
    for y in range(top_row, min((diagonal + SLAB - 1) >> 1, bottom) + 1):
        x: Index = diagonal - 2 * y
        pixels = cython.address(plane[y, 0]) + x
        if cython.likely(0 <= x <= columns - SLAB):
            prefetch(pixels + 4 * SLAB)
            for k in range(SLAB_PAIRS):
                _copy(lanes.slab[k] + bottom - y, pixels + 2 * k, 4, loading)
        else:
            for k in range(max(-x, 0), min(columns - x, SLAB)):
                pair = cython.cast(cython.pointer[uint16_t], lanes.slab[k >> 1] + bottom - y)
                _copy(pair + (k & 1), pixels + k, 2, loading)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _copy(
    in_slab: cython.p_void, in_plane: cython.p_void, size: Index, loading: cython.bint
) -> cython.void:
    memcpy(in_slab if loading else in_plane, in_plane if loading else in_slab, size)


def take_values(lanes: cython.pointer[Lanes], diagonal: Index) -> cython.void:
    pair: Index = diagonal % SLAB // 2
    shift: uint32_t = 16 * (diagonal & 1)
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        lanes.values[j] = (lanes.slab[pair][j] >> shift) & 0xFFFF


def put_values(lanes: cython.pointer[Lanes], diagonal: Index) -> cython.void:
    pair: Index = diagonal % SLAB // 2
    shift: uint32_t = 16 * (diagonal & 1)
    other_half: uint32_t = 0xFFFF << (16 - shift)
    j: Index
    for j in range(lanes.start, lanes.start + 16 * lanes.blocks):  # vectorised
        lanes.slab[pair][j] = (lanes.slab[pair][j] & other_half) | (lanes.values[j] << shift)
