from libc.stdint cimport uint8_t


cdef enum:
    MOST_COMPONENTS = 4096  # of a vector
    MOST_PLANE = MOST_COMPONENTS + 1  # a normal and a threshold


cdef class Cells:
    cdef object _arrays
    cdef float *_vectors
    cdef float *_spare
    cdef uint8_t *_sides
    cdef Py_ssize_t _stride, _k
    cdef double _power
    cdef float _centre[MOST_COMPONENTS]
    cdef float _batch[256]
    cdef double _sums[MOST_COMPONENTS]

    cdef Py_ssize_t _assign(self, Py_ssize_t start, Py_ssize_t end, float *plane) noexcept nogil
    cdef Py_ssize_t _partition(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil
    cdef void _mean(self, Py_ssize_t start, Py_ssize_t end, float *mean) noexcept nogil
    cdef void _centroid(
        self, Py_ssize_t start, Py_ssize_t end, float *word, int steps
    ) noexcept nogil
    cdef double _distortion(self, Py_ssize_t start, Py_ssize_t end, float *word) noexcept nogil
    cdef Py_ssize_t _project(self, Py_ssize_t at, Py_ssize_t end, float *normal) noexcept nogil
    cdef Py_ssize_t _squared_distances(
        self, Py_ssize_t at, Py_ssize_t end, float *word
    ) noexcept nogil
    cdef void _accumulate(self, Py_ssize_t at, Py_ssize_t count, float *origin) noexcept nogil
