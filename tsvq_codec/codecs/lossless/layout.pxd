# The working arrays that this package's kernels share. A lane is a row of the tile, bottom first.

from libc.stdint cimport int16_t, int32_t, uint32_t

from tsvq_codec.entropy.batch cimport Batch
from tsvq_codec.pointers cimport OwnFloats, OwnShorts


cdef enum:
    MAX_ROWS = 512
    PITCH = 560  # loops run past a span's end, to a multiple of 16 or 32 lanes
    MAX_TAPS = 96  # of any one stage
    RINGS = 6
    SLAB = 8  # diagonals that move between the plane and the lanes at once
    SLAB_PAIRS = 4

    # The features, in order. Each effort has the first so many.
    QUICK_FEATURE = 0
    SLOW_FEATURE = 1
    SLOPE_FEATURE = 2
    BEND_FEATURE = 3
    LEVEL_FEATURE = 4
    PIXEL_FEATURES = 5  # all that there are without the adaptive filter
    RING_FEATURE = 5
    FILTER_FEATURES = 11  # all that there are without the deep network
    DEEP_FEATURES = 44
    OWN_DETAIL_RESIDUALS = 6  # the detail taps that lie in the pixel's own plane
    OWN_DETAIL_PIXELS = 10
    MAX_UNITS = 64  # in one layer of a network

    # The grid on which the class tree is tabulated.
    NEARNESS_CELLS = 4
    SHAPE_CELLS = 4
    FRACTION_CELLS = 7
    SCALE_CELLS = 72
    HIDDEN_CELL = 8064  # after the cells of the grid

cdef struct Lanes:
    # Carried from one diagonal to the next:
    float weights[4 * RINGS][PITCH]  # of the adaptive filter
    float quick[PITCH]  # two running means of the residuals' size
    float slow[PITCH]
    float trust[PITCH]  # the share of the adaptive correction that is applied
    float gains[PITCH]  # the last error, normalised
    # Of the current diagonal:
    float predictions[PITCH]
    float corrections[PITCH]  # by the adaptive filter
    float typical[PITCH]  # the sum of the rings' sizes
    float fixed[PITCH]  # the Wiener prediction, where there is a local fit
    float local[PITCH]  # the correction by the local fit
    float units[PITCH]  # the size of residual that counts as 1 for the deep network
    float means[PITCH]  # the prediction as the deep network corrects it
    int32_t cells[PITCH]
    int32_t shifts[PITCH]
    int32_t centres[PITCH]
    int32_t origins[PITCH]
    int32_t values[PITCH]
    uint32_t entries[PITCH]  # of the cells, as `Coding` has them
    int32_t raw_widths[PITCH]  # of the bits that follow the diagonal's symbols
    uint32_t raw_bits[PITCH]
    Batch batch
    uint32_t slab[SLAB_PAIRS][PITCH]
    # Its numbers of 16 bits begin with lane `start`, so that vectors of them are aligned too:
    int16_t features[DEEP_FEATURES][PITCH]  # in units of 1 / 1024
    int16_t layers[2][MAX_UNITS * 32]  # the deep network's units, for 32 lanes at a time
    int16_t scales[PITCH]  # log2, in units of 1 / 128
    int16_t shapes[PITCH]  # in units of 1 / 16
    int16_t coarse_cells[PITCH]  # before the fraction of the mean is known
    # Its span, and the aligned range around that over which vector loops run:
    Py_ssize_t first, stop, start, blocks

cdef struct TapList:  # where the taps of one stage read
    Py_ssize_t count
    int32_t diagonals[MAX_TAPS]  # how many diagonals on from the pixel's own
    float *origins[MAX_TAPS]  # the sheet, moved by as many lanes as the tap is
