from tsvq_codec.codecs.exact.layout cimport Lanes, OwnFloats, OwnShorts


cdef void weigh(
    OwnFloats totals, float **inputs, const float *weights, Py_ssize_t count
) noexcept nogil
cdef void adapt(
    OwnFloats weights,
    OwnFloats corrections,
    OwnFloats typical,
    OwnShorts feature,
    OwnFloats gains,
    float **inputs,
    float rate,
    Py_ssize_t count,
) noexcept nogil
cdef void describe(
    OwnFloats predictions,
    OwnFloats quick,
    OwnFloats slow,
    OwnFloats trust,
    OwnShorts features,
    OwnFloats corrections,
    float **inputs,
    float step,
    float top,
    Py_ssize_t count,
) noexcept nogil
cdef void update(OwnFloats pixels, OwnFloats residuals, Lanes *lanes, float scale) noexcept nogil
