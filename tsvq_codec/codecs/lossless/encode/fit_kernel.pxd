cdef enum:
    RUN = 8  # pixels of one row that are sampled together
    BLOCK = 32  # samples that a vector loop runs over
    BATCH = 4 * BLOCK  # samples whose products are summed before they are stored
