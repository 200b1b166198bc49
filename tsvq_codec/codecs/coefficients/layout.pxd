# The working arrays that this package's kernels share. A miss is the size of a prediction's error.
# Sizes and misses are in eighths of a step.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t
from libc.string cimport memcpy


cdef extern from *:
    # Eight numbers, on which arithmetic works one by one. A diagonal of a block fits in one.
    ctypedef float Floats "float __attribute__((vector_size(32)))"
    ctypedef unsigned int Shorts "unsigned short __attribute__((vector_size(16)))"
    void prefetch "__builtin_prefetch" (const void *) noexcept nogil

cdef enum:
    CHUNK = 32  # the lanes that the network takes at once
    CHUNKS = 3
    LANES = 96  # the most coefficients that are coded in one step
    PITCH = 112  # copies of eight run past the last lane
    OPEN_ROWS = 64  # the most rows of blocks that are coded at once
    DIAGONALS = 15
    EDGE_DIAGONALS = 8  # those that are predicted across the edges of blocks
    PADDED = 80  # a block's 64 numbers, and zeros for loads that run past them
    STILL = 16  # in a block's mark, beside the last diagonal that has a value

    # The sizes whose logarithms are features. Those of a plane without references come first.
    MISS_SUM = 0
    VALUE_SUM = 1
    NEAR_SUM = 2
    MISS_ABOVE = 3
    MISS_LEFT = 4
    NEAR_MISS = 5
    NEAR_TOTAL = 6
    EDGE_SIZES = 7  # two
    OWN_SIZES = 9
    CHANGE_SUM = 9
    FIRST_MISS = 10
    FIRST_TOTAL = 11
    FIRST_SIZE = 12
    DIFFERENCE = 13
    SIZES = 14

    # The features are four of the place, the usual size, the sizes, and two slopes.
    PLACE_FEATURES = 4
    SIZE_FEATURES = 5
    OWN_FEATURES = 14
    SLOPE_FEATURES = 19
    FEATURES = 21

    # The network's outputs are the scale, the shape, and a weight for each candidate.
    OWN_OUTPUTS = 4
    OUTPUTS = 8
    MOST_UNITS = 64
    LESSON = 256  # the lanes from which a network learns at once

    LEAST_SCALE = -4096  # log2, in units of 1 / 1024
    MOST_SCALE = 9216
    SHAPES = 8
    MOST_SHAPE = 1791  # in units of 1 / 256
    CURVE_POINTS = 2048  # 16 to a unit of scale
    GUESSES = 512

    STILL_CONTEXTS = 32
    CONTEXTS = 2720

cdef struct Source:  # a plane that is being coded, or one of its references
    int16_t *values
    int16_t *misses
    uint8_t *marks
    float scales[64]  # from a reference's values to quarters of the coded plane's steps

cdef struct Diagonal:
    int32_t start, length
    int32_t later  # 1 once diagonals no longer begin in the first row
    int32_t ahead  # from the start to the first coefficient's next one across
    int32_t column  # the first coefficient's, counted from the right
    uint16_t from_above[8]  # the halves of the sums that each coefficient takes over
    uint16_t from_left[8]
    int16_t places[PLACE_FEATURES][8]
    float near[2][2][8]  # for each side, and each of two measures of an edge
    float gains[2][2][8]
    float far[2][2][8]

cdef struct Row:  # the block that a row of blocks has come to
    float edges[2][2][16]
    int16_t values[PADDED]  # an encoder has them all from the start
    int16_t misses[PADDED]
    int16_t near[PADDED]  # the mean misses of the blocks to the left and above
    int16_t references[2][PADDED]  # in quarters of a step
    int16_t first_misses[PADDED]
    int16_t sums[6][8]  # four, between two rows of zeros
    int16_t totals[2]
    int16_t slopes[2]  # of the values by each reference, in units of 1 / 2048
    int16_t offset  # which is taken from the DC
    float products[4]  # with the first reference, its squares, and both for the second
    Py_ssize_t block, column, picture_column, diagonal, extent, lane
    bint promised  # whether a flag has said that a value is still to come
    Floats unused  # its type makes each row start at a multiple of 32 bytes

cdef struct Lanes:  # the arrays are aligned if the whole is
    float candidates[OUTPUTS - 2][PITCH]
    float exact[PITCH]  # the values
    float means[PITCH]
    int32_t centres[PITCH]
    int32_t origins[PITCH]  # where the centre's share of the curve begins, in 1 / 1024 of a point
    int32_t strides[PITCH]  # the length of each value's share
    int32_t per_stride[PITCH]  # 2**30 / stride
    int16_t sizes[SIZES][PITCH]
    int16_t features[FEATURES][PITCH]  # in units of 1 / 1024
    int16_t references[2][PITCH]
    int16_t outputs[CHUNKS][OUTPUTS][CHUNK]
    int16_t units[CHUNKS][MOST_UNITS * CHUNK]
    int16_t scales[PITCH]
    int16_t shapes[PITCH]
    int16_t values[PITCH]
    int16_t misses[PITCH]
    int16_t value_sizes[PITCH]
    int16_t changes[PITCH]  # from the first reference
    Py_ssize_t count, chunks
    bint referring

cdef struct Lesson:  # the first row of the features and of the units stands for the bias
    int16_t features[1 + FEATURES][LESSON]
    int16_t units[1 + MOST_UNITS][LESSON]
    int16_t by_outputs[OUTPUTS][LESSON]  # the slopes of the code lengths
    int16_t by_units[MOST_UNITS][LESSON]
    int16_t sums[MOST_UNITS * CHUNK]
    int16_t backwards[MOST_UNITS * (1 + OUTPUTS)]  # the second layer, turned round


cdef inline void *aligned(bytearray memory) noexcept:
    """The memory must be 64 bytes longer than what is put there."""
    cdef char *start = memory
    return start + (-<size_t>start & 63)


cdef inline Floats load(const float *source) noexcept nogil:
    cdef Floats value
    memcpy(&value, source, 32)
    return value


cdef inline void store(float *target, Floats value) noexcept nogil:
    memcpy(target, &value, 32)


cdef inline Shorts load_shorts(const void *source) noexcept nogil:
    cdef Shorts value
    memcpy(&value, source, 16)
    return value


cdef inline void store_shorts(int16_t *target, Shorts value) noexcept nogil:
    memcpy(target, &value, 16)
