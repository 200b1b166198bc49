from libc.stdint cimport int32_t, uint8_t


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
    cdef int change(self, int stretch, bint allowed) noexcept nogil
    cdef bint stopped(self) noexcept nogil
    cdef void sort(self, const uint8_t *levels, Py_ssize_t count) noexcept nogil
    cdef void place_vectors(self, uint8_t *levels, float *out) noexcept nogil
    cdef void list_symbols(self, int32_t *out) noexcept nogil
