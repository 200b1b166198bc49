from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef enum:
    TAPS = 19
    TERMS = TAPS + 1  # the last is the error that the taps predict
    PRODUCTS = TERMS * (TERMS + 1) // 2
    CELL_LANES = 4
    STRIP_DIAGONALS = 4
    BAND_CELLS = 8
    BAND_LANES = BAND_CELLS * CELL_LANES
    ROW_LANES = TERMS * BAND_LANES  # room for one term's products, over a band
    CELL_PITCH = 144  # leaves zeros beyond the first and the last cell
    PAIR_DIAGONALS = 2 * STRIP_DIAGONALS  # two strips share an entry of the history
    SWEEPS = 2
    PAIRS_AHEAD = 1  # the previous plane's sums there lie around the next cell


cdef class LocalFit:
    cdef object _memory
    cdef float *_terms
    cdef float *_lane_weights
    cdef float *_weights
    cdef float *_sums
    cdef float *_system
    cdef float *_history
    cdef Py_ssize_t _history_pitch, _first_band, _stop_band
    cdef bint _has_history

    cdef void start_plane(self, Py_ssize_t plane) noexcept nogil
    cdef void predict(self, Lanes *lanes, float **inputs, float step, float top) noexcept nogil
    cdef void observe(
        self, Lanes *lanes, float **inputs, float *errors, float scale, Py_ssize_t diagonal
    ) noexcept nogil
    cdef void end_diagonal(self, Py_ssize_t diagonal) noexcept nogil
    cdef void _add_products(self, Py_ssize_t band) noexcept nogil
    cdef void _form_system(self, Py_ssize_t pair, Py_ssize_t bands) noexcept nogil
    cdef void _improve(self, Py_ssize_t tap, Py_ssize_t bands) noexcept nogil
