from libc.stdint cimport int16_t, uint8_t

from tsvq_codec.codecs.transform.constants cimport BAND_FEATURES


cdef class Context:
    cdef const float[:, ::1] _band_weights
    cdef const int16_t[:, :, ::1] _weights
    cdef int16_t[:, ::1] _features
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
        self,
        Py_ssize_t u,
        Py_ssize_t v,
        int stretch,
        uint8_t *out,
        int16_t *trace,
        Py_ssize_t trace_pitch,
    ) noexcept nogil
    cdef void end_band(self, Py_ssize_t u, Py_ssize_t v, bint used) noexcept nogil
    cdef void end_plane(self) noexcept nogil
    cdef float *_band(self, Py_ssize_t u, Py_ssize_t v) noexcept nogil
    cdef float *_trend(self, Py_ssize_t kind, Py_ssize_t u, Py_ssize_t v) noexcept nogil
    cdef float *_guard(self, Py_ssize_t row) noexcept nogil
