cdef void prefetch_rows(
    float *first, Py_ssize_t count, Py_ssize_t pitch, Py_ssize_t length
) noexcept nogil
cdef void analyze_rows(
    const float *matrix,
    Py_ssize_t size,
    float **sources,
    float *target,
    Py_ssize_t pitch,
    Py_ssize_t length,
) noexcept nogil
cdef void synthesize_rows(
    const float *matrix,
    Py_ssize_t size,
    float **sources,
    float turn,
    float *target,
    Py_ssize_t pitch,
    Py_ssize_t length,
) noexcept nogil
