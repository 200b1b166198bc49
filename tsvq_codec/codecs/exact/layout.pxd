# The sizes and records that this package's kernels share.

from libc.stdint cimport int32_t


cdef enum:
    BLOCK = 32  # lanes that are worked on at once; every lane array has this much to spare
    FEATURES = 12
    LEVEL_FEATURE = 5
    BLOCK_FEATURES = 384  # FEATURES * BLOCK
    NEARNESS_CELLS = 4
    SHAPE_CELLS = 4
    FRACTION_CELLS = 7
    SCALE_CELLS = 72

cdef struct Contexts:
    int32_t *cells
    int32_t *shifts
    int32_t *centres
    int32_t *origins
