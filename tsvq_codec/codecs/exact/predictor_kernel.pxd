from libc.stdint cimport int32_t

from tsvq_codec.codecs.exact.layout cimport Lanes


cdef class Predictor:
    cdef Lanes *lanes
    cdef object _memory
    cdef Py_ssize_t _rows, _columns, _diagonal, _known_first, _known_stop, _ring_count
    cdef float _top, _step, _inverse_step, _last_pixel, _last_residual
    cdef float[:, ::1] _pixel_sheets, _residual_sheets
    cdef Py_ssize_t[::1] _starts
    cdef const int32_t[:, ::1] _wiener_taps, _adaptive_taps
    cdef const float[::1] _ring_rates, _weights
    cdef float *_pixels[3]
    cdef float *_residuals[2]

    cdef void begin(self, Py_ssize_t diagonal, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef void predict(self) noexcept nogil
    cdef void learn(self) noexcept nogil
    cdef void _inherit(self, Py_ssize_t lane, Py_ssize_t source) noexcept nogil
    cdef void _fill_margins(self, float *sheet, float before, float after) noexcept nogil
    cdef Py_ssize_t _at(self, Py_ssize_t down, Py_ssize_t right) noexcept nogil
