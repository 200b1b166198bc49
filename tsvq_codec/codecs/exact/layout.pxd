# The working arrays that this package's kernels share. A lane is a row of the tile, bottom first.

from libc.stdint cimport int16_t, int32_t


cdef extern from *:
    # Pointers whose data no other argument overlaps, which lets loops be vectorised unchecked.
    ctypedef float *OwnFloats "float *__restrict"
    ctypedef int16_t *OwnShorts "int16_t *__restrict"

cdef enum:
    MAX_ROWS = 512
    PITCH = 560  # loops run past a span's end, to a multiple of 16 lanes
    BLOCK = 32  # samples that the weights' fit works on at once
    RINGS = 6
    FEATURES = 11
    LEVEL_FEATURE = 4
    RING_FEATURE = 5
    NEARNESS_CELLS = 4
    SHAPE_CELLS = 4
    FRACTION_CELLS = 7
    SCALE_CELLS = 72
    HIDDEN_CELL = 8064  # after the cells of the grid

cdef struct Lanes:
    # Carried from one diagonal to the next:
    float weights[4 * RINGS][PITCH]  # of the adaptive predictor
    float quick[PITCH]  # two running means of the residuals' size
    float slow[PITCH]
    float trust[PITCH]  # the share of the adaptive correction that is applied
    float gains[PITCH]  # the last error, normalised
    # Of the current diagonal:
    float predictions[PITCH]
    float corrections[PITCH]
    float typical[PITCH]
    int16_t features[FEATURES][PITCH]  # log2, in units of 1 / 1024
    int16_t scales[PITCH]  # log2, in units of 1 / 128
    int16_t shapes[PITCH]  # in units of 1 / 16
    int32_t cells[PITCH]
    int32_t shifts[PITCH]
    int32_t centres[PITCH]
    int32_t origins[PITCH]
    int32_t values[PITCH]
    # Its span, and the aligned range around that over which vector loops run:
    Py_ssize_t first, stop, start, blocks
