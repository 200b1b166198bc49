cdef float guess_mean(
    float *means, Py_ssize_t x, Py_ssize_t y, Py_ssize_t across, Py_ssize_t predictor
) noexcept nogil
