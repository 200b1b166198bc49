# The steps that code a symbol, for kernels that have them in their own loops.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline uint32_t raw_interval(uint32_t value, int width) noexcept nogil:
    """The interval of a value's low `width` bits, from 0 to 16, when all values are as likely."""
    return (value << (16 - width) << 16) | (0xFFFF >> width)


cdef inline uint64_t without(uint64_t state, uint32_t start, uint32_t length) noexcept nogil:
    """A state after the interval that holds its slot is taken out of it, before the refill."""
    return (state >> 16) * length + (<uint16_t>state - start)


cdef inline uint64_t refill(uint64_t state, const uint8_t **cursor) noexcept nogil:
    """Take 16 bits from the stream if the state has fallen below 2**24, without a branch."""
    cdef uint16_t word = 0
    memcpy(&word, cursor[0], 2)
    # The test is on the result, so that a compiler has no work that it could put behind a branch.
    cdef uint64_t refilled = (state << 16) | word
    cursor[0] += 2 * ((state - (1 << 24)) >> 63)
    return refilled if refilled < (<uint64_t>1 << 40) else state
