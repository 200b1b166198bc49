from libc.stdint cimport int16_t, int32_t

from tsvq_codec.codecs.coefficients.layout cimport (
    CHUNK, CHUNKS, FEATURES, LESSON, MOST_UNITS, OUTPUTS, Lanes
)
from tsvq_codec.codecs.coefficients.symbol_kernel cimport Symbols


cdef class Network:
    cdef readonly float[::1] weights
    cdef readonly int32_t[::1] chances
    cdef public float rate, momentum, forget
    cdef public Py_ssize_t ramp
    cdef float[::1] _means, _squares, _slopes
    cdef int16_t[::1] _rounded
    cdef Py_ssize_t _inputs, _units, _outputs, _pause, _wait, _filled
    cdef readonly Py_ssize_t lessons
    cdef int16_t _hidden[CHUNKS][MOST_UNITS * CHUNK]
    # The lesson so far. The first row of the features and of the units stands for the bias.
    cdef int16_t _seen_features[1 + FEATURES][LESSON]
    cdef int16_t _seen_units[1 + MOST_UNITS][LESSON]
    cdef int16_t _by_outputs[OUTPUTS][LESSON]
    cdef int16_t _by_units[MOST_UNITS][LESSON]
    cdef int16_t _backwards[MOST_UNITS * (OUTPUTS + 1)]  # the second layer, turned round
    cdef int16_t _sums[MOST_UNITS * CHUNK]

    cdef void run(self, Lanes *lanes) noexcept nogil
    cdef void observe(self, Lanes *lanes, Symbols symbols) noexcept nogil
    cdef void _find_slopes(self) noexcept nogil
    cdef void _learn(self) noexcept nogil
    cdef void _round(self) noexcept nogil
