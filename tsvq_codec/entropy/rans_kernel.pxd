from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"


cdef struct Search:  # for the symbol that holds a slot
    const uint16_t *first_symbols  # of each span of slots
    const uint32_t *ranges  # each symbol's start and length
    int shift  # log2 of the slots in a span

cdef enum:
    BATCH = 512  # the most symbols between two checks for the stream's end
    ATTACHING_BITS = 11  # the precision of tables whose symbols can have bits attached
    MOST_ATTACHED = 16 - ATTACHING_BITS

cdef struct Batch:  # of symbols to decode. One pointer to all its arrays spares registers.
    int32_t tables[BATCH + 16]
    int32_t floors[BATCH + 16]  # all of a table's symbols up to this one share one interval
    int32_t widths[BATCH + 16]  # how many bits are attached to any other symbol
    int32_t symbols[BATCH + 16]
    uint32_t attached[BATCH + 16]  # in the low bits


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
        self, Tables tables, Batch *batch, Py_ssize_t count, bint attaching
    ) noexcept nogil
    cdef void bits(self, const int32_t *widths, int32_t *out, Py_ssize_t count) noexcept nogil
    cdef void add_bits(
        self, const int32_t *places, const int32_t *widths, int32_t *values, Py_ssize_t count
    ) noexcept nogil
    cdef uint32_t slot(self) noexcept nogil
    cdef void advance(self, uint32_t interval) noexcept nogil
    cdef bint overran(self) noexcept nogil
