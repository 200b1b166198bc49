from libc.stdint cimport int16_t, int32_t

from tsvq_codec.codecs.coefficients.layout cimport (
    CHUNK, CONTEXTS, FEATURES, LESSON, MOST_UNITS, OUTPUTS, OWN_FEATURES, OWN_OUTPUTS, PITCH, Lanes,
    Lesson, aligned,
)
from tsvq_codec.codecs.coefficients.symbol_kernel cimport Symbols


cdef class Network:
    cdef readonly float[::1] weights
    cdef readonly int32_t[::1] chances
    cdef public float rate
    cdef float[::1] _squares, _slopes
    cdef int16_t[::1] _rounded
    cdef Py_ssize_t _inputs, _units, _outputs, _pace, _wait, _filled, _lessons
    cdef bytearray _memory
    cdef Lesson *_lesson

    cdef void run(self, Lanes *lanes) noexcept nogil
    cdef void observe(self, Lanes *lanes, Symbols symbols) noexcept nogil
    cdef void _find_slopes(self) noexcept nogil
    cdef void _learn(self) noexcept nogil
    cdef void _round(self) noexcept nogil
