from libc.stdint cimport int32_t, int64_t, uint8_t

from tsvq_codec.codecs.tree.estimator_kernel cimport Estimator


cdef enum:
    STATES = 8  # of the trellis


cdef inline int32_t next_state(int32_t state, int32_t branch) noexcept nogil:
    """Ungerboeck's code of eight states. A block takes its class's second tree in the odd ones."""
    return (state >> 1) ^ (5 * (state & 1)) ^ (2 * branch)


cdef class PathLog:
    cdef int32_t[::1] _nodes
    cdef int32_t[::1] _blocks
    cdef readonly Py_ssize_t count


cdef class Loop(Estimator):
    cdef PathLog _log
    cdef Py_ssize_t _first_block  # this plane's, in the log's numbering
    cdef float _lowest, _highest  # level
    cdef const float[:, ::1] _codewords
    cdef const uint8_t[:, :, ::1] _class_table
    cdef const int32_t[::1] _refinements
    cdef const float[::1] _gains
    cdef int32_t _refining_tree

    # For each row of the present diagonal:
    cdef float[:, ::1] _vectors  # the sum of its codewords so far, as component x row
    cdef int32_t[::1] _cells  # of the class table
    # For each block of the diagonal that takes a path in this round:
    cdef int32_t[::1] _path_rows, _path_trees, _paths_to_come
    cdef float[::1] _path_gains
    cdef int32_t[::1] _going_on  # those of them that take another

    cdef void _classify(self) noexcept nogil
    cdef void _begin_vectors(self) noexcept nogil
    cdef void _find_leaves(self, int32_t *leaves, Py_ssize_t count) noexcept nogil
    cdef void _add_codewords(self, int32_t *leaves, Py_ssize_t count) noexcept nogil
    cdef void _escape(self) noexcept nogil
    cdef void _store(self) noexcept nogil
    cdef void _fill_hidden(self) noexcept nogil
