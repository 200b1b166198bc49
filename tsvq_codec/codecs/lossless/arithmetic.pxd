# Small formulas that several kernels have in their vector loops. They are part of the file format.

from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy


cdef inline int16_t rough_log(float value) noexcept nogil:
    """Roughly 1024 * log2(value + 1/16), from the float's own bits."""
    cdef int32_t bits = 0
    value += <float>0.0625
    memcpy(&bits, &value, 4)
    return (bits >> 13) - (127 << 10)


cdef inline float clip(float value, float least, float most) noexcept nogil:
    """What is not a number gives `least`."""
    value = value if value > least else least
    return value if value < most else most


cdef inline float usual_size(float typical, float quick) noexcept nogil:
    """About the mean size of the residuals around a pixel, from the rings and the quick mean."""
    return <float>(5.0 / 256) * (typical + <float>32 * quick)
