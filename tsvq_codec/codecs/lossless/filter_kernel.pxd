from tsvq_codec.codecs.lossless.layout cimport Lanes, OwnFloats, OwnShorts


cdef void weigh(
    float *totals, float **inputs, const float *weights, Py_ssize_t taps, Py_ssize_t blocks
) noexcept nogil
cdef void adapt(
    OwnFloats weights,
    OwnFloats corrections,
    OwnFloats typical,
    OwnShorts feature,
    OwnFloats gains,
    float **inputs,
    float **left_inputs,
    float rate,
    bint is_first,
    Py_ssize_t blocks,
) noexcept nogil
cdef void describe(
    Lanes *lanes, float **inputs, float step, float top, bint is_filtered
) noexcept nogil
cdef void update(float *pixels, float *residuals, Lanes *lanes, float scale) noexcept nogil
