# Where the blocks of a scan's minimum coded units lie, for both its writer and its parser.

from libc.stdint cimport int16_t


cdef enum:
    MOST_BLOCKS = 64  # in a unit: four components of 4 x 4
    END_OF_BLOCK = 0
    SIXTEEN_ZEROS = 0xF0

cdef struct UnitBlock:
    int16_t *first  # this block of the first unit
    Py_ssize_t across, down  # from one unit to the next, in coefficients
    Py_ssize_t component


cdef inline Py_ssize_t list_blocks(scan, planes, UnitBlock *blocks) except -1:
    """Fill `blocks` in coding order, and return their number."""
    cdef int16_t[:, :, ::1] plane
    cdef Py_ssize_t count = 0, number, y, x
    for number, component in enumerate(scan.components):
        plane = planes[number]
        assert plane.shape[0] == scan.rows * component.down
        assert plane.shape[1] == scan.columns * component.across
        for y in range(component.down):
            for x in range(component.across):
                blocks[count].first, blocks[count].component = &plane[y, x, 0], number
                blocks[count].across = 64 * component.across
                blocks[count].down = 64 * component.down * plane.shape[1]
                count += 1
    return count
