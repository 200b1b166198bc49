from libc.stdint cimport int16_t

from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef void run_shallow(
    Lanes *lanes, const int16_t *network, Py_ssize_t size, Py_ssize_t features
) noexcept nogil
cdef void run_deep(
    Lanes *lanes,
    const int16_t *network,
    Py_ssize_t first_units,
    Py_ssize_t second_units,
    float step,
    float top,
) noexcept nogil
