# The working arrays that this package's kernels share.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef extern from *:
    # Eight floats, on which arithmetic works one by one. A diagonal of a block fits in one.
    ctypedef float Eight "float __attribute__((vector_size(32)))"

cdef enum:
    LANES = 96  # the most coefficients that are coded in one step
    PITCH = 112  # copies of eight run past the last lane
    CHUNK = 32  # the lanes that the network takes at once
    CHUNKS = 3
    OPEN_ROWS = 64  # the most rows of blocks that are coded at once
    DIAGONALS = 15
    EDGE_DIAGONALS = 8  # those that are predicted across the edges of blocks
    PADDED = 80  # a block's 64 numbers, and zeros for loads that run past them

    # What is known of each coefficient before its block begins.
    LEFT_MISS = 0
    ABOVE_MISS = 1
    NEAR_MISS = 2
    NEAR_SIZE = 3
    NEAR_SUM = 4
    FIRST = 5
    FIRST_MISS = 6
    SECOND = 7
    SECOND_MISS = 8
    FIRST_MISS_SIZE = 9
    KNOWN = 10

    # The running sums, which spread from each coefficient to the next ones across and down.
    MISSES = 0
    SIZES = 1
    NEAR_MISSES = 2
    OWN_SUMS = 3  # all that there are without references
    FIRST_MISSES = 3
    CHANGES = 4
    PRODUCTS = 5  # with the first reference, then its squares, then both for the second
    SUMS = 9

    # The magnitudes whose logarithms are features. They start with the sums before PRODUCTS.
    OWN_MAGNITUDES = 13
    MAGNITUDES = 22
    PLAIN_FEATURES = 6
    OWN_FEATURES = 19
    FEATURES = 30

    # The network's outputs are the scale, the shape, and a weight for each candidate.
    OWN_CANDIDATES = 3
    CANDIDATES = 10
    OWN_OUTPUTS = 8  # a layer has a multiple of four
    OUTPUTS = 12
    MOST_UNITS = 64
    LESSON = 256  # the lanes from which a network learns at once

    SHAPES = 8
    CURVE_POINTS = 2048  # 16 to a unit of scale
    GUESSES = 512

    STILL_CONTEXTS = 32
    END_CONTEXTS = 360
    CONTEXTS = 392

cdef struct Diagonal:
    int32_t start, length, later  # `later` is 1 once diagonals no longer begin in the first row
    float from_above[8]  # the shares of the sums that each coefficient takes over
    float from_left[8]
    float far[2][2][8]  # for each side and each of two measures of an edge
    float near[2][2][8]
    float gains[2][2][8]

cdef struct Row:  # the state of the block that a row of blocks has come to
    Py_ssize_t block, column, picture_column, diagonal, lane
    int16_t wanted[PADDED]  # the encoder's values
    int16_t values[PADDED]
    int16_t residuals[PADDED]
    int16_t offset, border  # the offset is taken from the DC
    float near_total, first_total
    float slopes[4]  # the last block's sums from PRODUCTS on
    float misses[16]  # these two start at index 1, so that a load can begin one earlier
    float sums[SUMS + 1][8]
    float edges[2][2][2][16]  # of the block and of its first reference; each side; each measure
    float known[KNOWN][PADDED]

cdef struct Lanes:
    Py_ssize_t count, chunks
    bint referring
    int16_t places[5][PADDED]  # the features that depend only on the place
    float place_steps[PADDED]
    float neighbours[2][PADDED]  # of the block that begins, from index 8 on
    float steps[PITCH]
    float per_step[PITCH]
    float magnitudes[MAGNITUDES][PITCH]
    float candidates[CANDIDATES][PITCH]
    float sums[SUMS][PITCH]
    float next_sums[SUMS][PITCH]
    float first_edges[PITCH]
    float exact[PITCH]  # the values, dequantized
    float misses[PITCH]
    float means[PITCH]
    int16_t features[FEATURES][PITCH]
    int16_t usual[PITCH]  # the log2 of a size in steps, in units of 1 / 1024
    int16_t outputs[CHUNKS][OUTPUTS][CHUNK]
    int16_t scales[PITCH]  # likewise
    int16_t shapes[PITCH]  # in units of 1 / 256
    int32_t centres[PITCH]
    int32_t origins[PITCH]  # where the centre's share of the curve begins, in 1 / 1024 of a point
    int32_t strides[PITCH]  # the length of each value's share
    int32_t per_stride[PITCH]  # 2**30 / stride
    int16_t values[PITCH]
    int16_t residuals[PITCH]


cdef inline Eight load(const float *source) noexcept nogil:
    cdef Eight value
    memcpy(&value, source, 32)
    return value


cdef inline void store(float *target, Eight value) noexcept nogil:
    memcpy(target, &value, 32)
