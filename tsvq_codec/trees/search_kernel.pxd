from libc.stdint cimport int32_t


cdef void descend_batch(
    const int32_t *children,
    const float *planes,
    const float *vectors,
    Py_ssize_t k,
    Py_ssize_t count,
    int32_t *nodes,
    int32_t *rivals,
    float *margins,
) noexcept nogil
