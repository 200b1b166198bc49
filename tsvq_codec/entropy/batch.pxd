from libc.stdint cimport int32_t, uint32_t


cdef enum:
    BATCH = 512  # the most symbols between two checks for the stream's end
    BATCH_ROOM = BATCH + 48  # for the vector loops of callers
    ATTACHING_BITS = 11  # the precision of tables whose symbols can have bits attached
    MOST_ATTACHED = 16 - ATTACHING_BITS

cdef struct Batch:  # of symbols to decode. One pointer to all its arrays spares registers.
    uint32_t tables[BATCH_ROOM]  # the table's number, times 65,536
    int32_t floors[BATCH_ROOM]  # all of a table's symbols up to this one share one interval
    int32_t widths[BATCH_ROOM]  # how many bits are attached to any other symbol
    int32_t symbols[BATCH_ROOM]
    uint32_t attached[BATCH_ROOM]  # in the low bits
