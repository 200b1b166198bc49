cdef extern from *:
    """
    #ifdef __x86_64__
    #define cpu_supports __builtin_cpu_supports
    #else
    #define cpu_supports(feature) 0
    #endif
    """
    bint HAS_AVX2 '(cpu_supports("avx2") && cpu_supports("bmi2"))'
    bint HAS_AVX512 '(cpu_supports("avx512f") && cpu_supports("avx512bw") && cpu_supports("avx512vl"))'
