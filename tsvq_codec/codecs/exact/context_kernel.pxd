from libc.stdint cimport int16_t, int32_t

from tsvq_codec.codecs.exact.layout cimport Lanes


cdef void choose(
    Lanes *lanes, const int16_t *network, Py_ssize_t units, int32_t step
) noexcept nogil
