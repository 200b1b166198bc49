from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef void weigh(
    float *totals, float **inputs, const float *weights, Py_ssize_t taps, Py_ssize_t blocks
) noexcept nogil
cdef void adapt(
    Lanes *lanes, float **inputs, float **left_inputs, const float *rates, Py_ssize_t rings
) noexcept nogil
cdef void describe(
    Lanes *lanes, float **inputs, float step, float top, bint is_filtered
) noexcept nogil
cdef void update(float *pixels, float *residuals, Lanes *lanes, float scale) noexcept nogil
