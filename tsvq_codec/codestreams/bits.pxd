# Reading and writing bits, highest first. These are here so that every kernel can inline them.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    uint64_t swap_bytes "__builtin_bswap64" (uint64_t)
    int leading_zeros "__builtin_clz" (uint32_t)
    int leading_zeros_64 "__builtin_clzll" (uint64_t)


cdef struct BitWriter:
    uint8_t *out
    uint64_t bits
    uint64_t count  # of the bits that do not yet fill a byte


cdef struct BitReader:
    const uint8_t *data
    uint64_t position  # in bits


cdef inline void put_bits(BitWriter *writer, uint64_t bits, uint64_t count) noexcept nogil:
    """Append up to 56 bits. Eight bytes are always stored, which saves a branch."""
    cdef uint64_t joined = (writer.bits << count) | bits
    cdef uint64_t total = writer.count + count
    cdef uint64_t word = swap_bytes(joined << (-total & 63))
    cdef uint8_t *out = writer.out
    memcpy(out, &word, 8)
    writer.out, writer.bits, writer.count = out + (total >> 3), joined, total & 7


cdef inline uint64_t peek_bits(const uint8_t *data, uint64_t position) noexcept nogil:
    """The 57 or more bits from `position` on, at the top of a word. It reads eight bytes."""
    cdef uint64_t word
    memcpy(&word, data + (position >> 3), 8)
    return swap_bytes(word) << (position & 7)
