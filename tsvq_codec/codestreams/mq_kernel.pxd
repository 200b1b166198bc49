from libc.stdint cimport uint8_t, uint32_t

# A symbol is a context's number times two, plus the bit that is coded in it.
cdef enum:
    FIRST_SIGN_CONTEXT = 9  # after those for significance
    RUN_CONTEXT = 14
    UNIFORM_CONTEXT = 15
    FIRST_REFINEMENT_CONTEXT = 16
    CONTEXTS = 19


cdef class SegmentWriter:
    cdef uint8_t *out
    cdef uint32_t _states[CONTEXTS]
    cdef uint32_t _interval, _code
    cdef int _free_bits
    cdef uint8_t *_start
    cdef bint _raw

    cdef void reset_contexts(self) noexcept nogil
    cdef void start(self, bint raw) noexcept nogil
    cdef void write(self, const uint8_t *symbols, const uint8_t *end) noexcept nogil
    cdef void finish(self, bint predictable) noexcept nogil
    cdef void _write_raw(self, const uint8_t *symbols, const uint8_t *end) noexcept nogil
    cdef void _finish_raw(self, bint predictable) noexcept nogil
    cdef void _flush_byte(self) noexcept nogil
