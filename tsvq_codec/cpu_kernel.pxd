cdef extern from *:
    bint CPU_HAS_AVX2  # the compiler's built-in test, which setup.py names
    bint CPU_HAS_AVX512
