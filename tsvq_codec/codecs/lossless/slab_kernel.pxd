from libc.stdint cimport uint16_t

from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef void load_slab(Lanes *lanes, uint16_t[:, :] plane, Py_ssize_t diagonal) noexcept nogil
cdef void store_slab(Lanes *lanes, uint16_t[:, :] plane, Py_ssize_t diagonal) noexcept nogil
cdef void take_values(Lanes *lanes, Py_ssize_t diagonal) noexcept nogil
cdef void put_values(Lanes *lanes, Py_ssize_t diagonal) noexcept nogil
