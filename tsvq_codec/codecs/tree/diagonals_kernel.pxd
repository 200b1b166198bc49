cdef class Diagonals:
    cdef readonly Py_ssize_t height, width, k  # of a block
    cdef readonly Py_ssize_t rows, columns  # of blocks
    cdef readonly Py_ssize_t lag  # in blocks, of each row behind the one above
    cdef readonly Py_ssize_t count  # of diagonals
    cdef Py_ssize_t margin  # in blocks, around the plane
    cdef Py_ssize_t stride  # from one diagonal to the next
    cdef Py_ssize_t layer  # from one pixel of a block to the next
    cdef Py_ssize_t origin  # the place of the first block

    cdef Py_ssize_t place(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef Py_ssize_t first_row(self, Py_ssize_t diagonal) noexcept nogil
    cdef Py_ssize_t end_row(self, Py_ssize_t diagonal) noexcept nogil
    cdef void put_diagonal(
        self, const float *values, Py_ssize_t layer, Py_ssize_t diagonal, float *levels
    ) noexcept nogil
