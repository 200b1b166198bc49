from tsvq_codec.codecs.lossless.layout cimport Lanes


cdef void describe_details(
    Lanes *lanes, float **pixels, float **residuals, float step, bint has_reference
) noexcept nogil
