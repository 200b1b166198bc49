# Small formulas that several kernels have in their vector loops. They are part of the file format.

from libc.stdint cimport int16_t

from tsvq_codec.arithmetic cimport float_bits


cdef inline int16_t rough_log(float value) noexcept nogil:
    """Roughly 1024 * log2(value + 1/16), from the float's own bits."""
    return (float_bits(value + <float>0.0625) >> 13) - (127 << 10)


cdef inline float usual_size(float typical, float quick) noexcept nogil:
    """About the mean size of the residuals around a pixel, from the rings and the quick mean."""
    return <float>(5.0 / 256) * (typical + <float>32 * quick)
