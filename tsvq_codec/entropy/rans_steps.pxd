# The two steps that decode a symbol, for kernels that have them in their own loops.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t


cdef inline uint64_t without(uint64_t state, uint32_t start, uint32_t length) noexcept nogil:
    """A state after the interval that holds its slot is taken out of it, before the refill."""
    return (state >> 16) * length + (<uint16_t>state - start)


cdef inline uint64_t refill(uint64_t state, const uint8_t **cursor) noexcept nogil:
    """Take 16 bits from the stream if the state has fallen below 2**24, without a branch."""
    cdef uint64_t low = (state - (1 << 24)) >> 63
    cdef uint64_t word = cursor[0][0] | (cursor[0][1] << 8)
    cursor[0] += 2 * low
    return (state << (16 * low)) | (word & -low)
