from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from tsvq_codec.entropy.batch cimport Batch


cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"


cdef struct Search:  # for the symbol that holds a slot
    const uint16_t *first_symbols  # of each span of slots
    const uint32_t *ranges  # each symbol's start and length
    int shift  # log2 of the slots in a span


cdef class Tables:
    cdef readonly int bits
    cdef readonly Py_ssize_t count
    cdef readonly object offsets, intervals
    cdef object _arrays
    cdef Search _search
    cdef const uint32_t *_intervals


cdef class Decoder:
    cdef const uint8_t[::1] _data
    cdef const uint8_t *_bytes
    cdef Py_ssize_t _position, _size
    cdef uint64_t _states[4]

    cdef void symbols(
        self, Tables tables, const int32_t *chosen, int32_t *out, Py_ssize_t count
    ) noexcept nogil
    cdef void batch(
        self, Tables tables, Batch *batch, Py_ssize_t first, Py_ssize_t stop, bint attaching
    ) noexcept nogil
    cdef uint32_t bits(self, int width) noexcept nogil
    cdef void add_bits(self, const int32_t *widths, int32_t *values, Py_ssize_t count) noexcept nogil
    cdef uint32_t slot(self) noexcept nogil
    cdef void advance(self, uint32_t interval) noexcept nogil
    cdef bint overran(self) noexcept nogil
