from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t bits) nogil


cdef inline uint64_t above_zero(const int32_t *numbers) noexcept nogil:
    """A bit for each of 64 numbers. Walking these bits is far quicker than listing the numbers."""
    cdef uint32_t low = 0, high = 0
    cdef int place
    for place in range(32):
        low |= <uint32_t>(numbers[place] > 0) << place
        high |= <uint32_t>(numbers[32 + place] > 0) << place
    return low | <uint64_t>high << 32


cdef inline Py_ssize_t list_marked(
    const int32_t *marks, Py_ssize_t start, Py_ssize_t end, int32_t *places
) noexcept nogil:
    """List and count the places whose mark is above zero. It reads up to 63 marks past the end."""
    cdef Py_ssize_t count = 0, first
    cdef uint64_t bits
    for first in range(start, end, 64):
        bits = above_zero(marks + first) & (~<uint64_t>0 >> max(first + 64 - end, 0))
        while bits:
            places[count] = first + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    return count


cdef void descend_from(
    const int32_t *children,
    const float *planes,
    const float *vectors,
    Py_ssize_t k,
    Py_ssize_t count,
    int32_t *nodes,
    int32_t *rivals,
    float *margins,
) noexcept nogil
