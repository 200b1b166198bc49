from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t

cdef void best_subsets(
    const int16_t *costs, const int32_t *cells, Py_ssize_t rows, uint16_t *choices, uint8_t *subsets
) noexcept nogil
