from libc.stdint cimport int16_t

from tsvq_codec.codecs.lossless.layout cimport Lanes, OwnShorts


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
cdef void rectify(OwnShorts units, Py_ssize_t count) noexcept nogil
cdef void run_layer(
    OwnShorts outputs,
    OwnShorts inputs,
    Py_ssize_t pitch,
    Py_ssize_t input_count,
    const int16_t *weights,
    Py_ssize_t output_count,
) noexcept nogil
