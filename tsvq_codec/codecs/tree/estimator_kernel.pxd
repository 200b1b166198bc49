from libc.stdint cimport int16_t, int32_t, uint8_t

from tsvq_codec.codecs.tree.diagonals_kernel cimport Diagonals

cdef extern from *:
    # A pointer whose data no other argument overlaps, which lets loops be vectorised unchecked.
    ctypedef float *OwnFloats "float *__restrict"
    void prefetch "__builtin_prefetch"(const void *address) nogil
    enum:
        VECTOR_LANES  # floats in a register, which setup.py names
        STRIP "(VECTOR_LANES < 16 ? 16 : 32)"  # lanes that a matrix multiplies at once

cdef enum:
    LANES = 32  # blocks of a diagonal that are estimated at once
    MOST_TAPS = 255
    MOST_UNITS = 64  # features, hidden units or outputs of a network
    COORDINATES = 3  # outputs that choose a class


cdef struct Tap:
    const float *levels  # of its plane, and offset from a block's place to the tap's
    Py_ssize_t source, y, x
    Py_ssize_t edge  # the offset of the last level in its row, from the place of the last block


# The blocks that are being estimated: one row of LANES numbers for each tap, feature and so on.
cdef struct Lanes:
    float taps[(MOST_TAPS + 1) * LANES]
    float anchors[4 * LANES]  # of each plane, and then zeros
    float features[(MOST_UNITS + 1) * LANES]
    float units[(MOST_UNITS + 1) * LANES]
    float outputs[MOST_UNITS * LANES]
    float sums[64 * LANES]


cdef class Estimator:
    cdef Diagonals _layout
    cdef const uint8_t[:, ::1] _hidden_counts
    cdef object _arrays
    cdef float *_plane
    cdef bint _causal, _has_network, _any_hidden

    cdef Tap _tap_list[MOST_TAPS]
    cdef const float *_anchors[3]
    cdef Py_ssize_t _tap_count, _plane_count, _feature_count, _gate_count, _fixed_offset
    cdef Py_ssize_t _reach_up, _reach_left, _reach_right  # in blocks
    cdef const int32_t[:, ::1] _fixed_weights
    cdef const int16_t[:, ::1] _probes
    cdef const float[:, ::1] _weights, _gated, _hidden_layer, _output_layer
    cdef float[:, :, ::1] _averages  # diagonal modulo 4 x feature x (1 + row)
    cdef float *_products

    # The present diagonal. Its blocks are known by their rows.
    cdef Py_ssize_t _diagonal, _first, _end
    cdef Py_ssize_t _start  # the place that its block in row 0 would have
    cdef float _step
    cdef int32_t[::1] _coded_rows, _is_coded
    cdef Py_ssize_t _coded_count
    cdef float[:, ::1] _estimates, _coordinates  # pixel or axis x row

    cdef Lanes *_lanes

    cdef void _list_blocks(self) noexcept nogil
    cdef void _gather(self, Py_ssize_t top, Py_ssize_t count) noexcept nogil
    cdef void _gather_at_edge(self, Py_ssize_t row, Py_ssize_t lane) noexcept nogil
    cdef void _measure(self, Py_ssize_t top) noexcept nogil
    cdef void _estimate(self, Py_ssize_t top, Py_ssize_t count) noexcept nogil
    cdef void _estimate_fixed(self, Py_ssize_t top, Py_ssize_t count) noexcept nogil
    cdef void _finish_diagonal(self) noexcept nogil
