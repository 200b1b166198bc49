# Small formulas that kernels have in their vector loops. Decoders depend on every bit of them.

from libc.stdint cimport int32_t
from libc.string cimport memcpy


cdef extern from * nogil:
    void prefetch "__builtin_prefetch" (const void *)


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t power_of_two) noexcept nogil:
    return (count + power_of_two - 1) & -power_of_two


cdef inline Py_ssize_t round_down(Py_ssize_t count, Py_ssize_t power_of_two) noexcept nogil:
    return count & -power_of_two


cdef inline int32_t select(bint condition, int32_t if_true, int32_t if_false) noexcept nogil:
    """Without a branch, from which a compiler would make slow, conditional stores."""
    return (if_true & -<int32_t>condition) | (if_false & ~-<int32_t>condition)


cdef inline float clip(float value, float least, float most) noexcept nogil:
    """What is not a number gives `least`."""
    value = value if value > least else least
    return value if value < most else most


cdef inline int32_t float_bits(float value) noexcept nogil:
    """The sign, then 8 bits of exponent with a bias of 127, then 23 bits of fraction."""
    cdef int32_t bits = 0
    memcpy(&bits, &value, 4)
    return bits


cdef inline float rough_log2(float value) noexcept nogil:
    """Exact at powers of two, and straight between them."""
    return <float>(float_bits(value) - (127 << 23)) * <float>(1.0 / (1 << 23))
