from libc.stdint cimport int16_t

from tsvq_codec.codecs.coefficients.layout cimport Diagonal, Lanes, Row


cdef struct Source:  # a plane that is being coded, or one of its references
    int16_t *values
    int16_t *residuals
    unsigned char *still
    float unit


cdef void begin_block(
    Row *row, Lanes *lanes, Diagonal *diagonals, Source *sources, Py_ssize_t left, Py_ssize_t above
) noexcept nogil
cdef void gather(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
cdef void make_features(Lanes *lanes) noexcept nogil
cdef void predict(Lanes *lanes) noexcept nogil
cdef void take_values(Lanes *lanes) noexcept nogil
cdef void scatter(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
