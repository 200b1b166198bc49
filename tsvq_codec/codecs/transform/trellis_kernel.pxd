from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t

from tsvq_codec.codecs.transform.coder_kernel cimport LANES, STATES

cdef enum:
    BRANCHES = 4 * LANES
    TOTALS = STATES * LANES

cdef void best_subsets(
    const int16_t *costs, const int32_t *bins, Py_ssize_t rows, uint16_t *choices, uint8_t *subsets
) noexcept nogil
