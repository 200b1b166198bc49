# Numbers that the kernels share, and that the C compiler must know. Most are part of the format.

cdef enum:
    LEVELS = 56  # of expected magnitude, three to an octave; level 27 is one step
    ESCAPED = 56  # the class of the components of a vector that no leaf fits
    VECTOR_SHIFT = 3  # from the sum of a vector's four levels to its class
    STRETCH_FLAG = 8  # the table of the flag that the step changes, after those of the bands' flags

    LANES = 16  # trellises that run side by side
    STATES = 32
    STATE_FEEDBACK = 18
    PARITY_FEEDBACK = 4
    BRANCHES = 4 * LANES
    TOTALS = STATES * LANES

    FEATURES = 8
    FIRST_PLANE_FEATURES = 5
    UNITS = 8
    RISING_UNITS = 5  # these add to a level, and the others take from it
    BAND_FEATURES = 12
    BAND_UNITS = 16
    BAND_OUTPUTS = 16  # a bias for each unit, one for the level, and zeros
    CHUNK = 256
