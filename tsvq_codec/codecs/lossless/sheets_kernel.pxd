from libc.stdint cimport int32_t

from tsvq_codec.codecs.lossless.layout cimport Lanes, TapList


cdef class Sheets:
    cdef Py_ssize_t before, after
    cdef Py_ssize_t _rows, _columns, _margin, _size, _first, _stop
    cdef object _memory, _all_starts
    cdef float *_sheets
    cdef const Py_ssize_t *_starts
    cdef const Py_ssize_t *_here

    cdef float *sheet(self, Py_ssize_t number) noexcept nogil
    cdef void aim(self, TapList *taps, const int32_t[:, ::1] offsets, float **sources) noexcept
    cdef void move_to(self, Py_ssize_t diagonal) noexcept nogil
    cdef float *run(self, float *sheet) noexcept nogil
    cdef void locate(self, const TapList *taps, Py_ssize_t lane, float **runs) noexcept nogil
    cdef float fill_margins(self, float *sheet, const Lanes *lanes, float last) noexcept nogil
