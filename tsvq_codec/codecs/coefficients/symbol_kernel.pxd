from libc.stdint cimport int16_t, int32_t, uint16_t, uint32_t

from tsvq_codec.codecs.coefficients.layout cimport (
    CHUNK, CURVE_POINTS, GUESSES, LEAST_SCALE, LESSON, MOST_SCALE, MOST_SHAPE, OUTPUTS, OWN_OUTPUTS,
    SHAPES, Lanes,
)
from tsvq_codec.entropy.rans_kernel cimport Decoder


cdef class Symbols:
    cdef Decoder _decoder
    cdef readonly bint decoding
    cdef const uint32_t[:, ::1] _curves
    cdef const uint16_t[:, ::1] _guesses
    cdef uint32_t[::1] _intervals
    cdef readonly Py_ssize_t count

    cdef int make_room(self, Py_ssize_t more) except -1 nogil
    cdef int _grow(self, Py_ssize_t more) except -1 with gil
    cdef bint flag(self, int32_t *chance, bint value) noexcept nogil
    cdef void values(self, Lanes *lanes) noexcept nogil
    cdef void _write(self, Lanes *lanes) noexcept nogil
    cdef void _read(self, Lanes *lanes) noexcept nogil
    cdef void slopes(self, Lanes *lanes, Py_ssize_t chunk, int16_t *out) noexcept nogil
