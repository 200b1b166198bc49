from libc.stdint cimport int32_t, uint8_t

cdef enum:
    LEVELS = 56  # of expected magnitude, three to an octave; level 27 is one step
    ESCAPED = 56  # the class of the components of a vector that no leaf fits
    VECTOR_SHIFT = 3  # from the sum of a vector's four levels to its class
    LANES = 16  # trellises that run side by side
    STATES = 32
    STATE_FEEDBACK = 18
    PARITY_FEEDBACK = 4


cdef class Coder:
    cdef object _arrays
    cdef Py_ssize_t _quiet_sum, _quiet_count, _busy_count
    cdef int32_t *_quiet
    cdef int32_t *_busy
    cdef int32_t *_classes
    cdef int32_t *_vector_symbols
    cdef int32_t *_scalar_symbols
    cdef const float *_codewords
    cdef const uint8_t *_escapes
    cdef const float *_values
    cdef const int32_t *_ranks
    cdef const uint8_t *_widths

    cdef int predictor(self, Py_ssize_t plane) noexcept nogil
    cdef float single(self, Py_ssize_t plane, Py_ssize_t block, float guess, int level) noexcept nogil
    cdef bint used(
        self, Py_ssize_t plane, Py_ssize_t band, Py_ssize_t start, Py_ssize_t count, int context
    ) noexcept nogil
    cdef void code(self, uint8_t *levels, float *out, Py_ssize_t count) noexcept nogil
    cdef bint stopped(self) noexcept nogil
    cdef void sort(self, const uint8_t *levels, Py_ssize_t count) noexcept nogil
    cdef void place_vectors(self, uint8_t *levels, float *out) noexcept nogil
    cdef void list_symbols(self, int32_t *out) noexcept nogil
