from libc.stdint cimport int32_t


cdef class Predictor:
    cdef Py_ssize_t _rows, _columns, _drift, _first, _count, _known_first, _known_stop
    cdef Py_ssize_t _diagonal, _weight_count, _ring_count
    cdef float _top, _step, _inverse_step, _last_pixel, _last_residual
    cdef float[:, ::1] _pixel_sheets, _residual_sheets, _states
    cdef float[::1] _gains, _typical
    cdef Py_ssize_t[::1] _starts
    cdef const int32_t[:, ::1] _wiener_taps, _adaptive_taps
    cdef const int32_t[::1] _ring_ends
    cdef const float[::1] _ring_rates, _weights
    cdef float *_pixels[3]
    cdef float *_residuals[2]
    cdef const float *_wiener_inputs[64]
    cdef const float *_adaptive_inputs[32]
    cdef const float *_earlier_inputs[32]
    cdef float[::1] predictions
    cdef Py_ssize_t diagonals

    cdef void begin(self, Py_ssize_t diagonal, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    cdef void predict(self, Py_ssize_t lane, float *features) noexcept nogil
    cdef void learn(self, const int32_t *pixels) noexcept nogil
    cdef void _wiener(self, Py_ssize_t lane, float *out) noexcept nogil
    cdef void _adaptive(self, Py_ssize_t lane, float *out, float *magnitudes) noexcept nogil
    cdef void _widen(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef void _fill_margins(self, float *sheet, float before, float after) noexcept nogil
    cdef Py_ssize_t _at(self, const int32_t *tap, Py_ssize_t diagonal) noexcept nogil
