from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

cdef enum:
    FEATURES = 8
    FIRST_PLANE_FEATURES = 5
    UNITS = 8
    BAND_FEATURES = 12
    BAND_UNITS = 16
    BAND_OUTPUTS = 16  # a bias for each unit, one for the level, and zeros
    CHUNK = 128
    CHUNK_FEATURES = FEATURES * CHUNK


cdef inline float rough_log2(float value) noexcept nogil:
    """Exact at powers of two and straight between them, from the number's own bits."""
    cdef int32_t bits = 0
    cdef float scale = 1.0 / (1 << 23)
    memcpy(&bits, &value, 4)
    return <float>(bits - (127 << 23)) * scale


cdef class Context:
    cdef const float[:, ::1] _weights
    cdef float[:, ::1] _trends, _history, _guarded
    cdef float[:, :, ::1] _means
    cdef Py_ssize_t _size, _count, _pitch, _planes_done
    cdef float _depth
    cdef float *_bands
    cdef float *_residuals
    cdef Py_ssize_t _band_pitch
    cdef float band_features[BAND_FEATURES]

    cdef void start_plane(self, float *bands, Py_ssize_t pitch, float *residuals, float depth) noexcept nogil
    cdef int start_band(self, Py_ssize_t u, Py_ssize_t v) noexcept nogil
    cdef void levels(
        self, Py_ssize_t u, Py_ssize_t v, uint8_t *out, float *trace, Py_ssize_t trace_pitch
    ) noexcept nogil
    cdef void end_band(self, Py_ssize_t u, Py_ssize_t v, bint used) noexcept nogil
    cdef void end_plane(self) noexcept nogil
    cdef float *_band(self, Py_ssize_t u, Py_ssize_t v) noexcept nogil
    cdef float *_trend(self, Py_ssize_t kind, Py_ssize_t u, Py_ssize_t v) noexcept nogil
    cdef float *_guard(self, Py_ssize_t row) noexcept nogil
    cdef void _biases(self, const float *weights, float *out) noexcept nogil
