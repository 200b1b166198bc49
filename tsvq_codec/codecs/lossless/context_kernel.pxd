from libc.stdint cimport int32_t

from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef void choose(Lanes *lanes, const float *means, int32_t step) noexcept nogil
