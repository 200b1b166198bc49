from libc.stdint cimport int16_t, uint8_t

cdef void band_biases(const float *weights, const float *features, int16_t *biases) noexcept nogil
cdef void network_levels(
    const int16_t *weights,
    const int16_t *biases,
    const int16_t *features,
    bint later,
    Py_ssize_t count,
    uint8_t *levels,
) noexcept nogil
