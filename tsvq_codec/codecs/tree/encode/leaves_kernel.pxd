from libc.stdint cimport int32_t


# Of one mirrored tree, as `_RULES` in search.py lays them out.
cdef struct Rules:
    int32_t root  # its half tree's first node
    int32_t zero_leaf  # the forest's leaf with its zero codeword
    float zero_bits  # that leaf's bits
    float weight  # the bits that a unit of distortion is worth
    float quiet_energy  # the squared length up to which no other leaf is tried
    float root_scale  # 1 over the length of the half tree's mean


cdef class LeafSearch:
    cdef Py_ssize_t _k, _most
    cdef const int32_t[::1] _children
    cdef const float[:, ::1] _planes

    cdef float choose(
        self, const float *vectors, const int32_t *trees, Py_ssize_t count, int32_t *leaves
    ) noexcept nogil
