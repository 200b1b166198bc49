from libc.stdint cimport int32_t, uint16_t


cdef class Loop:
    cdef uint16_t[:, ::1] _plane
    cdef int32_t[:, ::1] _nodes
    cdef const int32_t[:, ::1] _codewords
    cdef const int32_t[:, ::1] _weights
    cdef int32_t _low, _span
    cdef Py_ssize_t _height, _width, _k
    cdef Py_ssize_t _lag  # in blocks, of each lane behind the one above
    cdef Py_ssize_t _lane_step  # in pixels of the plane, like the next
    cdef Py_ssize_t _pixel_steps[64]
    cdef Py_ssize_t _tap_count
    cdef Py_ssize_t _tap_rows[40]
    cdef Py_ssize_t _tap_columns[40]
    cdef Py_ssize_t _tap_ages[40]  # in runs
    cdef Py_ssize_t _tap_places[40]  # within a row of the ring
    cdef int32_t[:, ::1] _ring  # run n, as component x lane, is in row n % 16

    # The present run: lane i, from first to end, has the block (top + i, step - i * lag).
    cdef Py_ssize_t _top, _step, _first, _end
    cdef int32_t *_values  # its row of the ring
    cdef int32_t _taps[2560]  # tap x lane

    cdef void _add_vectors(self) noexcept nogil
    cdef void _predict(self) noexcept nogil
    cdef void _gather(self) noexcept nogil
    cdef void _gather_one(self, Py_ssize_t row, Py_ssize_t column, Py_ssize_t lane) noexcept nogil
    cdef Py_ssize_t _corner(self) noexcept nogil
    cdef void _store(self) noexcept nogil
