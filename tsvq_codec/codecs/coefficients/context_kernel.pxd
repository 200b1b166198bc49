from tsvq_codec.codecs.coefficients.layout cimport (
    CHANGE_SUM, CHUNK, CURVE_POINTS, DIFFERENCE, EDGE_DIAGONALS, EDGE_SIZES, FIRST_MISS, FIRST_SIZE,
    FIRST_TOTAL, LEAST_SCALE, MISS_ABOVE, MISS_LEFT, MISS_SUM, MOST_SCALE, MOST_SHAPE, NEAR_MISS,
    NEAR_SUM, NEAR_TOTAL, OWN_SIZES, PLACE_FEATURES, SIZES, SIZE_FEATURES, SLOPE_FEATURES,
    VALUE_SUM, Diagonal, Floats, Lanes, Row, Shorts, Source, load, load_shorts, prefetch, store,
    store_shorts,
)


cdef void begin_block(
    Row *row, Source *sources, bint referring, Diagonal *diagonals, Py_ssize_t left, Py_ssize_t above
) noexcept nogil
cdef void add_products(Row *row) noexcept nogil
cdef void gather(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
cdef void make_features(Lanes *lanes) noexcept nogil
cdef void predict(Lanes *lanes) noexcept nogil
cdef void take_values(Lanes *lanes) noexcept nogil
cdef void scatter(Lanes *lanes, Row *row, Diagonal *diagonal) noexcept nogil
