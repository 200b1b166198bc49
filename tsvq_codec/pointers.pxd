from libc.stdint cimport int16_t, uint16_t


cdef extern from *:
    # Pointers whose data no other argument overlaps, which lets loops be vectorised unchecked.
    ctypedef float *OwnFloats "float *__restrict"
    ctypedef int16_t *OwnShorts "int16_t *__restrict"
    ctypedef uint16_t *OwnWords "uint16_t *__restrict"
