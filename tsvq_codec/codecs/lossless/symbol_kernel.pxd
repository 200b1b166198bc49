from libc.stdint cimport int32_t, uint8_t, uint32_t

from tsvq_codec.codecs.lossless.layout cimport Lanes
from tsvq_codec.entropy.rans_kernel cimport Decoder, Tables


cdef class Symbols:
    cdef Tables _tables
    cdef const uint32_t[::1] _entries
    cdef const uint32_t[:, ::1] _intervals
    cdef int32_t _top, _bound, _last_point, _escape_width, _most_attached

    cdef void quantize(self, Lanes *lanes) noexcept nogil
    cdef void restore(self, Lanes *lanes) noexcept nogil
    cdef Py_ssize_t write(self, Lanes *lanes, uint32_t *out, uint8_t *out_widths) noexcept nogil
    cdef void read(self, Lanes *lanes, Decoder decoder) noexcept nogil
