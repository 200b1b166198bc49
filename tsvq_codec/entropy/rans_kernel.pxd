from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef class Tables:
    cdef readonly int bits
    cdef readonly Py_ssize_t count
    cdef readonly object offsets, intervals
    cdef object _arrays
    cdef int _shift
    cdef const uint16_t *_symbols
    cdef const uint32_t *_intervals
    cdef const uint32_t *_ranges  # each symbol's start and length


cdef class Decoder:
    cdef const uint8_t[::1] _data
    cdef const uint8_t *_bytes
    cdef Py_ssize_t _position, _size
    cdef uint64_t _states[4]

    cdef void symbols(
        self, Tables tables, const int32_t *chosen, int32_t *out, Py_ssize_t count
    ) noexcept nogil
    cdef void floored_symbols(
        self,
        Tables tables,
        const int32_t *chosen,
        const int32_t *floors,
        int32_t *out,
        Py_ssize_t count,
    ) noexcept nogil
    cdef void bits(self, const int32_t *widths, int32_t *out, Py_ssize_t count) noexcept nogil
    cdef uint32_t slot(self) noexcept nogil
    cdef void advance(self, uint32_t interval) noexcept nogil
    cdef bint overran(self) noexcept nogil
