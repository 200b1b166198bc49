from tsvq_codec.codecs.lossless.layout cimport Lanes, TapList
from tsvq_codec.codecs.lossless.local_fit_kernel cimport LocalFit
from tsvq_codec.codecs.lossless.sheets_kernel cimport Sheets


cdef class Predictor:
    cdef Lanes *lanes
    cdef Sheets sheets
    cdef LocalFit _local_fit
    cdef object _memory, _stages
    cdef bint _adaptive_filter, _deep_network
    cdef Py_ssize_t _diagonal, _known_first, _known_stop, _pixel_sheets, _residual_sheets
    cdef float _top, _step, _inverse_step, _last_pixel, _last_residual, _last_error
    cdef const float[::1] _ring_rates, _weights
    cdef float *_pixels
    cdef float *_residuals
    cdef float *_errors
    cdef TapList _wiener_taps, _adaptive_taps, _left_taps, _local_taps
    cdef TapList _detail_residual_taps, _detail_pixel_taps

    cdef void start_plane(
        self, Py_ssize_t plane, list references, const float[::1] weights
    ) except *
    cdef void begin(self, Py_ssize_t diagonal, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef void predict(self) noexcept nogil
    cdef void learn(self) noexcept nogil
    cdef void _inherit(self, Py_ssize_t lane, Py_ssize_t source) noexcept nogil
