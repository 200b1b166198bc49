from tsvq_codec.codecs.coefficients.layout cimport Diagonal, Lanes, Row, Source


cdef void begin_block(
    Row *row, Source *sources, bint referring, Diagonal *diagonals, Py_ssize_t left, Py_ssize_t above
) noexcept nogil
cdef void add_products(Row *row) noexcept nogil
cdef void gather(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
cdef void make_features(Lanes *lanes) noexcept nogil
cdef void predict(Lanes *lanes) noexcept nogil
cdef void take_values(Lanes *lanes) noexcept nogil
cdef void scatter(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
