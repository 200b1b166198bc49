cdef class Throttle:
    cdef double[:, ::1] _rest
    cdef double _target, _foreseen
    cdef Py_ssize_t _passes

    cdef int advise(self, double spent, int stretch) noexcept nogil
