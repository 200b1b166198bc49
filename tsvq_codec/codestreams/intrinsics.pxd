# Functions that GCC and Clang compile to one instruction.

from libc.stdint cimport uint32_t, uint64_t


cdef extern from * nogil:
    uint64_t swap_bytes "__builtin_bswap64" (uint64_t)
    int leading_zeros "__builtin_clz" (uint32_t)
    int leading_zeros_64 "__builtin_clzll" (uint64_t)
    int trailing_zeros_64 "__builtin_ctzll" (uint64_t)
