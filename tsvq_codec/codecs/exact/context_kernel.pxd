from libc.stdint cimport int32_t

from tsvq_codec.codecs.exact.layout cimport Contexts


cdef void take_logs(float *features) noexcept nogil
cdef void choose(
    const float *features,
    const float *predictions,
    const float *network,
    Py_ssize_t units,
    int32_t step,
    Contexts out,
    Py_ssize_t lane,
) noexcept nogil
